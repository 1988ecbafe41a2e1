#include "passes/recognize/chosen_terms.h"

#include "ir/algorithms.h"
#include "ir/composites/grouped_matmul.h"
#include "ir/views.h"
#include "reference/fold.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

/// Along a new first axis.
ir::Op stacked(const std::vector<ir::Op>& constants, const Dims& shape) {
  return reference::fold(op::Concat{0}, transformed(constants, [&](const ir::Op& x) {
                           return reference::fold(op::Reshape{concatenated({1}, shape)}, {x});
                         }));
}

}  // namespace

Value ChosenTerms::compute(const ExpertTerm& given) {
  constexpr int kMostTerms = 256;
  const ExpertTerm term = find_source(routing_, given);
  for (const auto& [known, value] : computed_) {
    if (known == term) return value;
  }
  if (++visited_ > kMostTerms) return {};
  const Value value = derive(term);
  computed_.emplace_back(term, value);
  return value;
}

Value ChosenTerms::derive(const ExpertTerm& term) {
  if (!depends_on_expert(routing_, term)) return read(term.first(), term.width);
  if (term.is_elementwise()) {
    Values operands;
    for (int i = 0; i < length(term.value().node().operands); ++i) {
      operands.push_back(compute(term.operand(i)));
      if (!operands.back()) return {};
    }
    return rebuild(term.value(), ir::align(operands));
  }
  if (const auto matmul = match_expert_matmul(routing_, term)) {
    const Value all = multiply(*matmul);
    if (!all) return {};
    const op::Slice columns{{0, 0, matmul->start},
                            {1, 1, std::max<int64_t>(matmul->step, 1)},
                            {all.size(0), all.size(1), term.width}};
    return all.graph().add(columns, {all});
  }
  // A token's choices differ, so the others add nothing.
  if (const auto own = match_one_hot_sum(routing_, term)) return compute(*own);
  if (term.is_unrolled()) return stack_constants(term);
  return read(match_scattered_score(routing_, term).value_or(term.first()), term.width);
}

Value ChosenTerms::multiply(const ExpertMatmul& matmul) {
  for (const auto& [known, value] : products_) {
    if (known.left == matmul.left && known.weights == matmul.weights) return value;
  }
  Value left = compute(matmul.left);
  if (!left) return {};
  left = with_rank(left, 3);
  left = broadcast_to(left, {routing_.tokens(), left.size(1), matmul.left.width});
  return products_.emplace_back(matmul, apply_experts(left, stack_weights(matmul), chosen_)).second;
}

Value ChosenTerms::stack_weights(const ExpertMatmul& matmul) const {
  const Dim experts = routing_.experts();
  const Dim k = matmul.left.width;
  const Dim n = matmul.columns;
  const auto rearranged = [](Value x, const Dims& shape, const Axes& order) {
    return reference::fold(op::Transpose{order},
                           {reference::fold(op::Reshape{shape}, {x.node().op})});
  };
  const Value first = matmul.weights[0];
  if (length(matmul.weights) > 1) {
    const auto each = [&](Value x) { return rearranged(x, {k, n}, {1, 0}); };
    return first.graph().add(stacked(transformed(matmul.weights, each), {n, k}));
  }
  return first.graph().add(first.size(-1) == n ? rearranged(first, {experts, k, n}, {0, 2, 1})
                                               : rearranged(first, {k, experts, n}, {1, 2, 0}));
}

Value ChosenTerms::stack_constants(const ExpertTerm& term) const {
  const auto is_alike = [&](const Element& x) {
    return is_constant(x.value) && x.value.type() == term.value().type() &&
           x.index == term.first().index;
  };
  if (!std::ranges::all_of(term.elements, is_alike)) return {};
  const auto constants =
      transformed(term.elements, [](const Element& x) { return x.value.node().op; });
  const Value all = chosen_.graph().add(stacked(constants, term.value().shape()));
  return read({all, concatenated({routing_.expert()}, term.first().index)}, term.width);
}

Value ChosenTerms::read(const Element& element, const Dim& width) const {
  Graph& graph = chosen_.graph();
  const Dim count = element.value.type().count();
  const Dims variables{routing_.token(), routing_.choice(), Routing::column(width)};
  const Dim position = substitute(flatten(element.index, element.value.shape()),
                                  {{routing_.pick(), routing_.expert()}});
  auto view = ir::as_strided(position, concatenated(variables, {routing_.expert()}));
  if (!view || !view->offset.is_constant() || !to_constants(sublist(view->strides, 0, 3)) ||
      !(view->strides[3].is_constant() || always_divisible(view->strides[3], routing_.tokens())))
    return {};
  Dims& strides = view->strides;
  Dims shape{routing_.tokens(), routing_.choices(), width};
  for (int axis = 0; axis < 3; ++axis) shape[axis] = strides[axis] == 0 ? 1 : shape[axis];
  if (product(shape) == count && position == flatten(ir::repeated_index(variables, shape), shape))
    return reshape(element.value, shape);

  // Whole rows are gathered where they can be.
  const bool has_rows = strides[2] == 1 && always_divisible(position - variables[2], width) &&
                        always_divisible(count, width);
  const Dim unit = has_rows ? width : 1;
  if (has_rows) strides[2] = 0;
  Value at = ir::sizes(graph, {view->offset / unit}, {1, 1, 1});
  for (int axis = 0; axis < 4; ++axis) {
    if (strides[axis] == 0) continue;
    const Value steps = axis < 3 ? iota(graph, shape[axis], axis, 3) : with_axis(chosen_, 2);
    at = at + steps * number(graph, strides[axis] / unit);
  }
  const Value rows = gather(reshape(element.value, {count / unit, unit}), 0, {at});
  return reshape(rows, {at.size(0), at.size(1), at.size(2) * unit});
}

}  // namespace taut::passes
