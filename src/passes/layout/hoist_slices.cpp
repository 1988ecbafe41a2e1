// A classifier reads one token of a transformer's last layer, so most of that layer is computed for
// nothing. A backward walk finds the values of which every user needs the same rows, and a forward
// one computes just those.
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

/// The part of an axis that is needed. The axis is `runs` runs of `extent` positions, as flattened
/// sequences are, and the part has `size` positions of each, from `start` on.
struct Cut {
  int axis;
  Dim runs, extent, start, size;

  bool operator==(const Cut&) const = default;

  Cut along(int other) const { return {other, runs, extent, start, size}; }
  Dims applied_to(Dims shape) const {
    shape[axis] = runs * size;
    return shape;
  }
};

/// For each operand of a node: the part that it reads, or nothing for all of it.
using OperandCuts = std::vector<std::optional<Cut>>;

Value take(Value x, const Cut& cut) {
  if (cut.runs == 1) return slice(x, cut.axis, cut.start, cut.size);
  Dims split = x.shape();
  split[cut.axis] = cut.extent;
  split.insert(split.begin() + cut.axis, cut.runs);
  return reshape(slice(reshape(x, split), cut.axis + 1, cut.start, cut.size),
                 cut.applied_to(x.shape()));
}

/// For a slice that keeps at most half of one axis, and all of the others.
std::optional<Cut> as_cut(Value value) {
  const auto* sliced = value.as<op::Slice>();
  if (sliced == nullptr || sliced->steps != Shape(value.rank(), 1)) return std::nullopt;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Cut cut{axis, 1, value.operand().size(axis), sliced->starts[axis], value.size(axis)};
    if (2 * optimum(cut.size) <= optimum(cut.extent) &&
        cut.applied_to(value.operand().shape()) == value.shape())
      return cut;
  }
  return std::nullopt;
}

OperandCuts through_reshape(Value value, const Cut& cut) {
  const Dims& shape = value.operand().shape();
  const Dim inner = product(sublist(value.shape(), cut.axis + 1, value.rank()));
  for (int axis = length(shape) - 1; axis >= 0; --axis) {
    const Dim outer = product(sublist(shape, 0, axis));
    // The axis holds either one run, or all that lies before it too.
    const Dim runs = shape[axis] == cut.extent || outer != 1
                         ? Dim(1)
                         : product(sublist(value.shape(), 0, cut.axis)) * cut.runs;
    if (product(sublist(shape, axis + 1, length(shape))) == inner &&
        shape[axis] == runs * cut.extent)
      return {Cut{axis, runs, cut.extent, cut.start, cut.size}};
  }
  return {};
}

/// Only its queries can be cut. A causal mask is aligned with the last of them.
OperandCuts through_attention(Value value, const Cut& cut) {
  constexpr int kQueryAxis = 2;
  const int count = length(value.node().operands);
  if (cut.axis != kQueryAxis || cut.runs != 1 || count > op::Attention::kBias + 1 ||
      (value.as<op::Attention>()->causal && cut.start + cut.size != cut.extent))
    return {};
  OperandCuts cuts(count);
  cuts[0] = cut;
  if (count > op::Attention::kBias) {
    const Value bias = value.operand(op::Attention::kBias);
    if (bias.rank() != value.rank() || (bias.size(-2) != 1 && bias.size(-2) != cut.extent))
      return {};
    if (bias.size(-2) != 1) cuts.back() = cut;
  }
  return cuts;
}

/// Empty if the node cannot compute that part alone.
OperandCuts through(Value value, const Cut& cut) {
  if (ir::is_any<op::Map, op::Cast, op::Saturate, op::KeepFp32>(value)) {
    return transformed(value.node().operands, [&](Value x) {
      return x.rank() > 0 && x.size(cut.axis) != 1 ? std::optional(cut) : std::nullopt;
    });
  }
  if (const auto axes = reduced_axes(value))
    return contains(*axes, cut.axis) ? OperandCuts() : OperandCuts{cut};
  if (const auto* transposed = value.as<op::Transpose>())
    return {cut.along(transposed->order[cut.axis])};
  if (ir::is_any<op::Reshape>(value)) return through_reshape(value, cut);
  if (ir::is_any<op::Attention>(value)) return through_attention(value, cut);
  if (ir::is_any<op::Dot>(value) && cut.axis < value.rank() - 1) {
    const bool is_batch = cut.axis < value.operand(1).rank() - 2;
    return {cut, is_batch ? std::optional(cut) : std::nullopt};
  }
  return {};
}

/// The values of which all users need the same part, and that can compute it alone.
std::unordered_map<Value, Cut> find_cuts(const Graph& graph) {
  struct Demand {
    Cut cut;
    int uses = 0;
  };
  std::unordered_map<Value, Demand> demands;
  std::unordered_map<Value, Cut> cuts;
  for (int i = length(graph.nodes()) - 1; i >= 0; --i) {
    const Value value = graph.nodes()[i]->result();
    OperandCuts parts;
    if (const auto own = as_cut(value)) {
      parts = {own};
    } else if (const auto found = demands.find(value);
               found != demands.end() && found->second.uses == value.uses()) {
      parts = through(value, found->second.cut);
      if (!parts.empty()) cuts.emplace(value, found->second.cut);
    }
    for (int j = 0; j < length(parts); ++j) {
      if (!parts[j]) continue;
      Demand& demand = demands.emplace(value.operand(j), Demand{*parts[j]}).first->second;
      if (demand.cut == *parts[j]) ++demand.uses;
    }
  }
  return cuts;
}

}  // namespace

void hoist_slices(Graph& graph) {
  const auto cuts = find_cuts(graph);
  if (cuts.empty()) return;
  std::unordered_map<Value, Value> parts;
  rewrite_and_simplify(graph, [&](Value value) {
    if (as_cut(value)) return parts.contains(value.operand()) ? parts.at(value.operand()) : Value();
    const auto found = cuts.find(value);
    // An elementwise node that follows whole values only is better left in their kernel.
    Values operands = value.node().operands;
    if (found == cuts.end() ||
        !(is_contraction(value) || reduced_axes(value) ||
          std::ranges::any_of(operands, [&](Value x) { return parts.contains(x); })))
      return Value();
    for (int i = 0; const auto& cut : through(value, found->second)) {
      Value& x = operands[i++];
      if (cut) x = parts.contains(x) ? parts.at(x) : take(x, *cut);
    }
    parts[value] = ir::is_any<op::Reshape>(value)
                       ? reshape(operands[0], found->second.applied_to(value.shape()))
                       : rebuild(value, operands);
    return Value();
  });
}

}  // namespace taut::passes
