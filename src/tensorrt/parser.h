#pragma once

#include <taut/error.h>
#include <taut/network.h>

namespace taut::tensorrt {

/// An ONNX file, or a model in memory whose external data lies beside `path`.
struct ModelSource {
  std::optional<std::string_view> bytes;
  std::optional<std::string> path;
};

struct ParserError {
  ErrorCode code;
  std::string description;
  int node = -1;  ///< Its position in the file, if the error concerns one.
  std::string node_name = {}, node_operator = {};
};

/// As in TensorRT, an input that has a default is a constant.
Network parse(const ModelSource& source);

/// For what `parse` has thrown: an error for each node that Taut cannot run, or else just one.
std::vector<ParserError> explain(const Error& error, const ModelSource& source);

}  // namespace taut::tensorrt
