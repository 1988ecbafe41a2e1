#include <taut/taut.h>

int main() {
  const taut::Tensor ids({1, 3}, std::vector<std::int64_t>{3, 1, 4});
#include "snippet.inc"
  return outputs.at("y").shape() == taut::Shape{1, 3, 64} ? 0 : 1;
}
