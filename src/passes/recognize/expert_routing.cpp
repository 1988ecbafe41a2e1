#include "passes/recognize/expert_routing.h"

#include "base/tensor.h"
#include "ir/composites/top_k.h"
#include "ir/views.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

constexpr int kMostEvaluatedNodes = 96;

/// The element of a constant whose contents are an arithmetic progression.
std::optional<Dim> progression_at(const Tensor& tensor, const Dim& position) {
  constexpr int64_t kLargestStep = int64_t{1} << 30;
  if (tensor.count() == 0) return std::nullopt;
  const Tensor wide = tensor.cast(DataType::int64);
  const auto values = wide.values<int64_t>();
  if (std::ranges::any_of(values, [](int64_t x) { return x < -kLargestStep || x > kLargestStep; }))
    return std::nullopt;
  const int64_t step = values.size() > 1 ? values[1] - values[0] : 0;
  for (std::size_t i = 1; i < values.size(); ++i) {
    if (values[i] - values[i - 1] != step) return std::nullopt;
  }
  return position * step + values[0];
}

/// The operand's element that an element of a concatenation is, if that is always the same operand.
std::optional<Element> joined_part(const Element& element) {
  const int axis = element.value.as<op::Concat>()->axis;
  Dims index = element.index;
  for (const Value part : element.value.node().operands) {
    if (always_nonnegative(index[axis]) && always_at_most(index[axis] + 1, part.size(axis)))
      return Element{part, index};
    index[axis] = index[axis] - part.size(axis);
  }
  return std::nullopt;
}

}  // namespace

Element Element::through_views() const { return {view_base(value), base_index(value, index)}; }

Element Element::operand(int position) const {
  const Value x = value.operand(position);
  return {x, ir::repeated_index(index, x.shape())};
}

std::optional<Routing> Routing::of(Value top_k) {
  const auto* top = top_k.as<op::TopK>();
  if (top == nullptr || top->axis != top_k.rank() - 1) return std::nullopt;
  const int64_t choices = top->k.constant().value_or(0);
  if (choices < 1 || choices >= top_k.operand().size(-1).constant().value_or(0))
    return std::nullopt;
  return Routing(top_k);
}

bool Routing::is_inside(const Dim& position, const Dim& size) const {
  const Dims shape = sublist(top_k_.shape(), 0, top_k_.rank() - 1);
  const Dims index = unflatten(token(), shape);
  for (int axis = 0; axis < length(shape); ++axis) {
    if (position == index[axis] && size == shape[axis]) return true;
  }
  return always_nonnegative(position) && always_at_most(position + 1, size);
}

std::optional<Dim> Routing::evaluate(const Element& element) const {
  int budget = kMostEvaluatedNodes;
  return evaluate(element, budget);
}

std::optional<Element> Routing::gathered(const Element& element) const {
  int budget = kMostEvaluatedNodes;
  return gathered(element, budget);
}

std::optional<Element> Routing::gathered(const Element& element, int& budget) const {
  const Value data = element.value.operand();
  const int first = element.value.as<op::Gather>()->axis;
  const int count = length(element.value.node().operands) - 1;
  const int end = first + count + element.value.rank() - data.rank();
  const Dims among_indices = sublist(element.index, first, end);
  Dims index = sublist(element.index, 0, first);
  for (int i = 0; i < count; ++i) {
    const Value given = element.value.operand(1 + i);
    const auto at = evaluate({given, ir::repeated_index(among_indices, given.shape())}, budget);
    if (!at || !is_inside(*at, data.size(first + i))) return std::nullopt;
    index.push_back(*at);
  }
  return Element{data, concatenated(index, sublist(element.index, end, element.value.rank()))};
}

std::optional<Dim> Routing::evaluate(const Element& given, int& budget) const {
  const Element element = given.through_views();
  const Value value = element.value;
  if (--budget < 0 || (value.element() != DataType::int64 && value.element() != DataType::boolean))
    return std::nullopt;
  const Dim position = flatten(element.index, value.shape());
  if (value == top_k_)
    return position == token() * choices() + choice() ? std::optional(pick()) : std::nullopt;
  for (const TokenList& list : lists_) {
    if (value == list.nonzero && position == list.entry) return list.position;
  }
  if (ir::is_any<op::Iota>(value)) return position;
  if (const Tensor* tensor = constant_of(value)) return progression_at(*tensor, position);
  if (const auto* sizes = value.as<op::Sizes>(); sizes != nullptr && position.is_constant())
    return sizes->values.at(position.offset());
  if (ir::is_any<op::Map>(value)) return evaluate_map(element, budget);
  const auto source = ir::is_any<op::Gather>(value)   ? gathered(element, budget)
                      : ir::is_any<op::Concat>(value) ? joined_part(element)
                                                      : std::nullopt;
  return source ? evaluate(*source, budget) : std::nullopt;
}

std::optional<Dim> Routing::evaluate_map(const Element& element, int& budget) const {
  const Value value = element.value;
  const auto a = evaluate(element.operand(0), budget);
  if (!a) return std::nullopt;
  if (value.is(Function::select))
    return a->is_constant() ? evaluate(element.operand(*a != 0 ? 1 : 2), budget) : std::nullopt;
  if (value.operand().element() != DataType::int64) return std::nullopt;
  if (value.is(Function::relu)) return max(*a, 0);
  const auto b =
      length(value.node().operands) == 2 ? evaluate(element.operand(1), budget) : std::nullopt;
  if (!b) return std::nullopt;
  if (value.is(Function::add)) return recombine(*a + *b);
  if (value.is(Function::multiply)) return *a * *b;
  if (value.is(Function::min)) return min(*a, *b);
  if (value.is(Function::less) && always_at_most(*b, *a)) return 0;
  // These round toward zero, and sizes round down. If there is no token, no element is read.
  if (!always_nonnegative(*a) || (b->min() < 1 && *b != tokens())) return std::nullopt;
  if (value.is(Function::divide)) return *a / *b;
  return value.is(Function::remainder) ? std::optional(*a % *b) : std::nullopt;
}

std::optional<int64_t> Routing::tested_expert(Element flag) const {
  const auto keeps_truth = [](Value x) {
    return ir::is_any<op::Cast>(x) || (x.is(Function::select) && scalar_of(x.operand(1)) == 1.0 &&
                                       scalar_of(x.operand(2)) == 0.0);
  };
  for (flag = flag.through_views(); keeps_truth(flag.value);)
    flag = flag.operand(0).through_views();
  if (!flag.value.is(Function::equal)) return std::nullopt;
  const auto a = evaluate(flag.operand(0));
  const auto b = evaluate(flag.operand(1));
  if (!a || !b || (*a != pick() && *b != pick())) return std::nullopt;
  return (*a == pick() ? b : a)->constant();
}

std::optional<Routing::TokenList> Routing::add_token_list(Value nonzero) {
  const Value flags = nonzero.operand();
  if (flags.type().count() != tokens() * choices()) return std::nullopt;
  for (const Dim& position : {choice() * tokens() + token(), token() * choices() + choice()}) {
    const auto tested = tested_expert({flags, unflatten(position, flags.shape())});
    if (!tested || *tested < 0 || *tested >= experts()) continue;
    const Dim entry = Dim::index(5 + length(lists_), nonzero.size(0));
    return lists_.emplace_back(TokenList{nonzero, *tested, entry, position});
  }
  return std::nullopt;
}

}  // namespace taut::passes
