#include "tools/port_types.h"

#include "api/network_state.h"
#include "base/element.h"
#include "onnx/import/weights.h"
#include "onnx/proto/ports.h"
#include "plan/access.h"

namespace taut::tools {
namespace {

DataType wanted_type(const TensorInfo& port, const std::vector<TensorInfo>& wanted) {
  const auto found = std::ranges::find(wanted, port.name, &TensorInfo::name);
  return found != wanted.end() ? found->type : port.type;
}

std::optional<DataType> new_common_float(const PortTypes& own, const PortTypes& wanted) {
  std::set<DataType> types;
  bool changes = false;
  for (const auto side : {&PortTypes::inputs, &PortTypes::outputs}) {
    for (const TensorInfo& port : own.*side) {
      if (!is_real(port.type)) continue;
      const DataType type = wanted_type(port, wanted.*side);
      types.insert(type);
      changes = changes || type != port.type;
    }
  }
  return changes && types.size() == 1 ? std::optional(*types.begin()) : std::nullopt;
}

}  // namespace

PortTypes port_types(const Network& network, const std::vector<Profile>& profiles) {
  const auto graph = onnx::Importer(NetworkAccess::model(network), profiles).finish();
  return {network.inputs(), transformed(graph->outputs(), [](const ir::Output& output) {
            return TensorInfo{output.name, output.value.element()};
          })};
}

std::optional<DataType> retype_ports(Network& network, const PortTypes& own,
                                     const PortTypes& wanted) {
  const std::optional<DataType> common = new_common_float(own, wanted);
  const auto needs_cast = [&](const TensorInfo& port, DataType type) {
    return type != port.type && !(common && is_real(port.type));
  };
  onnx::Model model = NetworkAccess::model(network);
  for (const TensorInfo& input : own.inputs) {
    const DataType type = wanted_type(input, wanted.inputs);
    if (needs_cast(input, type)) onnx::retype_input(model, input.name, type);
  }
  for (const TensorInfo& output : own.outputs) {
    const DataType type = wanted_type(output, wanted.outputs);
    if (needs_cast(output, type)) onnx::retype_output(model, output.name, type);
  }
  network = NetworkAccess::make(std::move(model));
  return common;
}

Plan refit_from_model(const Plan& plan, const std::string& path) {
  Network network = parse_onnx(path);
  const auto& refitting = PlanAccess::contents(plan).refitting;
  if (refitting && onnx::layers_digest(NetworkAccess::model(network)) != refitting->layers) {
    try {
      retype_ports(network, port_types(network, plan.profiles()), {plan.inputs(), plan.outputs()});
    } catch (const Error&) {
      // Then it is another model altogether, and the refit says so best.
      return taut::refit(plan, network);
    }
  }
  return taut::refit(plan, network);
}

}  // namespace taut::tools
