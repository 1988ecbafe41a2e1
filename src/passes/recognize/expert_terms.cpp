#include "passes/recognize/expert_terms.h"

#include <cmath>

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

bool mentions(const Dims& index, const Dim& variable) {
  return !variable.is_constant() &&
         std::ranges::any_of(index, [&](const Dim& at) { return depends_on(at, variable); });
}

/// Constant propagation, for an expert that the token has not chosen.
class UnchosenValues {
 public:
  explicit UnchosenValues(const Routing& routing) : routing_(routing) {}

  std::optional<double> of(const ExpertTerm& given) {
    constexpr int kMostTerms = 128;
    const ExpertTerm term = find_source(routing_, given);
    if (!depends_on_expert(routing_, term)) return scalar_of(term.value());
    for (const auto& [known, number] : found_) {
      if (known == term) return number;
    }
    if (++visited_ > kMostTerms) return std::nullopt;
    const auto number = derive(term);
    found_.emplace_back(term, number);
    return number;
  }

 private:
  static std::optional<double> zero_if(bool condition) {
    return condition ? std::optional(0.0) : std::nullopt;
  }

  std::optional<double> derive(const ExpertTerm& term) {
    const Value value = term.value();
    if (term.is_elementwise()) return of_elementwise(term);
    if (const auto matmul = match_expert_matmul(routing_, term))
      return zero_if(of(matmul->left) == 0.0);
    if (term.is_unrolled()) return std::nullopt;
    if (match_scattered_score(routing_, term)) return scalar_of(value.operand());
    if (ir::is_any<op::Softmax>(value)) return zero_if(of(term.operand(0)) == -HUGE_VAL);
    // One-hot vectors, added up over the choices.
    const auto* reduce = value.as<op::Reduce>();
    if (reduce == nullptr || length(reduce->axes) != 1 ||
        value.operand().size(reduce->axes[0]) != routing_.choices() ||
        mentions(term.first().index, routing_.choice()))
      return std::nullopt;
    Element each{value.operand(), term.first().index};
    each.index[reduce->axes[0]] = routing_.choice();
    return zero_if(of({{each}, term.width}) == 0.0);
  }

  std::optional<double> of_elementwise(const ExpertTerm& term) {
    const Value value = term.value();
    if (value.is(Function::equal)) return zero_if(compares_with_choice(term));
    const auto a = of(term.operand(0));
    if (ir::is_any<op::Cast>(value))
      return a == 0.0 || (a == -HUGE_VAL && is_real(value.element())) ? a : std::nullopt;
    if (value.is(Function::select)) return a ? of(term.operand(*a != 0 ? 1 : 2)) : std::nullopt;
    const ir::FunctionRow& function = row(value.as<op::Map>()->function);
    const auto b = function.arity == 2 ? of(term.operand(1)) : a;
    if (a && b && is_real(value.operand().element()) && function.real != nullptr)
      return function.real(*a, *b);
    return zero_if((value.is(Function::multiply) && (a == 0.0 || b == 0.0)) ||
                   (value.is(Function::divide) && a == 0.0 && !b));
  }

  /// Whether each element is the test that a choice of the token is the term's expert.
  bool compares_with_choice(const ExpertTerm& term) const {
    for (int number = 0; const Element& element : term.elements) {
      const Dim expert = term.is_unrolled() ? Dim(number++) : routing_.expert();
      const auto a = routing_.evaluate(element.operand(0));
      const auto b = routing_.evaluate(element.operand(1));
      const Dim pick = routing_.pick();
      if (!(a == pick && b == expert) && !(a == expert && b == pick)) return false;
    }
    return true;
  }

  const Routing& routing_;
  std::vector<std::pair<ExpertTerm, std::optional<double>>> found_;
  int visited_ = 0;
};

}  // namespace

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

std::optional<Element> match_scattered_score(const Routing& routing, const ExpertTerm& term) {
  const Value value = term.value();
  const auto* scatter = value.as<op::Scatter>();
  if (scatter == nullptr || term.is_unrolled() || value.size(1) != 1 ||
      value.operand(1).size(0) != routing.tokens() * routing.choices())
    return std::nullopt;
  const auto fill = scalar_of(value.operand());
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

bool is_zero_unless_chosen(const Routing& routing, const ExpertTerm& term) {
  return UnchosenValues(routing).of(term) == 0.0;
}

}  // namespace taut::passes
