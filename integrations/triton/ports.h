// The inputs and outputs of a configuration: completing them from a plan, and checking them.
#pragma once

#include "server.h"

namespace taut::triton {

/// An input or an output, as it passes between the server and the back end.
struct Port {
  DataType type;
  WireType wire_type;
  Shape shape;  ///< With the batch axis, and after any `reshape`, which the server applies.
  bool is_reshaped;
  bool is_scalar;  ///< Triton has no scalars, so it passes one as a vector with one element.
};

using Ports = std::map<std::string, Port>;

/// The shape that an entry of `input` or `output` gives the model, without the batch axis.
std::optional<Shape> declared_shape(const Json& entry);

/// Null if the list has none of that name.
const Json* find_entry(const Json& entries, const std::string& name);

/// Whether the entries leave out a batch axis that the tensors have. Empty if none has `dims`.
std::optional<bool> omits_batch_axis(const Json& entries, const std::vector<TensorInfo>& tensors);

/// Adds the entries and the fields that the configuration leaves out.
void complete_ports(Json& config, const Plan& plan);

/// Both throw if the configuration disagrees with the plan.
Ports read_inputs(const Json& config, const Plan& plan);
Ports read_outputs(const Json& config, const Plan& plan);

/// Whether the ranks are equal, and so are the sizes that both shapes fix.
bool shapes_agree(const Shape& a, const Shape& b);

inline bool has_rows(const TensorInfo& tensor) {
  return !tensor.shape.empty() && tensor.shape[0] < 0;
}

inline bool has_tensor(const std::vector<TensorInfo>& tensors, const std::string& name) {
  return std::ranges::count(tensors, name, &TensorInfo::name) > 0;
}

}  // namespace taut::triton
