// The .pb files of ONNX's test-data layout, which each hold one TensorProto.
#pragma once

#include <taut/tensor.h>

#include <string>
#include <utility>

namespace taut::onnx {

/// The tensor's name, which may be empty, and its value.
std::pair<std::string, Tensor> read_tensor_file(const std::string& path);
void write_tensor_file(const std::string& path, const std::string& name, const Tensor& tensor);

}  // namespace taut::onnx
