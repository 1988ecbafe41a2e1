// A network in ONNX's terms, whether it was read from a file or built layer by layer.
#pragma once

#include <taut/network.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "base/file.h"

namespace taut::onnx {

constexpr std::int64_t kOldestOpset = 7;
constexpr std::int64_t kNewestOpset = 29;

struct Subgraph;

struct Node {
  std::string name;
  std::string type;
  std::string domain = {};               ///< Empty for ai.onnx.
  std::vector<std::string> inputs = {};  ///< An empty name is an operand that is left out.
  std::vector<std::string> outputs = {};
  Attributes attributes = {};
  /// Why the reader could not represent an attribute, if so.
  std::string problem = {};
  /// The attributes that are graphs. One that is a type is a graph with only an input.
  std::map<std::string, std::shared_ptr<Subgraph>> graphs = {};
  /// Inside a function: the attributes that stand for the caller's, by name.
  std::map<std::string, std::string> references = {};
  int position = 0;        ///< Among the nodes of its graph in the file.
  std::int64_t opset = 0;  ///< If it is not that of its graph.

  /// The type, after its domain if it has one.
  std::string full_type() const { return domain.empty() ? type : domain + "." + type; }
};

struct Input {
  std::string name;
  DataType type = DataType::float32;
  std::vector<Size> shape = {};  ///< For a sequence, that of each element.
  bool has_rank = true;
  bool is_sequence = false, is_optional = false;
  /// Whether its sizes equal all others of the same name. Exporters reuse names freely.
  bool has_exact_names = true;
};

struct Output {
  std::string name;
  std::string value;
};

struct Subgraph {
  std::vector<Input> inputs;
  std::unordered_map<std::string, Tensor> constants;
  std::vector<Node> nodes;
  std::vector<Output> outputs;
};

/// A function that the model defines.
struct Definition : Subgraph {
  std::int64_t opset = 0;
  Attributes defaults;
};

struct Model : Subgraph {
  std::int64_t opset = 23;
  /// The inputs that have a default, which is the constant of the same name. `inputs` lacks them.
  std::vector<Input> optional_inputs;
  std::map<std::string, Definition> functions;  ///< By the full type of their callers.
  /// Inputs and weights that Taut cannot represent. They are reported with the nodes that it
  /// cannot.
  std::vector<std::string> unsupported;
  std::map<std::string, std::string> unsupported_tensors;  ///< The same, by their names.
  int ranks = 0;  ///< That run it together, if that has been stated.
};

/// The weights point into `bytes`, or are copied from external files, which lie beside `path`.
/// Shapes declared for anything but the inputs are not trusted, and so not read.
Model read_model(const SharedBytes& bytes, const std::optional<std::string>& path);

/// The types that a model's graph declares for its inner tensors and outputs, where Taut has them.
std::map<std::string, Input> read_declared_types(const SharedBytes& bytes);

/// Its inputs, and all that the nodes of its graphs read, from outside or not.
std::vector<std::string> names_read(const Node& node);

/// Throws if functions call themselves, or if their calls pass a limit.
void expect_finite_calls(const Model& model);

/// Orders the nodes so that each follows its operands. Throws on cycles and undefined names.
void sort_nodes(Model& model);

/// What follows a sequence's or an optional's name in the names of its other tensors.
constexpr std::string_view kShapesSuffix = ".shapes", kPresentSuffix = ".present";

/// The tensors that the inputs are passed as.
std::vector<Input> as_tensors(const std::vector<Input>& inputs);

/// Throws `unsupported` for a number that `DataType` has no counterpart of.
DataType element_type(std::int64_t number);
std::int64_t onnx_number(DataType type);

/// Such as `node "/head/Conv" (Conv)`.
std::string to_string(const Node& node);

}  // namespace taut::onnx
