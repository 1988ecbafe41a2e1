// NumPy's .npy and .npz files.
#pragma once

#include <taut/tensor.h>

#include <map>
#include <string>
#include <string_view>

namespace taut::tools {

using NamedTensors = std::map<std::string, Tensor>;

/// Takes any header version, byte order and axis order.
Tensor parse_npy(std::string_view bytes);
/// NumPy has no bfloat16, so that is written as float32.
std::string format_npy(const Tensor& tensor);

/// Each array as the bytes of its .npy file, so that one which is not wanted need not be readable.
std::map<std::string, std::string> read_npz(const std::string& path);
/// The same, of the file's bytes.
std::map<std::string, std::string> parse_npz(std::string_view bytes, const std::string& path);
/// The comment is the last bytes of the file.
void write_npz(const std::string& path, const NamedTensors& tensors, std::string_view comment = {});

}  // namespace taut::tools
