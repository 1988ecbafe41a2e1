#include "native.h"

namespace taut::python {
namespace {

using Value = Network::Value;

void add_operands(nb::module_& module) {
  nb::enum_<Activation>(module, "Activation")
      .value("relu", Activation::relu)
      .value("sigmoid", Activation::sigmoid)
      .value("tanh", Activation::tanh)
      .value("gelu", Activation::gelu)
      .value("gelu_tanh", Activation::gelu_tanh)
      .value("silu", Activation::silu);
  nb::enum_<ElementWise>(module, "ElementWise")
      .value("add", ElementWise::add)
      .value("subtract", ElementWise::subtract)
      .value("multiply", ElementWise::multiply)
      .value("divide", ElementWise::divide)
      .value("minimum", ElementWise::minimum)
      .value("maximum", ElementWise::maximum)
      .value("power", ElementWise::power);
  nb::enum_<Pooling>(module, "Pooling")
      .value("max", Pooling::max)
      .value("average", Pooling::average);
  nb::enum_<Collective> collectives(module, "Collective");
  for (int number = 0; number <= static_cast<int>(Collective::all_to_all); ++number) {
    const auto kind = static_cast<Collective>(number);
    collectives.value(to_string(kind).c_str(), kind);
  }
  nb::enum_<CollectiveReduction>(module, "Reduction")
      .value("sum", CollectiveReduction::sum)
      .value("mean", CollectiveReduction::mean)
      .value("product", CollectiveReduction::product)
      .value("min", CollectiveReduction::min)
      .value("max", CollectiveReduction::max);
  nb::class_<Value>(module, "Value").def(nb::init<std::string>()).def_ro("name", &Value::name);
  nb::class_<WindowOptions>(module, "Window").def(nb::init<Shape, Shape, Shape>());
  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_ro("name", &TensorInfo::name)
      .def_prop_ro("dtype", [](const TensorInfo& self) { return to_string(self.type); })
      .def_ro("shape", &TensorInfo::shape)
      .def_ro("sizes", &TensorInfo::sizes);
}

}  // namespace

Attributes attributes_of(const Fields& fields) {
  Attributes attributes;
  for (const auto& [name, field] : fields) {
    attributes[name] = std::visit(
        []<class T>(const T& value) -> Attribute {
          if constexpr (std::is_same_v<T, Array>) {
            return value.tensor();
          } else {
            return value;
          }
        },
        field);
  }
  return attributes;
}

void add_networks(nb::module_& module) {
  add_operands(module);
  nb::class_<Network>(module, "Network")
      .def(nb::init<>())
      .def_static("read",
                  [](const nb::bytes& path) {
                    const std::string name = path_of(path);
                    const nb::gil_scoped_release released;
                    return parse_onnx(name);
                  })
      .def_static("parse",
                  [](const nb::bytes& model) {
                    const std::span bytes(static_cast<const std::byte*>(model.data()),
                                          model.size());
                    const nb::gil_scoped_release released;
                    return parse_onnx(bytes);
                  })
      .def("add_input",
           [](Network& self, const std::string& name, std::string_view type,
              const std::vector<Size>& shape) {
             return self.add_input(name, data_type(type), shape);
           })
      .def("add_constant",
           [](Network& self, const Array& array, const std::string& name) {
             return self.add_constant(array.tensor(), name);
           })
      .def("add_operator",
           [](Network& self, const std::string& type, const std::vector<Value>& inputs,
              const Fields& fields, int output_count) {
             return self.add_operator(type, inputs, attributes_of(fields), output_count);
           })
      .def("add_convolution", &Network::add_convolution)
      .def("add_pooling", &Network::add_pooling)
      .def("add_matrix_multiply", &Network::add_matrix_multiply)
      .def("add_element_wise", &Network::add_element_wise)
      .def("add_activation", &Network::add_activation)
      .def("add_softmax", &Network::add_softmax)
      .def("add_layer_normalization", &Network::add_layer_normalization)
      .def("add_reshape", &Network::add_reshape)
      .def("add_transpose", &Network::add_transpose)
      .def("add_concatenation", &Network::add_concatenation)
      .def("add_gather", &Network::add_gather)
      .def("set_ranks", &Network::set_ranks)
      .def("add_collective",
           [](Network& self, const Value& input, Collective kind, CollectiveReduction reduction,
              std::int64_t axis, int root) {
             return self.add_collective(input, kind, {reduction, axis, root});
           })
      .def("mark_output", &Network::mark_output)
      .def("set_outputs", &Network::set_outputs)
      .def("mark_all_outputs", &Network::mark_all_outputs)
      .def("unmark_output", &Network::unmark_output)
      .def("find", &Network::find)
      .def("info", &Network::info)
      .def("inputs", &Network::inputs)
      .def("optional_inputs", &Network::optional_inputs)
      .def("outputs", &Network::outputs);
}

}  // namespace taut::python
