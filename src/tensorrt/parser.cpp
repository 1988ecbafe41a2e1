#include "tensorrt/parser.h"

#include <taut/partition.h>

#include "api/network_state.h"
#include "onnx/proto/model_file.h"

namespace taut::tensorrt {
namespace {

Network read_network(const ModelSource& source) {
  if (!source.bytes) return parse_onnx(source.path.value_or(""));
  return NetworkAccess::make(onnx::read_model(copy_bytes(*source.bytes), source.path));
}

std::vector<NodeSupport> find_support(const ModelSource& source) try {
  return (source.bytes ? partition_onnx(std::as_bytes(std::span(*source.bytes)))
                       : partition_onnx(source.path.value_or("")))
      .nodes();
} catch (const Error&) {
  return {};
}

}  // namespace

Network parse(const ModelSource& source) {
  Network network = read_network(source);
  NetworkAccess::state(network).model.optional_inputs.clear();
  return network;
}

std::vector<ParserError> explain(const Error& error, const ModelSource& source) {
  std::vector<ParserError> errors;
  const std::string_view message = error.what();
  if (error.code() == ErrorCode::unsupported) {
    for (int position = 0; const NodeSupport& node : find_support(source)) {
      // A partition also leaves out the readers of what it cannot type, which are not at fault.
      if (!node.reason.empty() && message.find(quote(node.name)) != std::string_view::npos)
        errors.push_back({error.code(), node.reason, position, node.name, node.type});
      ++position;
    }
  }
  if (errors.empty()) errors.push_back({error.code(), error.what()});
  return errors;
}

}  // namespace taut::tensorrt
