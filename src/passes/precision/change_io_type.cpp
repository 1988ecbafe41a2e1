#include "base/tensor.h"
#include "passes/passes.h"

namespace taut::passes {

void change_io_type(Graph& graph, DataType type) {
  for (int i = 0; i < length(graph.outputs()); ++i) {
    const Value output = graph.outputs()[i].value;
    if (!is_real(output.element())) continue;
    // Its cast will be folded, so no run could check it.
    const Tensor* fixed = present_contents(view_base(output));
    if (fixed != nullptr && has_overflowed(*fixed, fixed->cast(type))) {
      fail(ErrorCode::invalid_argument,
           "output {} is a constant that does not fit {}; build without --io-precision",
           quote(graph.outputs()[i].name), type);
    }
    graph.set_output(i, cast(output, type));
  }
  // Every input is declared again, so that they stay in order.
  const Values old_inputs = graph.inputs();
  graph.rewrite([&](Value value) {
    if (value.as<op::Input>() == nullptr) return Value();
    op::Input input = *value.as<op::Input>();
    if (is_real(input.type.element)) input.type.element = type;
    return cast(graph.add(input), value.element());
  });
  graph.remove_inputs(old_inputs);
}

std::vector<std::string> outputs_wider_than_half(const Graph& graph) {
  std::vector<std::string> names;
  for (const ir::Output& output : graph.outputs()) {
    const Value base = view_base(output.value);
    const Value source = ir::is_any<op::Cast>(base) ? base.operand() : base;
    if (is_real(base.element()) && base.element() != DataType::float16 &&
        source.element() != DataType::float16)
      names.push_back(output.name);
  }
  return names;
}

}  // namespace taut::passes
