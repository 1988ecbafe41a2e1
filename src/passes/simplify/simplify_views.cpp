// Views are compared as index functions, so any chain that amounts to less is found.
#include "ir/views.h"
#include "passes/simplify/simplify.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

/// Unlike `ir::reshape`, it adds no guard: the chain that it replaces had them.
Value reshape_unguarded(Value x, const Dims& shape) {
  return x.shape() == shape ? x : x.graph().add(op::Reshape{shape}, {x});
}

/// The transpose of `source` that shows `index` of it at the variables of `shape`, if there is one.
std::optional<Axes> as_transpose(Value source, const Dims& index, const Dims& shape) {
  if (length(shape) != source.rank()) return std::nullopt;
  Axes order;
  for (const Dim& variable : index_variables(shape)) {
    int axis = 0;
    while (axis < source.rank() && (index[axis] != variable || contains(order, axis))) ++axis;
    if (axis == source.rank() || source.size(axis) != shape[order.size()]) return std::nullopt;
    order.push_back(axis);
  }
  return order;
}

Value shorten_rearrangements(Value value) {
  constexpr int kLongestChain = 6;
  if (value.shape() == value.operand().shape() && ir::is_any<op::Reshape>(value))
    return value.operand();
  const bool lone_reshape = ir::is_any<op::Reshape>(value) && !is_rearrangement(value.operand());
  if (lone_reshape) return {};

  const Dims variables = index_variables(value.shape());
  Dims index = variables;
  Value source = value;
  for (int steps = 1; steps <= kLongestChain && is_rearrangement(source); ++steps) {
    index = operand_index(source, index);
    source = source.operand();
    if (steps == 1 && ir::is_any<op::Reshape>(value)) continue;
    if (flatten(index, source.shape()) == flatten(variables, value.shape())) {
      return reshape_unguarded(source, value.shape());
    }
    const auto order = steps > 1 ? as_transpose(source, index, value.shape()) : std::nullopt;
    if (order) return transpose(source, *order);
  }
  return {};
}

Value simplify_slice(Value value, const op::Slice& attributes) {
  const Value source = value.operand();
  if (attributes.steps != Shape(value.rank(), 1)) return {};
  if (value.shape() == source.shape() && attributes.starts == Dims(value.rank(), 0)) return source;
  const auto* joined = source.as<op::Concat>();
  if (joined == nullptr) return {};
  Dims starts(value.rank(), 0);
  for (const Value part : source.node().operands) {
    if (attributes.starts == starts && part.shape() == value.shape()) return part;
    starts[joined->axis] = starts[joined->axis] + part.size(joined->axis);
  }
  return {};
}

/// If `first` and `second` are slices of one value that adjoin along `axis`: the slice of both.
Value join_slices(Value first, Value second, int axis) {
  const auto* a = first.as<op::Slice>();
  const auto* b = second.as<op::Slice>();
  if (a == nullptr || b == nullptr || first.operand() != second.operand() || a->steps != b->steps)
    return {};
  Dims next = a->starts;
  next[axis] = next[axis] + first.size(axis) * a->steps[axis];
  if (next != b->starts) return {};
  op::Slice both = *a;
  both.shape[axis] = first.size(axis) + second.size(axis);
  return first.graph().add(std::move(both), {first.operand()});
}

Value rejoin_slices(Value value, int axis) {
  Values parts;
  for (const Value part : value.node().operands) {
    const Value both = parts.empty() ? Value() : join_slices(parts.back(), part, axis);
    if (both) parts.pop_back();
    parts.push_back(both ? both : part);
  }
  if (parts.size() == value.node().operands.size()) return {};
  return parts.size() == 1 ? parts[0] : rebuild(value, parts);
}

/// Picking one known position needs no kernel.
Value gather_as_slice(Value value, int axis) {
  const Value data = value.operand(0);
  const auto contents =
      value.node().operands.size() == 2 ? contents_of(value.operand(1)) : std::nullopt;
  if (!contents || contents->size() != 1) return {};
  const Dim position = contents->front() + (contents->front().max() < 0 ? data.size(axis) : 0);
  if (!always_nonnegative(position) || !always_at_most(position + 1, data.size(axis))) return {};
  return reshape_unguarded(slice(data, axis, position, 1), value.shape());
}

