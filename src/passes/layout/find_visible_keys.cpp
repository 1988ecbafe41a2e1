// Padding masks and sliding windows hide whole blocks of keys. A reduction over the mask finds each
// query's first and last visible key, once for all heads and layers. Where it hides nothing
// between the two, a kernel need not compute the mask at all.
#include <map>

#include "base/tensor.h"
#include "ir/algorithms.h"
#include "passes/patterns.h"
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

/// With fewer, there is seldom a whole block to skip.
constexpr int64_t kFewestKeys = 256;
/// With fewer in all heads, the attention is over before the reduction has paid for itself.
constexpr int64_t kFewestScores = 1 << 22;

/// The first visible key and the end of the visible ones. Where none is visible, the range is
/// empty: a finite mask then lets every key count. Then, if the mask differs between queries,
/// whether it is anything but 0 within the range.
Values visible_range(Value mask, bool causal, Dim queries, Dim keys) {
  Graph& graph = mask.graph();
  const Value key = iota(graph, keys, 3, 4);
  Value hidden = less_equal(mask, scalar(mask, kInvisibleBias));
  const bool is_per_key = mask.size(2) == 1;
  if (causal && !is_per_key)
    hidden = hidden | less(iota(graph, queries, 2, 4) + number(graph, keys - queries), key);
  const Value position = cast(key, DataType::int32);
  const Value none = number(graph, keys, DataType::int32);
  const Value end = reduce(Reduction::max, select(hidden, 0, position + 1), {3});
  // An early query may see only hidden keys, and then it needs them.
  if (causal && is_per_key) return {scalar(end, 0), end};
  const Value first = reduce(Reduction::min, select(hidden, none, position), {3});
  if (is_per_key) return {first, end};
  // An empty range has its end before its start, and counts as having holes.
  const Value zeros = sum(select(hidden, 0, cast(equal(mask, 0), DataType::int32)), {3});
  return {first, end, cast(less(zeros, map(Function::abs, {end - first})), DataType::int32)};
}

bool hides_nothing(const Values& range, Dim keys) {
  const auto is_filled_with = [](Value x, Dim size) {
    const Tensor* contents = constant_of(view_base(x));
    return contents != nullptr &&
           std::ranges::all_of(to_integers(*contents), [&](int64_t own) { return size == own; });
  };
  return is_filled_with(range[0], 0) && is_filled_with(range[1], keys);
}

}  // namespace

void find_visible_keys(Graph& graph) {
  std::unordered_map<Value, std::map<bool, Values>> ranges;  // by the mask, and `causal`
  rewrite_and_simplify(graph, [&](Value value) {
    const auto* attention = value.as<op::Attention>();
    if (attention == nullptr || length(value.node().operands) != op::Attention::kBias + 1)
      return Value();
    const Value mask = value.operand(op::Attention::kBias);
    const Dim queries = value.size(2);
    const Dim keys = value.operand(1).size(2);
    const Dim scores = value.size(0) * value.size(1) * queries * keys;
    if (mask.size(1) != 1 || mask.size(3) != keys || keys.max() < kFewestKeys ||
        scores.max() < kFewestScores)
      return Value();
    Values& range = ranges[mask][attention->causal];
    if (range.empty()) range = visible_range(mask, attention->causal, queries, keys);
    return hides_nothing(range, keys) ? Value()
                                      : rebuild(value, concatenated(value.node().operands, range));
  });
}

}  // namespace taut::passes
