// Changes to a model in ONNX's terms, before it is imported.
#pragma once

#include "onnx/proto/model.h"

namespace taut::generation {

/// Null if there is none.
onnx::Input* find_input(onnx::Model& model, const std::string& name);

/// Adds nodes and constants under new names.
class NodeAdder {
 public:
  explicit NodeAdder(onnx::Model& model) : model_(model) {}

  /// Returns the name of its result.
  std::string add(const std::string& type, const std::vector<std::string>& inputs,
                  const Attributes& attributes = {});
  std::string integers(const Shape& shape, const std::vector<std::int64_t>& values);
  std::string integer(std::int64_t value) { return integers({}, {value}); }
  /// As a scalar.
  std::string size_of(const std::string& tensor, int axis);
  /// An int64 matrix, of sizes that are scalars.
  std::string filled(std::int64_t value, const std::string& rows, const std::string& columns);
  /// Makes the model compute that input, if it has it, as `value` in the input's type.
  void compute_input(const std::string& name, const std::string& value);

 private:
  std::string new_name() const;

  onnx::Model& model_;
};

/// Replaces each If on that input by one of its branches. False if the model has no such input.
bool take_branch(onnx::Model& model, const std::string& flag, bool way);

/// Removes the nodes and inputs that no output needs.
void remove_unused(onnx::Model& model);

/// The operand of the matmul that the logits come from, one row from each row. Null if there is
/// none.
std::string* find_hidden_states(onnx::Model& model, const std::string& logits);

}  // namespace taut::generation
