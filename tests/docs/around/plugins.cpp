#include <taut/plugin.h>
#include <taut/taut.h>

#include <cmath>

int main() {
  taut::register_plugin(
#include "snippet.inc"
  );
  taut::Network network;
  const auto x = network.add_input("x", taut::DataType::float32, {1});
  network.mark_output(network.add_operator("sample.Snake", {x}, {{"alpha", 2.0}})[0], "y");
  taut::Context context = taut::Engine(taut::Builder().build(network)).create_context();
  const taut::Tensor y = context.run({{"x", taut::Tensor({1}, std::vector<float>{1})}}).at("y");
  return std::abs(y.values<float>()[0] - (1 + std::sin(2) * std::sin(2) / 2)) < 1e-5 ? 0 : 1;
}
