// Lowering pulls: to store an element it asks for the elements that this one needs, and so on back
// to the loads. Views only change the index that is asked for.
#include "codegen/lower.h"

#include <cmath>
#include <unordered_map>

#include "base/tensor.h"
#include "ir/index_arithmetic.h"
#include "ir/match.h"
#include "ir/views.h"
#include "shape/indexing.h"
#include "shape/intern.h"

namespace taut::codegen {
namespace {

namespace op = ir::op;
using ir::Function;
using ir::Reduction;
using ir::Value;
using loop::Instruction;
using loop::Kind;

/// One element of a value. Under padding the index may be out of range, and the conditions, which
/// guard every load, say where it is not.
struct Element {
  Dims index;
  Dims conditions = {};

  Element at(Dims other) const { return {std::move(other), conditions}; }
  void keep_within(Dim coordinate, Dim size) {
    for (const Dim& margin : {coordinate, size - 1 - coordinate}) {
      if (!always_nonnegative(margin)) find_or_add(conditions, margin);
    }
  }
};

class Lowering {
 public:
  /// It stops at `anchor`, if that is not null.
  explicit Lowering(const Dims& domain, Value anchor = {})
      : domain_index_(index_variables(domain)), anchor_(anchor) {
    nest_.axes = transformed(domain, [](Dim extent) { return loop::Axis{extent}; });
  }

  /// Stores one element of `result` at `position` in the buffer.
  void store(Value result, const Dims& index, int buffer, Dim position, bool is_cropped = false) {
    Element element{index};
    for (int axis = 0; is_cropped && axis < result.rank(); ++axis)
      element.keep_within(index[axis], result.size(axis));
    int stored = pull(result, element);
    if (rounds_to(stored, result.element()))
      stored = nest_.code[stored].operands[0];  // the store rounds too
    emit({Kind::store, result.element(), {stored}, buffer, position, element.conditions});
  }

  /// From now on, a division by a constant may round as a multiplication by its reciprocal does.
  void allow_reciprocals() { allows_reciprocals_ = true; }

  /// From now on, this value is loaded from its scratch buffer.
  void take_from_scratch(Value prologue) { prologue_ = prologue; }

  loop::Nest take() {
    remove_dead_code(nest_);
    return std::move(nest_);
  }

 private:
  int emit(Instruction instruction) {
    const auto [known, is_new] = emitted_.emplace(to_key(instruction), length(nest_.code));
    if (is_new) nest_.code.push_back(std::move(instruction));
    return known->second;
  }

  DataType register_type(int instruction) const {
    return compute_type(nest_.code[instruction].type);
  }

  bool rounds_to(int number, DataType type) const {
    const Instruction& cast = nest_.code[number];
    return cast.kind == Kind::cast && cast.type == type && is_short_float(type) &&
           register_type(cast.operands[0]) == DataType::float32;
  }

  int map(Function function, const std::vector<int>& operands) {
    if (function == Function::copy) return operands[0];
    if (function == Function::divide && allows_reciprocals_) {
      if (const auto factor = reciprocal(operands[1]))
        return map(Function::multiply, {operands[0], *factor});
    }
    const DataType type =
        row(function).gives_bool ? DataType::boolean : register_type(operands.back());
    return emit({.kind = Kind::map, .type = type, .operands = operands, .function = function});
  }

  int cast(int operand, DataType type) {
    const bool changes_nothing = type == register_type(operand) ||
                                 (is_short_float(type) && nest_.code[operand].type == type);
    return changes_nothing ? operand : emit({Kind::cast, type, {operand}});
  }

  int constant(const Tensor& scalar) { return emit(loop::constant_instruction(scalar)); }

  /// Of a float32 constant, unless that would lose precision.
  std::optional<int> reciprocal(int number) {
    const Instruction& divisor = nest_.code[number];
    if (divisor.kind != Kind::constant || divisor.type != DataType::float32) return std::nullopt;
    const float inverse = 1 / static_cast<float>(divisor.real);
    if (!std::isnormal(inverse)) return std::nullopt;
    return constant(scalar_tensor(DataType::float32, inverse));
  }

  /// The lookups whose variables the expressions mention.
  std::vector<int> lookups_in(const Dims& expressions) const {
    std::vector<int> found;
    for (const auto& [variable, instruction] : lookups_) {
      const Dim sought = variable;
      if (std::ranges::any_of(expressions,
                              [&](Dim expression) { return depends_on(expression, sought); }))
        found.push_back(instruction);
    }
    return found;
  }

