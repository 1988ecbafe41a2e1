#include "ir/text.h"

#include "fuzz.h"

void taut::fuzz::try_out(const SharedBytes& bytes) {
  const auto graph = ir::parse(bytes.view, {Tensor(DataType::float32, {6, 4})});
  verify(*graph);
  print(*graph);
}
