// Lowering pulls: to store an element it asks for the elements that this one needs, and so on back
// to the loads. Views only change the index that is asked for.
#include "codegen/lower.h"

#include <unordered_map>

#include "base/tensor.h"
#include "codegen/nest_writer.h"
#include "ir/index_arithmetic.h"
#include "ir/match.h"
#include "ir/views.h"
#include "shape/indexing.h"

namespace taut::codegen {
namespace {

namespace op = ir::op;
using ir::Function;
using ir::Reduction;
using ir::Value;
using loop::Kind;

class Lowering : public NestWriter {
 public:
  /// It stops at `anchor`, if that is not null.
  explicit Lowering(const Dims& domain, Value anchor = {})
      : NestWriter(domain), domain_index_(index_variables(domain)), anchor_(anchor) {}

  /// Stores one element of `result` at `position` in the buffer.
  void store(Value result, const Dims& index, int buffer, Dim position, bool is_cropped = false) {
    Element element{index};
    for (int axis = 0; is_cropped && axis < result.rank(); ++axis)
      element.keep_within(index[axis], result.size(axis));
    const int stored = before_rounding(pull(result, element), result.element());  // stores round
    emit({Kind::store, result.element(), {stored}, buffer, position, element.conditions});
  }

  /// From now on, this value is loaded from its scratch buffer.
  void take_from_scratch(Value prologue) { prologue_ = prologue; }

 private:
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
    return look_up(cast(pull_repeated(indices, element), DataType::int64), extent, element);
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
    for (const int axis : reduction.axes) nest().axes[axis].reduced = true;
    const Dim count = product(permuted(value.operand().shape(), reduction.axes));
    return reduce(reduction.reduction, pull(value.operand(), {domain_index_}), count);
  }

  /// The variables of the axes that the anchor reduces over, which are added on first use.
  Dims reduction_axes(const Dims& extents) {
    nest().axes.resize(domain_index_.size());
    for (const Dim& extent : extents) nest().axes.push_back({extent, true});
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
                            nest().count(true).max() <= kMostExactTerms;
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
  std::unordered_map<Value, std::unordered_map<std::string, int>> pulled_;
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