  int size(Dim value) {
    return emit({.kind = Kind::size,
                 .type = DataType::int64,
                 .operands = lookups_in({value}),
                 .position = value});
  }

  /// `inside` where the conditions that `inner` has beyond those of `outer` hold, else `outside`.
  int choose(const Element& outer, const Element& inner, int inside, int outside) {
    const Dims added =
        sublist(inner.conditions, length(outer.conditions), length(inner.conditions));
    const Instruction& other = nest_.code[outside];
    const bool load_gives_it = nest_.code[inside].kind == Kind::load &&
                               nest_.code[inside].conditions == inner.conditions &&
                               other.kind == Kind::constant && other.real == 0 &&
                               !std::signbit(other.real);
    if (added.empty() || load_gives_it) return inside;
    const int test = emit({.kind = Kind::test,
                           .type = DataType::boolean,
                           .operands = lookups_in(added),
                           .conditions = added});
    return map(Function::select, {test, inside, outside});
  }

  int pull(Value value, const Element& element) {
    auto& known = pulled_[value];
    const std::string key = to_key(element.index) + to_key(element.conditions);
    if (const auto found = known.find(key); found != known.end()) return found->second;
    const int result =
        value == prologue_ ? load(value, buffer_of(value), element)
        : is_view(value)   ? pull(value.operand(), element.at(operand_index(value, element.index)))
        : value == anchor_
            ? emit({Kind::anchor, value.element()})
            : std::visit(
                  [&](const auto& operation) { return this->lower(operation, value, element); },
                  value.node().op);
    return pulled_[value][key] = result;
  }

  int pull_repeated(Value operand, const Element& element) {
    return pull(operand, element.at(ir::repeated_index(element.index, operand.shape())));
  }

  int load(Value value, int buffer, const Element& element) {
    if (value.type().count() == 0) return constant(scalar_tensor(value.element(), 0));
    const Dim offset = value.type().offset(element.index);
    return emit({Kind::load, value.element(),
                 lookups_in(concatenated(element.conditions, {offset})), buffer, offset,
                 element.conditions});
  }

  int lower(const op::Input& /*input*/, Value value, const Element& element) {
    return load(value, buffer_of(value), element);
  }

  int lower(const op::Constant& scalar, Value /*value*/, const Element& /*element*/) {
    return constant(scalar.tensor);
  }
  int lower(const op::Iota& /*iota*/, Value /*value*/, const Element& element) {
    return size(element.index[0]);
  }

  int lower(const op::Sizes& sizes, Value value, const Element& element) {
    const int position = size(flatten(element.index, value.shape()));
    int result = size(sizes.values.empty() ? 0 : sizes.values[0]);
    for (int i = 1; i < length(sizes.values); ++i) {
      result = map(Function::select,
                   {map(Function::equal, {position, size(i)}), size(sizes.values[i]), result});
    }
    return cast(result, value.element());
  }

  int lower(const op::Map& mapped, Value value, const Element& element) {
    return map(mapped.function, transformed(value.node().operands,
                                            [&](Value x) { return pull_repeated(x, element); }));
  }

  int lower(const op::Cast& /*cast*/, Value value, const Element& element) {
    return cast(pull(value.operand(), element), value.element());
  }

  int lower(const op::Saturate& /*saturate*/, Value value, const Element& element) {
    return emit({Kind::saturate, value.element(), {pull(value.operand(), element)}});
  }

  /// The others are decomposed when their fusion is made.
  int lower(const op::Composite& composite, Value value, const Element& element) {
    const auto* unpack = composite.as<op::Unpack>();
    if (unpack == nullptr)
      fail(ErrorCode::internal, "internal error: {} has no loop form", composite.name());
    return lower(*unpack, value, element);
  }

