// A network in ONNX's terms, whether it was read from a file or built layer by layer.
#pragma once

#include <taut/network.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "base/file.h"

namespace taut::onnx {

constexpr std::int64_t kOldestOpset = 7;
constexpr std::int64_t kNewestOpset = 27;

struct Node {
  std::string name;
  std::string type;
  std::string domain = {};               ///< Empty for ai.onnx.
  std::vector<std::string> inputs = {};  ///< An empty name is an operand that is left out.
  std::vector<std::string> outputs = {};
  Attributes attributes = {};
  /// Why the reader could not represent an attribute, if so.
  std::string problem = {};
};

struct Input {
  std::string name;
  DataType type = DataType::float32;
  std::vector<Size> shape = {};
};

struct Output {
  std::string name;
  std::string value;
};

struct Model {
  std::int64_t opset = 23;
  std::vector<Input> inputs;
  std::unordered_map<std::string, Tensor> constants;
  std::vector<Node> nodes;
  std::vector<Output> outputs;
  /// Inputs and weights that Taut cannot represent. They are reported with the nodes that it
  /// cannot.
  std::vector<std::string> unsupported;
};

/// The weights point into `bytes`, and into external files, which are looked for in `folder`.
/// Shapes declared for anything but the inputs are not trusted, and so not read.
Model read_model(const SharedBytes& bytes, const std::optional<std::string>& folder);

/// Orders the nodes so that each follows its operands. Throws on cycles and undefined names.
void sort_nodes(Model& model);

/// Throws `unsupported` for a number that `DataType` has no counterpart of.
DataType element_type(std::int64_t onnx_number);

/// Such as `node "/head/Conv" (Conv)`.
std::string to_string(const Node& node);

}  // namespace taut::onnx
