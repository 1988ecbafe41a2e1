#include <taut/taut.h>

struct Reader {
  int left = 8;

  bool done() const { return left == 0; }
  taut::Tensor next() { return {{4, 64}, std::vector<float>(4 * 64, 1.0F + left--)}; }
};

int main() {
  taut::Network network;
  const auto image = network.add_input("image", taut::DataType::float32, {"batch", 64});
  const auto weights = network.add_constant({{64, 16}, std::vector<float>(64 * 16, 0.5F)});
  network.mark_output(network.add_matrix_multiply(image, weights), "y");
  Reader reader;
#include "snippet.inc"
  return reader.done() && plan.precision() == taut::Precision::int8 ? 0 : 1;
}