  int lower(const op::Unpack& unpack, Value value, const Element& element) {
    const auto number = [&](DataType type, int x) { return constant(scalar_tensor(type, x)); };
    const auto part = [&](int operand, int64_t each) {
      return pull(value.operand(operand), element.at({element.index[0], element.index[1] / each}));
    };
    const auto real = [&](int x) { return cast(x, DataType::float32); };
    int quantized = part(0, 8 / unpack.bits);
    if (unpack.bits == 4) {
      Element odd = element;
      odd.conditions.push_back(element.index[1] % 2 - 1);
      quantized =
          choose(element, odd, map(Function::divide, {quantized, number(DataType::uint8, 16)}),
                 map(Function::bit_and, {quantized, number(DataType::uint8, 15)}));
    }
    const int zero =
        value.node().operands.size() == 3
            ? real(part(2, unpack.block))
            : number(DataType::float32, unpack.default_zero_point(value.operand().element()));
    const int steps = map(Function::subtract, {real(quantized), zero});
    return cast(map(Function::multiply, {steps, real(part(1, unpack.block))}), value.element());
  }

  int lower(const op::Bitcast& /*cast*/, Value value, const Element& element) {
    return emit({.kind = Kind::bitcast,
                 .type = value.element(),
                 .operands = {pull(value.operand(), element)},
                 .integer = static_cast<int64_t>(value.operand().element())});
  }

  int lower(const op::KeepFp32& /*keep*/, Value value, const Element& element) {
    return pull(value.operand(), element);
  }

  int lower(const op::CheckOverflow& check, Value value, const Element& element) {
    const int x = pull(value.operand(), element);
    const int zero = constant(scalar_tensor(DataType::float32, 0));
    emit({.kind = Kind::check,
          .operands = {choose({}, element, x, zero)},
          .integer = check.allows_infinity ? 1 : 0});
    return x;
  }

  int lower(const op::Pad& pad, Value value, const Element& element) {
    Element inner = element;
    for (int axis = 0; axis < value.rank(); ++axis) {
      inner.index[axis] = element.index[axis] - pad.before[axis];
      if (pad.before[axis] != 0 || pad.after[axis] != 0)
        inner.keep_within(inner.index[axis], value.operand().size(axis));
    }
    return choose(element, inner, pull(value.operand(0), inner),
                  pull(value.operand(1), element.at({})));
  }

  int lower(const op::Concat& concat, Value value, const Element& element) {
    std::optional<int> result;
    Dim start = 0;
    for (const Value part : value.node().operands) {
      Element inner = element;
      inner.index[concat.axis] = element.index[concat.axis] - start;
      inner.keep_within(inner.index[concat.axis], part.size(concat.axis));
      start = start + part.size(concat.axis);
      const int from_part = pull(part, inner);
      result = result ? choose(element, inner, from_part, *result) : from_part;
    }
    return *result;
  }

  /// One element of `indices`, as a position along an axis of that extent. It is checked, unless it
  /// is known to be in range.
  Dim position_from(Value indices, const Element& element, Dim extent) {
    const auto known = ir::as_index_expression(indices);
    if (known && always_nonnegative(*known) && always_at_most(*known + 1, extent)) {
      Bindings here;
      for (int axis = 0; const Dim& variable : index_variables(indices.shape())) {
        if (variable != 0) here.emplace_back(variable, element.index[axis]);
        ++axis;
      }
      return substitute(*known, here);
    }
    const int chosen = cast(pull_repeated(indices, element), DataType::int64);
    const Dim variable =
        make_atom(Atom::Kind::index, loop::kFirstLookupVariable + length(lookups_), extent);
    const std::vector<int> operands = concatenated({chosen}, lookups_in(element.conditions));
    lookups_.emplace_back(variable, emit({Kind::lookup, DataType::int64, operands, -1, variable,
                                          element.conditions}));
    return variable;
  }

  int lower(const op::Gather& gather, Value value, const Element& element) {
    const Value data = value.operand();
    const int count = length(value.node().operands) - 1;
    const int end = gather.axis + value.rank() - data.rank() + count;
    const Element among_indices = element.at(sublist(element.index, gather.axis, end));
    Element inner = element.at(sublist(element.index, 0, gather.axis));
    for (int i = 0; i < count; ++i) {
      const Dim extent = data.size(gather.axis + i);
      inner.index.push_back(position_from(value.operand(i + 1), among_indices, extent));
      if (extent.min() <= 0)
        find_or_add(inner.conditions, extent - 1);  // no index is safe in an empty axis
    }
    inner.index = concatenated(inner.index, sublist(element.index, end, value.rank()));
    return pull(data, inner);
  }

