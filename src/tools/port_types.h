// Giving each input and output of a model a type of its own.
#pragma once

#include <taut/taut.h>

#include <optional>

namespace taut::tools {

/// Only their names and types count.
struct PortTypes {
  std::vector<TensorInfo> inputs, outputs;
};

/// The profiles are those that the network will be built for.
PortTypes port_types(const Network& network, const std::vector<Profile>& profiles);

/// Adds casts to the network, whose ports are `own`, so that they become `wanted`. But if all the
/// floating-point ones are to have one new type, it returns that for `BuilderConfig::io_type`,
/// which checks for overflow.
std::optional<DataType> retype_ports(Network& network, const PortTypes& own,
                                     const PortTypes& wanted);

/// With the weights of an ONNX file, also if the plan was built after `retype_ports`.
Plan refit_from_model(const Plan& plan, const std::string& path);

}  // namespace taut::tools
