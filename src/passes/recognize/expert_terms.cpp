#include "passes/recognize/expert_terms.h"

#include "base/tensor.h"
#include "ir/views.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

/// One element for all, if they lie evenly apart in one tensor.
std::optional<Element> rolled_up(const Routing& routing, const std::vector<Element>& elements) {
  Element all = elements[0];
  if (!std::ranges::all_of(elements, [&](const Element& x) { return x.value == all.value; }))
    return std::nullopt;
  for (int axis = 0; axis < all.value.rank(); ++axis) {
    const Dim start = all.index[axis];
    const Dim step = elements[1].index[axis] - start;
    for (int expert = 0; expert < length(elements); ++expert) {
      if (elements[expert].index[axis] != start + step * expert) return std::nullopt;
    }
    all.index[axis] = start + step * routing.expert();
  }
  return all;
}

/// An element for each expert, if they are stacked. Otherwise none.
std::vector<Element> unstacked(const Routing& routing, const Element& element) {
  const auto* stack = element.value.as<op::Concat>();
  if (stack == nullptr || element.index[stack->axis] != routing.expert() ||
      length(element.value.node().operands) != routing.experts())
    return {};
  std::vector<Element> parts;
  for (const Value part : element.value.node().operands) {
    if (part.size(stack->axis) != 1) return {};
    Dims index = transformed(element.index, [&](const Dim& at) {
      return substitute(at, {{routing.expert(), length(parts)}});
    });
    index[stack->axis] = 0;
    parts.push_back({part, index});
  }
  return parts;
}

/// The elements that gathers read, if each is known. Otherwise none.
std::vector<Element> gather_sources(const Routing& routing, const std::vector<Element>& elements) {
  std::vector<Element> sources;
  for (const Element& element : elements) {
    const auto source =
        ir::is_any<op::Gather>(element.value) ? routing.gathered(element) : std::nullopt;
    if (!source) return {};
    sources.push_back(*source);
  }
  return sources;
}

}  // namespace

bool mentions(const Dims& index, const Dim& variable) {
  return !variable.is_constant() &&
         std::ranges::any_of(index, [&](const Dim& at) { return depends_on(at, variable); });
}

bool ExpertTerm::is_elementwise() const {
  const Value leader = value();
  const auto* mapped = leader.as<op::Map>();
  return std::ranges::all_of(elements, [&](const Element& x) {
    return (mapped != nullptr ? x.value.is(mapped->function) : ir::is_any<op::Cast>(x.value)) &&
           x.value.element() == leader.element() &&
           x.value.operand().element() == leader.operand().element();
  });
}

ExpertTerm ExpertTerm::operand(int position) const {
  return {transformed(elements, [&](const Element& x) { return x.operand(position); }), width};
}

ExpertTerm find_source(const Routing& routing, ExpertTerm term) {
  while (true) {
    for (Element& element : term.elements) element = element.through_views();
    std::vector<Element> next;
    if (!term.is_unrolled()) {
      next = unstacked(routing, term.first());
    } else if (const auto all = rolled_up(routing, term.elements)) {
      next = {*all};
    } else {
      next = gather_sources(routing, term.elements);
    }
    if (next.empty()) return term;
    term.elements = std::move(next);
  }
}

bool depends_on_expert(const Routing& routing, const ExpertTerm& term) {
  return term.is_unrolled() || mentions(term.first().index, routing.expert());
}

std::optional<ExpertMatmul> match_expert_matmul(const Routing& routing, const ExpertTerm& term) {
  const Value dot = term.value();
  if (!ir::is_any<op::Dot>(dot) || !is_real(dot.operand().element())) return std::nullopt;
  const ir::Type& type = dot.operand(1).type();
  const Dim column = Routing::column(term.width);
  ExpertMatmul matmul{.left = {{}, dot.operand().size(-1)}, .weights = {}};
  for (const auto& [value, index] : term.elements) {
    if (!ir::is_any<op::Dot>(value) || !is_constant(value.operand(1)) ||
        value.operand(1).type() != type || index.back() != term.first().index.back())
      return std::nullopt;
    const Dims row = sublist(index, 0, length(index) - 1);
    if (mentions(row, column)) return std::nullopt;
    matmul.left.elements.push_back(
        {value.operand(), concatenated(row, {Routing::column(matmul.left.width)})});
    matmul.weights.push_back(value.operand(1));
  }

  const Dims batch = sublist(type.shape, 0, type.rank() - 2);
  Dim own_column = term.first().index.back();
  matmul.columns = type.shape.back().offset();
  if (!batch.empty()) {
    if (term.is_unrolled() || product(batch) != routing.experts() ||
        flatten(sublist(term.first().index, 0, length(batch)), batch) != routing.expert())
      return std::nullopt;
  } else if (!term.is_unrolled()) {
    if (matmul.columns % routing.experts() != 0) return std::nullopt;
    matmul.columns /= routing.experts();
    own_column = own_column - routing.expert() * matmul.columns;
  }
  const auto taken = ir::as_strided(own_column, {column});
  if (!taken || !taken->offset.is_constant() || !taken->strides[0].is_constant() ||
      !term.width.is_constant() || own_column.min() < 0 || own_column.max() >= matmul.columns)
    return std::nullopt;
  matmul.start = taken->offset.offset();
  matmul.step = taken->strides[0].offset();
  return matmul.step > 0 || term.width == 1 ? std::optional(matmul) : std::nullopt;
}

std::optional<double> fill_of(Value value) {
  const Tensor* tensor = constant_of(view_base(value));
  if (tensor == nullptr || tensor->count() == 0) return std::nullopt;
  const double first = real_at(*tensor, 0);
  for (int64_t i = 1; i < tensor->count(); ++i) {
    if (real_at(*tensor, i) != first) return std::nullopt;
  }
  return first;
}

std::optional<Element> match_scattered_score(const Routing& routing, const ExpertTerm& term) {
  const Value value = term.value();
  const auto* scatter = value.as<op::Scatter>();
  if (scatter == nullptr || term.is_unrolled() || value.size(1) != 1 ||
      value.operand(1).size(0) != routing.tokens() * routing.choices())
    return std::nullopt;
  const auto fill = fill_of(value.operand());
  if (!fill ||
      (scatter->combine != Function::copy && (scatter->combine != Function::add || *fill != 0)))
    return std::nullopt;
  const Dim update = routing.token() * routing.choices() + routing.choice();
  const auto row = routing.evaluate({value.operand(1), {update}});
  const auto row_of = [&](const Dim& expert) {
    return routing.token() * routing.experts() + expert;
  };
  if (row != row_of(routing.pick()) || term.first().index[0] != row_of(routing.expert()))
    return std::nullopt;
  return Element{value.operand(2), {update, 0}};
}

}  // namespace taut::passes