  int reduce(Reduction reduction, int operand, Dim count) {
    const DataType type = register_type(operand);
    const bool mean = reduction == Reduction::mean;
    const int total = emit({.kind = Kind::reduce,
                            .type = type,
                            .operands = {operand},
                            .reduction = mean ? Reduction::sum : reduction});
    return mean ? map(Function::divide, {total, cast(size(count), type)}) : total;
  }

  int lower(const op::Reduce& reduction, Value value, const Element& /*element*/) {
    for (const int axis : reduction.axes) nest_.axes[axis].reduced = true;
    const Dim count = product(permuted(value.operand().shape(), reduction.axes));
    return reduce(reduction.reduction, pull(value.operand(), {domain_index_}), count);
  }

  /// The variables of the axes that the anchor reduces over, which are added on first use.
  Dims reduction_axes(const Dims& extents) {
    nest_.axes.resize(domain_index_.size());
    for (const Dim& extent : extents) nest_.axes.push_back({extent, true});
    return index_variables(extents, length(domain_index_));
  }

  Element under_window(Value input, const ir::Window& window, Dim channel, const Dims& taps) const {
    Element source{{domain_index_[0], channel}};
    for (int axis = 0; axis < window.rank(); ++axis) {
      source.index.push_back(window.source(axis, domain_index_[axis + 2], taps[axis]));
      if (window.pad_before[axis] != 0 || window.pad_after[axis] != 0)
        source.keep_within(source.index.back(), input.size(axis + 2));
    }
    return source;
  }

  int lower(const op::WindowReduce& pool, Value value, const Element& /*element*/) {
    const Element source = under_window(value.operand(), pool.window, domain_index_[1],
                                        reduction_axes(pool.window.size));
    const int padding = constant(identity(pool.reduction, value.element()));
    return reduce(pool.reduction, choose({}, source, pull(value.operand(), source), padding),
                  product(pool.window.size));
  }

  int sum_products(Value contraction, int left, int right) {
    // Floats are faster, and hold so many products of bytes exactly.
    constexpr int64_t kMostExactTerms = 256;
    const bool fits_float = is_byte_integer(contraction.operand().element()) &&
                            nest_.count(true).max() <= kMostExactTerms;
    const DataType type = fits_float ? DataType::float32 : contraction.element();
    const int products = map(Function::multiply, {cast(left, type), cast(right, type)});
    return cast(reduce(Reduction::sum, products, 0), contraction.element());
  }

  int lower(const op::Conv& conv, Value value, const Element& /*element*/) {
    const Value weights = value.operand(1);
    const Dims reduced = reduction_axes(sublist(weights.shape(), 1, weights.rank()));
    const Dim filter = domain_index_[1];
    const Dim channel = filter / (weights.size(0) / conv.groups) * weights.size(1) + reduced[0];
    const Element source =
        under_window(value.operand(), conv.window, channel, sublist(reduced, 1, length(reduced)));
    const int input = choose({}, source, pull(value.operand(), source),
                             constant(scalar_tensor(value.operand().element(), 0)));
    return sum_products(value, input, pull(weights, {concatenated({filter}, reduced)}));
  }

  int lower(const op::Dot& /*dot*/, Value value, const Element& /*element*/) {
    const Dim k = reduction_axes({value.operand().size(-1)})[0];
    Dims left = domain_index_;
    left.back() = k;
    const Dims right = concatenated(sublist(domain_index_, 0, value.operand(1).rank() - 2),
                                    {k, domain_index_.back()});
    const int first = pull(value.operand(0), {left});
    return sum_products(value, first, pull(value.operand(1), {right}));
  }

  template <class Other>
  int lower(const Other& /*other*/, Value /*value*/, const Element& /*element*/) {
    fail(ErrorCode::internal, "internal error: {} has no loop form", Other::kName);
  }

