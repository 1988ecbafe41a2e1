// Changing the names and types of a model's inputs and outputs.
#pragma once

#include "onnx/proto/model.h"

namespace taut::onnx {

/// A copy that reads other tensors, also where its graphs take them from outside.
Node with_reads_renamed(Node node, const std::map<std::string, std::string>& names);

void rename_input(Model& model, const std::string& name, const std::string& new_name);

/// These add a Cast, so the rest of the model keeps its types.
void retype_input(Model& model, const std::string& name, DataType type);
void retype_output(Model& model, const std::string& name, DataType type);

}  // namespace taut::onnx
