#include <taut/taut.h>

int main() {
  constexpr auto kFloat = taut::DataType::float32;
  taut::Network network;
  const auto past = network.add_input("past", kFloat, {1, 12, "length", 64});
  const auto row = network.add_constant({{1, 12, 1, 64}, std::vector<float>(12 * 64, 1)});
  network.mark_output(network.add_concatenation({past, row}, 2), "present");
  const taut::Engine engine(taut::Builder().build(network, {.states = {{"past", "present"}}}));
  taut::Context context = engine.create_context();
  const taut::DeviceBuffer memory(engine.device(), sizeof(float) * 12 * 1024 * 64);
  const taut::TensorView cache{memory.data(), kFloat, {1, 12, 1024, 64}, engine.device()};
  std::int64_t length = 5;
#include "snippet.inc"
  context.synchronize();
  return length == 6 ? 0 : 1;
}