  Dims domain_index_;
  Value anchor_, prologue_;
  bool allows_reciprocals_ = false;
  loop::Nest nest_;
  std::unordered_map<std::string, int> emitted_;
  std::unordered_map<Value, std::unordered_map<std::string, int>> pulled_;
  std::vector<std::pair<Dim, int>> lookups_;
};

loop::Nest lower_results(const op::Fusion& fusion, Value anchor) {
  const ir::Graph& region = *fusion.region;
  Lowering lowering(fusion.domain, anchor);
  lowering.take_from_scratch(find_prologue(find_contraction(fusion)));
  for (int i = 0; i < length(region.outputs()); ++i) {
    const op::Destination& destination = fusion.destinations[i];
    Dims target = fusion.indices[i];
    for (int axis = 0; axis < length(target); ++axis)
      target[axis] = target[axis] + destination.starts[axis];
    lowering.store(region.outputs()[i].value, fusion.indices[i], length(region.inputs()) + i,
                   destination.type.offset(target), destination.is_cropped);
  }
  return lowering.take();
}

}  // namespace

Value find_anchor(const op::Fusion& fusion) {
  for (const auto& node : fusion.region->nodes()) {
    if (is_contraction(node->result()) || is_opaque(node->result())) return node->result();
  }
  return {};
}

Value find_contraction(const op::Fusion& fusion) {
  const Value anchor = find_anchor(fusion);
  return is_contraction(anchor) ? anchor : Value();
}

Value find_pool(const op::Fusion& fusion) {
  for (const auto& node : fusion.region->nodes()) {
    if (ir::is_any<op::WindowReduce>(node->result())) return node->result();
  }
  return {};
}

bool has_reduction(const op::Fusion& fusion) {
  return std::ranges::any_of(fusion.region->nodes(), [](const auto& node) {
    return ir::is_any<op::Reduce, op::WindowReduce>(node->result());
  });
}

Value find_prologue(Value contraction) {
  if (!ir::is_any<op::Dot>(contraction)) return {};
  const Value left = view_base(contraction.operand(0));
  return ir::is_any<op::Input>(left) ? Value() : left;
}

int operand_scratch_buffers(Value contraction) {
  return (find_prologue(contraction) ? 1 : 0) + (find_packed_weights(contraction) ? 1 : 0);
}

int buffer_of(Value operand) {
  const ir::Values& inputs = operand.graph().inputs();
  const Value base = view_base(operand);
  if (const auto found = std::ranges::find(inputs, base); found != inputs.end())
    return static_cast<int>(found - inputs.begin());
  const int first_scratch = length(inputs) + length(operand.graph().outputs());
  for (const auto& node : operand.graph().nodes()) {
    const Value prologue = find_prologue(node->result());
    if (prologue == base) return first_scratch;
    if (prologue && find_packed_weights(node->result()) == base) return first_scratch + 1;
  }
  invariant(ir::is_any<op::Unpack>(base),
            "an anchor's operand is an input, or has a scratch buffer");
  return first_scratch;
}

loop::Nest lower(const op::Fusion& fusion) {
  loop::Nest nest = lower_results(fusion, {});
  arrange_axes(nest);
  return nest;
}

loop::Nest lower_epilogue(const op::Fusion& fusion) {
  return lower_results(fusion, find_contraction(fusion));
}

loop::Nest lower_after_pool(const op::Fusion& fusion) {
  return lower_results(fusion, find_pool(fusion));
}

loop::Nest lower_element(Value operand, const Dims& index) {
  Lowering lowering(Dims{});
  lowering.allow_reciprocals();
  lowering.store(operand, ir::repeated_index(index, operand.shape()), -1, 0);
  return lowering.take();
}

loop::Nest lower_unpacking(Value weights) { return lower_copy(weights, buffer_of(weights)); }

loop::Nest lower_rows(Value dot, int buffer, Dim pitch) {
  const Value prologue = find_prologue(dot);
  const Value rows = prologue ? prologue : dot.operand(0);
  const Dims index = index_variables(rows.shape());
  const int last = rows.rank() - 1;
  Lowering lowering(rows.shape());
  lowering.store(
      rows, index, buffer,
      flatten(sublist(index, 0, last), sublist(rows.shape(), 0, last)) * pitch + index[last]);
  loop::Nest nest = lowering.take();
  nest.axes[last].reduced = true;
  return nest;
}

loop::Nest lower_copy(Value operand, int buffer) {
  Dims domain = operand.shape();
  Dims index = index_variables(domain);
  const Dim position = memory_offset(operand, index);
  for (int axis = 0; axis < length(domain); ++axis) {
    if (index[axis] == 0 || depends_on(position, index[axis])) continue;
    domain[axis] = 1;  // what is broadcast is copied once
    index[axis] = 0;
  }
  Lowering lowering(domain);
  lowering.store(operand, index, buffer, position);
  loop::Nest nest = lowering.take();
  arrange_axes(nest);
  return nest;
}

}  // namespace taut::codegen
