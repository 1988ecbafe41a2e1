// MindSpore Lite's .ms files, which are translated to ONNX's terms as they are read.
#pragma once

#include "onnx/proto/model.h"

namespace taut::mindspore {

/// Whether a file that starts so is a .ms file of the current format.
bool is_model(std::string_view start);

/// Its weights may point into `file`. What Taut cannot run is listed in the model's `unsupported`.
onnx::Model translate(const SharedBytes& file);

/// The bytes of an ONNX model or a .ms file. A file of another kind is refused before they are
/// read.
SharedBytes read_either_file(const std::string& path);

/// `translate` or `onnx::read_model`, as the bytes say.
onnx::Model read_either(const SharedBytes& file, const std::optional<std::string>& path);

}  // namespace taut::mindspore
