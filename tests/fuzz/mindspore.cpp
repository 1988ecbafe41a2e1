#include "fuzz.h"
#include "mindspore/model.h"
#include "onnx/import/importer.h"

void taut::fuzz::try_out(const SharedBytes& bytes) {
  onnx::Model model = mindspore::translate(bytes);
  onnx::expect_supported(model);
  onnx::sort_nodes(model);
  verify(*onnx::Importer(model, {}).finish());
}
