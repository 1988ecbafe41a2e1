#include "ir/decompose.h"

#include "ir/build.h"
#include "ir/constants.h"
#include "ir/match.h"

namespace taut::ir {
namespace {

/// The results get exactly the sizes that the type rule gave `node`.
Values decomposed(const Node& node, const Values& operands) {
  Values results = std::get<op::Composite>(node.op).expand(operands);
  invariant(results.size() == node.results.size(), "a decomposition gives all the results");
  for (int i = 0; i < length(results); ++i) {
    const Type& type = node.results[i].type;
    invariant(results[i].element() == type.element && results[i].rank() == type.rank(),
              "a decomposition gives the types of the type rule");
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (results[i].size(axis) == type.shape[axis]) continue;
      results[i] = with_size(results[i], axis, type.shape[axis],
                             format("the operands' shapes give a result of shape {}, not {}",
                                    results[i].shape(), type.shape));
    }
  }
  return results;
}

Value placed(Value storage, Value part, const Dims& starts) {
  Dims after = storage.shape();
  for (int axis = 0; axis < part.rank(); ++axis)
    after[axis] = after[axis] - starts[axis] - part.size(axis);
  const Value yes = cast(scalar(part, 1), DataType::boolean);
  return select(pad(broadcast_to(yes, part.shape()), starts, after, logical_not(yes)),
                pad(part, starts, after, scalar(part, 0)), storage);
}

}  // namespace

Values decompose(Node& composite) { return decomposed(composite, composite.operands); }

Decomposition decompose_aside(const Node& composite, const Rule& eager_rule) {
  const Region graph = composite.graph->make_scratch();
  const Values operands = transformed(composite.operands, [&](Value x) {
    return graph->add(is_constant(x) ? x.node().op : op::Input{"", x.type()});
  });
  graph->set_eager_rule(eager_rule);
  const Values results = decomposed(composite, operands);
  for (const Value result : results) graph->add_output("", result);
  return {graph, operands, results};
}

Values add_composite(op::Composite composite, Values operands) {
  Graph& graph = operands.at(0).graph();
  Node& node = graph.append(std::move(composite), std::move(operands));
  if (std::ranges::all_of(node.operands, [](Value x) { return is_made_of_constants(x); }))
    return decompose(node);

  const Decomposition trial = decompose_aside(node);
  Dims known;
  for (const Value operand : node.operands) {
    for (const Dim& size : operand.shape()) collect_variables(size, known);
  }
  for (const Dim* size : std::get<op::Composite>(node.op).sizes()) collect_variables(*size, known);
  for (const Guard& guard : trial.graph->guards()) {
    if (depends_only_on(guard.zero, known)) graph.require(guard.zero, guard.rule);
  }
  return node.all_results();
}

Value decompose(Value composite) {
  if (is_any<op::Composite>(composite)) return decompose(composite.node())[composite.index()];
  const Values& x = composite.node().operands;
  if (const auto* place = composite.as<op::Place>()) return placed(x[0], x[1], place->starts);
  return {};
}

}  // namespace taut::ir