/// PyTorch exports x[:, indices] as a gather along the first axis between two transposes, whose
/// result would lie across the rows of x.
Value gather_between_transposes(Value value) {
  const Value gather = value.operand();
  if (!ir::is_any<op::Transpose>(value) || !ir::is_any<op::Gather>(gather) || gather.uses() != 1 ||
      gather.node().operands.size() != 2 || gather.operand(1).rank() != 1)
    return {};
  const auto* inner = gather.operand().as<op::Transpose>();
  if (inner == nullptr || inverse(inner->order) != value.as<op::Transpose>()->order) return {};
  return value.graph().add(op::Gather{inner->order[gather.as<op::Gather>()->axis]},
                           {gather.operand().operand(), gather.operand(1)});
}

/// What `value` repeats, if it is a broadcast along axes that are known to have size 1.
Value repeated(Value value) {
  if (value.as<op::Broadcast>() == nullptr) return value;
  const Value source = value.operand();
  for (int axis = 0; axis < source.rank(); ++axis) {
    if (source.size(axis) != 1 && source.size(axis) != value.size(axis)) return value;
  }
  return source;
}

/// view(broadcast(x)) as broadcast(reshape(x)), where the view leaves the order of x alone.
Value sink_through_view(Value value) {
  const Value source = repeated(value.operand());
  if (source == value.operand()) return {};
  const Dims variables = index_variables(value.shape());
  const Dim position =
      flatten(operand_index(value.operand(), operand_index(value, variables)), source.shape());
  Dims shape = value.shape();
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (!depends_on(position, variables[axis])) shape[axis] = 1;
  }
  if (product(shape) != source.type().count() ||
      position != flatten(ir::repeated_index(variables, shape), shape))
    return {};
  return broadcast_to(
      reshape_unguarded(source, position == 0 && product(shape) == 1 ? Dims{} : shape),
      value.shape());
}

Value sink_through_gather(Value value) {
  Values operands = value.node().operands;
  int rank = 0;
  for (int i = 1; i < length(operands); ++i) rank = std::max(rank, operands[i].rank());
  bool changed = false;
  for (int i = 1; i < length(operands); ++i) {
    changed = changed || repeated(operands[i]) != operands[i];
    operands[i] = repeated(operands[i]);
  }
  if (!changed) return {};
  operands[1] = with_rank(operands[1], rank);
  return broadcast_to(rebuild(value, operands), value.shape());
}

}  // namespace

Value simplify_view(Value value) {
  if (is_rearrangement(value)) {
    const Value gather = gather_between_transposes(value);
    return gather ? gather : shorten_rearrangements(value);
  }
  if (const auto* slice = value.as<op::Slice>()) return simplify_slice(value, *slice);
  if (const auto* gather = value.as<op::Gather>()) return gather_as_slice(value, gather->axis);
  if (const auto* joined = value.as<op::Concat>()) return rejoin_slices(value, joined->axis);
  const bool repeats_nothing =
      value.as<op::Broadcast>() != nullptr && value.shape() == value.operand().shape();
  return repeats_nothing ? value.operand() : Value();
}

Value sink_broadcasts(Value value) {
  if (is_view(value)) return sink_through_view(value);
  if (value.as<op::Gather>() != nullptr) return sink_through_gather(value);
  if (!is_elementwise(value)) return {};
  const Values operands = transformed(value.node().operands, [](Value operand) {
    const Value source = repeated(operand);
    const bool is_ranked_scalar =
        source.rank() > 0 && is_constant(source) && source.type().count() == 1;
    return is_ranked_scalar ? reshape(source, {}) : source;
  });
  if (operands == value.node().operands) return {};
  return broadcast_to(rebuild(value, operands), value.shape());
}

}  // namespace taut::passes
