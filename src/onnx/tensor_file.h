// The folders of ONNX's test-data layout: input_K.pb and output_K.pb, which each hold a tensor, a
// sequence or an optional. The last two are several of a plan's tensors.
#pragma once

#include <taut/tensor.h>

#include <map>
#include <string>

namespace taut::onnx {

/// A tensor goes to the input that it names, or else to the one at its position. Files may be
/// missing.
std::map<std::string, Tensor> read_input_folder(const std::string& folder,
                                                const std::vector<TensorInfo>& inputs);
void write_output_folder(const std::string& folder, const std::vector<TensorInfo>& outputs,
                         const std::map<std::string, Tensor>& tensors);

}  // namespace taut::onnx
