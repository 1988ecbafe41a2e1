// What taut.tensorrt needs to take a parsed network apart, and to write one node by node.
#include <nanobind/stl/shared_ptr.h>

#include "api/network_state.h"
#include "native.h"
#include "onnx/proto/ports.h"
#include "tensorrt/layers.h"
#include "tensorrt/parser.h"
#include "tensorrt/types.h"

namespace taut::python {
namespace {

using onnx::Node;
using Names = std::vector<std::string>;
using Graphs = std::map<std::string, std::shared_ptr<onnx::Subgraph>>;

Field field_of(const Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) {
        return Field(std::in_place_type<std::conditional_t<std::is_same_v<T, Tensor>, Array, T>>,
                     value);
      },
      attribute);
}

void add_nodes(nb::module_& module) {
  nb::class_<onnx::Subgraph>(module, "Graph")
      .def(nb::init<>())
      .def("add_input",
           [](onnx::Subgraph& self, const std::string& name) { self.inputs.push_back({name}); })
      .def("add_node", [](onnx::Subgraph& self, const Node& node) { self.nodes.push_back(node); })
      .def("add_output", [](onnx::Subgraph& self, const std::string& name) {
        self.outputs.push_back({name, name});
      });
  nb::class_<Node>(module, "Node")
      .def("__init__",
           [](Node* self, const std::string& type, const Names& inputs, const Fields& fields,
              const Graphs& graphs) {
             new (self) Node{.name = "",
                             .type = type,
                             .inputs = inputs,
                             .attributes = attributes_of(fields),
                             .graphs = graphs,
                             .opset = onnx::Model().opset};
           })
      .def_rw("name", &Node::name)
      .def_rw("inputs", &Node::inputs)
      .def_rw("outputs", &Node::outputs)
      .def_prop_ro("type", &Node::full_type)
      .def_prop_ro("layer_type",
                   [](const Node& self) { return static_cast<int>(tensorrt::layer_type(self)); })
      .def("names_read", &onnx::names_read)
      .def("with_reads_renamed", &onnx::with_reads_renamed)
      .def("attribute",
           [](const Node& self, const std::string& name) {
             const auto found = self.attributes.find(name);
             return found == self.attributes.end() ? std::nullopt
                                                   : std::optional(field_of(found->second));
           })
      .def("set_attributes", [](Node& self, const Fields& fields) {
        for (const auto& [name, value] : attributes_of(fields)) self.attributes[name] = value;
      });
  nb::class_<onnx::Input>(module, "Input")
      .def("__init__",
           [](onnx::Input* self, const std::string& name, std::string_view type) {
             new (self) onnx::Input{name, data_type(type)};
           })
      .def(nb::init<const onnx::Input&>())
      .def_rw("name", &onnx::Input::name)
      .def_rw("shape", &onnx::Input::shape)
      .def_rw("has_rank", &onnx::Input::has_rank)
      .def_prop_ro("is_tensor",
                   [](const onnx::Input& self) { return !self.is_sequence && !self.is_optional; })
      .def_prop_rw(
          "dtype", [](const onnx::Input& self) { return to_string(self.type); },
          [](onnx::Input& self, std::string_view type) { self.type = data_type(type); });
}

void add_reading(nb::module_& module) {
  using namespace nb::literals;
  using Parsed = std::variant<Network, std::vector<tensorrt::ParserError>>;
  nb::class_<tensorrt::ParserError>(module, "ParserError")
      .def_prop_ro("code", [](const tensorrt::ParserError& x) { return static_cast<int>(x.code); })
      .def_prop_ro("description",
                   [](const tensorrt::ParserError& x) { return lenient(x.description); })
      .def_ro("node", &tensorrt::ParserError::node)
      .def_ro("node_name", &tensorrt::ParserError::node_name)
      .def_ro("node_operator", &tensorrt::ParserError::node_operator);
  module.def(
      "parse_or_explain",
      [](const std::optional<nb::bytes>& model, const std::optional<nb::bytes>& path) -> Parsed {
        tensorrt::ModelSource source;
        if (model) source.bytes = view_of(*model);
        if (path) source.path = path_of(*path);
        const nb::gil_scoped_release released;
        try {
          return tensorrt::parse(source);
        } catch (const Error& error) {
          return tensorrt::explain(error, source);
        }
      },
      "model"_a.none(), "path"_a.none());
  module.def("nodes_of", [](const Network& x) { return NetworkAccess::model(x).nodes; });
  module.def("inputs_of", [](const Network& x) { return NetworkAccess::model(x).inputs; });
  module.def("outputs_of", [](const Network& x) {
    return transformed(NetworkAccess::model(x).outputs,
                       [](const onnx::Output& output) { return output.value; });
  });
  module.def("constants_of", [](const Network& x) {
    std::map<std::string, Array> constants;
    for (const auto& [name, tensor] : NetworkAccess::model(x).constants)
      constants.emplace(name, tensor);
    return constants;
  });
}

/// Whatever is appended without `checks` must come before the network is first asked for a type.
void add_writing(nb::module_& module) {
  using namespace nb::literals;
  module.def(
      "empty_network",
      [](const Network* like) {
        onnx::Model model;
        if (like != nullptr) {
          model.opset = NetworkAccess::model(*like).opset;
          model.functions = NetworkAccess::model(*like).functions;
        }
        return NetworkAccess::make(std::move(model));
      },
      "like"_a.none());
  module.def("append_input", [](Network& network, const onnx::Input& input, bool checks) {
    Network::State& state = NetworkAccess::state(network);
    if (checks) state.preview().add(input);
    state.model.inputs.push_back(input);
    state.names.insert(input.name);
  });
  module.def("append_constant", [](Network& network, const std::string& name, const Array& array) {
    Network::State& state = NetworkAccess::state(network);
    state.model.constants[name] = array.tensor();
    state.names.insert(name);
  });
  module.def("append_node", [](Network& network, const Node& node, bool checks) {
    Network::State& state = NetworkAccess::state(network);
    if (checks) state.preview().add(node);
    state.model.nodes.push_back(node);
    state.names.insert(node.outputs.begin(), node.outputs.end());
  });
}

}  // namespace

void add_tensorrt_graphs(nb::module_& module) {
  add_nodes(module);
  add_reading(module);
  add_writing(module);
  module.def("tensorrt_type", [](std::string_view type) {
    return static_cast<int>(tensorrt::to_tensorrt(data_type(type)));
  });
  module.def("onnx_type", [](std::string_view type) { return onnx::onnx_number(data_type(type)); });
  module.def("port_type", [](const std::string& name, std::string_view declared, int wanted) {
    return to_string(
        tensorrt::port_type(name, data_type(declared), static_cast<nvinfer1::DataType>(wanted)));
  });
}

}  // namespace taut::python
