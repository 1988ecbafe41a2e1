#include "reference/evaluate.h"

#include <unordered_map>

#include "ir/decompose.h"
#include "reference/kernels.h"

namespace taut::reference {
namespace {

namespace op = ir::op;

ir::Type type_of(const Tensor& tensor) { return {tensor.type(), to_dims(tensor.shape())}; }

/// Replaces every size in an operation's attributes by its number.
template <class T>
void bind_sizes(T& attribute, const Bindings& sizes) {
  if constexpr (std::is_same_v<T, Dim>) {
    attribute = taut::evaluate(attribute, sizes);
  } else if constexpr (std::is_same_v<T, Dims>) {
    for (Dim& size : attribute) bind_sizes(size, sizes);
  } else if constexpr (HasFields<T>) {
    for_each_field(attribute, [&](auto& member) { bind_sizes(member, sizes); });
  }
}

Shape numbers(const Dims& sizes) { return taut::evaluate(sizes, {}); }

FixedWindow fixed(const ir::Window& window) {
  return {numbers(window.size), window.strides, window.dilations, numbers(window.pad_before)};
}

/// Evaluates one operation whose sizes are all numbers.
struct Evaluator {
  const Tensors& x;
  Shape shape;
  DataType element;

  Tensor operator()(const op::Constant& constant) const { return constant.tensor; }
  Tensor operator()(const op::Iota& /*iota*/) const {
    std::vector<int64_t> values(shape[0]);
    std::iota(values.begin(), values.end(), 0);
    return {shape, values};
  }
  Tensor operator()(const op::Sizes& s) const {
    return Tensor(shape, numbers(s.values)).cast(element);
  }
  Tensor operator()(const op::Map& m) const { return map(m.function, x, shape, element); }
  Tensor operator()(const op::Cast& /*cast*/) const { return x[0].cast(element); }
  Tensor operator()(const op::Reshape& /*reshape*/) const { return x[0].reshaped(shape); }
  Tensor operator()(const op::Transpose& t) const { return transposed(x[0], t.order); }
  Tensor operator()(const op::Broadcast& /*broadcast*/) const { return broadcast(x[0], shape); }
  Tensor operator()(const op::Slice& s) const {
    return slice(x[0], numbers(s.starts), s.steps, shape);
  }
  Tensor operator()(const op::Pad& p) const { return pad(x[0], x[1], numbers(p.before), shape); }
  Tensor operator()(const op::Concat& c) const { return concat(x, c.axis, shape); }
  Tensor operator()(const op::Gather& g) const { return gather(x, g.axis, shape); }
  Tensor operator()(const op::Reduce& r) const { return reduce(r.reduction, x[0], r.axes, shape); }
  Tensor operator()(const op::WindowReduce& r) const {
    return window_reduce(r.reduction, x[0], fixed(r.window), shape);
  }
  Tensor operator()(const op::Dot& /*dot*/) const { return dot(x[0], x[1], shape); }
  Tensor operator()(const op::Conv& c) const {
    return conv(x[0], x[1], fixed(c.window), c.groups, shape);
  }

  template <class Composite>
  Tensor operator()(const Composite& composite) const {
    ir::Graph graph;
    const ir::Values operands = transformed(x, [&](const Tensor& operand) {
      return graph.add(op::Input{"", type_of(operand)});
    });
    const ir::Value spelled_out = ir::decompose(graph.add(composite, operands));
    invariant(static_cast<bool>(spelled_out), "an operation without a kernel is a composite");
    graph.add_output("", spelled_out);
    graph.remove_unused_nodes();
    return evaluate(graph, x)[0];
  }
};

void bind_inputs(const ir::Graph& graph, const Tensors& inputs, Bindings& sizes) {
  invariant(inputs.size() == graph.inputs().size(), "each input of a graph has a tensor");
  for (int i = 0; i < length(inputs); ++i) {
    const Dims& shape = graph.inputs()[i].shape();
    for (int axis = 0; axis < length(shape) && axis < length(inputs[i].shape()); ++axis) {
      const Atom* atom = shape[axis].atom();
      if (atom != nullptr && atom->is_variable())
        sizes.emplace_back(shape[axis], inputs[i].shape()[axis]);
    }
  }
  for (int i = 0; i < length(inputs); ++i) {
    const ir::Type& type = graph.inputs()[i].type();
    if (inputs[i].type() != type.element ||
        inputs[i].shape() != taut::evaluate(type.shape, sizes)) {
      fail(ErrorCode::invalid_argument, "input {} is {}, but must be {}", i, type_of(inputs[i]),
           type);
    }
  }
  for (const Guard& guard : graph.guards()) {
    if (taut::evaluate(guard.zero, sizes) != 0) fail(ErrorCode::invalid_argument, "{}", guard.rule);
  }
}

}  // namespace

Tensors evaluate(const ir::Op& operation, const Tensors& operands, const Bindings& sizes) {
  if (const auto* fusion = std::get_if<op::Fusion>(&operation)) {
    return evaluate(*fusion->region, operands, sizes);
  }
  ir::Op bound = operation;
  std::visit([&](auto& attributes) { bind_sizes(attributes, sizes); }, bound);
  const ir::Type type = ir::infer_types(bound, transformed(operands, type_of))[0];
  return {std::visit(Evaluator{operands, numbers(type.shape), type.element}, bound)};
}

Tensors evaluate(const ir::Graph& graph, const Tensors& inputs, Bindings sizes) {
  bind_inputs(graph, inputs, sizes);
  struct Live {
    Tensor tensor;
    int uses_left;
  };
  std::unordered_map<ir::Value, Live> live;
  const auto use = [&](ir::Value value) {
    Live& entry = live.at(value);
    return --entry.uses_left > 0 ? entry.tensor : std::move(entry.tensor);
  };
  int next_input = 0;
  for (const auto& node : graph.nodes()) {
    const Tensors results = std::holds_alternative<op::Input>(node->op)
                                ? Tensors{inputs[next_input++]}
                                : evaluate(node->op, transformed(node->operands, use), sizes);
    for (int i = 0; i < length(results); ++i) {
      live[node->result(i)] = {results[i], node->result(i).uses()};
    }
  }
  return transformed(graph.outputs(), [&](const ir::Output& output) { return use(output.value); });
}

}  // namespace taut::reference
