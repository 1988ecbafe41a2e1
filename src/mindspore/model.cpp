#include "mindspore/model.h"

#include "base/error.h"
#include "base/input_file.h"
#include "onnx/proto/model_file.h"

namespace taut::mindspore {

bool is_model(std::string_view start) { return start.size() >= 8 && start.substr(4, 4) == "MSL2"; }

SharedBytes read_either_file(const std::string& path) {
  const InputFile file(path);
  const SharedBytes start = file.read_start();
  if (!is_model(start.view)) {
    with_place([&] { return quote(path); },
               [&] { onnx::expect_model_file(start.view, file.size()); });
  }
  return file.read_all();
}

onnx::Model read_either(const SharedBytes& file, const std::optional<std::string>& path) {
  if (is_model(file.view)) return translate(file);
  try {
    return onnx::read_model(file, path);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_model || !path || !path->ends_with(".ms")) throw;
    fail(ErrorCode::invalid_model,
         "it lacks the identifier MSL2, so it is from an older MindSpore Lite, encrypted or "
         "damaged; convert the original model again (as ONNX: {})",
         error.what());
  }
}

}  // namespace taut::mindspore
