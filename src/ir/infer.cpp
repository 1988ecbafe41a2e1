// The type rule of each primitive.
#include <array>

#include "base/limits.h"
#include "ir/graph.h"
#include "ir/type_rules.h"

namespace taut::ir {
namespace {

void expect_multipliable(const Type& a, const Type& b) {
  if (!is_byte_integer(a.element) || !is_byte_integer(b.element)) expect_same_element(a, b);
}

Dims window_result(const Window& window, const Type& input, Dim channels) {
  const auto rank = window.size.size();
  expect_valid(input.shape.size() == rank + 2 && window.strides.size() == rank &&
                   window.dilations.size() == rank && window.pad_before.size() == rank &&
                   window.pad_after.size() == rank,
               "a window of size {}, strides {} and dilations {} does not fit input shape {}",
               window.size, window.strides, window.dilations, input.shape);
  Dims shape{input.shape[0], channels};
  for (int axis = 0; axis < window.rank(); ++axis) {
    expect_valid(
        window.size[axis].max() > 0 && window.strides[axis] > 0 && window.dilations[axis] > 0,
        "window size {}, strides {} and dilations {} must be positive", window.size, window.strides,
        window.dilations);
    shape.push_back(window.result_size(axis, input.shape[axis + 2]));
  }
  return shape;
}

Type infer(const op::Input& input, const Types& operands) {
  expect_count(operands, 0, 0);
  shaped(input.type.element, input.type.shape);
  return input.type;
}

Type infer(const op::Constant& constant, const Types& operands) {
  expect_count(operands, 0, 0);
  return {constant.tensor.type(), to_dims(constant.tensor.shape())};
}

Type infer(const op::Weight& weight, const Types& operands) {
  return infer(op::Constant{weight.tensor}, operands);
}

Type infer(const op::Iota& iota, const Types& operands) {
  expect_count(operands, 0, 0);
  return shaped(DataType::int64, {iota.count});
}

Type infer(const op::Sizes& sizes, const Types& operands) {
  expect_count(operands, 0, 0);
  Type type = shaped(sizes.element, to_dims(sizes.shape));
  expect_valid(!is_float(type.element) && type.count() == length(sizes.values),
               "sizes {} do not fill {}", sizes.values, type);
  return type;
}

Type infer(const op::Map& map, const Types& operands) {
  const FunctionRow& function = row(map.function);
  expect_count(operands, function.arity, function.arity);
  const DataType element = operands.back().element;
  if (map.function == Function::select) {
    expect_valid(operands[0].element == DataType::boolean, "the condition is {}, not bool",
                 operands[0].element);
    expect_same_element(operands[1], operands[2]);
  } else {
    expect_same_element(operands.front(), operands.back());
    expect_valid(is_float(element) ? function.real != nullptr : function.integer != nullptr,
                 "{} is not defined for {}", function.name, element);
  }
  return {function.gives_bool ? DataType::boolean : element, common_shape(operands)};
}

Type infer(const op::Cast& cast, const Types& operands) {
  return {cast.element, only(operands).shape};
}

Type infer(const op::Saturate& saturate, const Types& operands) {
  expect_valid(only(operands).element == DataType::float32 && is_byte_integer(saturate.element),
               "cannot saturate {} to {}", operands[0].element, saturate.element);
  return {saturate.element, operands[0].shape};
}

Type infer(const op::Bitcast& cast, const Types& operands) {
  expect_valid(element_bits(cast.element) == element_bits(only(operands).element),
               "{} and {} differ in width", operands[0].element, cast.element);
  return {cast.element, operands[0].shape};
}

Type infer(const op::KeepFp32& /*keep*/, const Types& operands) {
  return {only(operands).element, operands[0].shape};
}

Type infer(const op::CheckOverflow& /*check*/, const Types& operands) {
  expect_valid(only(operands).element == DataType::float32, "it takes float32, not {}",
               operands[0].element);
  return {DataType::float32, operands[0].shape};
}

Type infer(const op::Reshape& reshape, const Types& operands) {
  const Type& input = only(operands);
  Type result = shaped(input.element, reshape.shape);
  expect_valid(may_be_zero(input.count() - result.count()),
               "cannot reshape {} ({} elements) to {} ({} elements)", input.shape, input.count(),
               result.shape, result.count());
  return result;
}

Type infer(const op::Transpose& transpose, const Types& operands) {
  const Type& input = only(operands);
  expect_valid(std::ranges::is_permutation(transpose.order, axis_range(0, input.rank())),
               "{} is not an order of {} axes", transpose.order, input.rank());
  return {input.element, permuted(input.shape, transpose.order)};
}

Type infer(const op::Broadcast& broadcast, const Types& operands) {
  const Type& input = only(operands);
  bool fits = input.rank() == 0 || input.rank() == length(broadcast.shape);
  for (int axis = 0; fits && axis < input.rank(); ++axis) {
    const Dim size = input.shape[axis];
    fits = may_be_zero(size - 1) || may_be_zero(size - broadcast.shape[axis]);
  }
  expect_valid(fits, "cannot broadcast {} to {}", input.shape, broadcast.shape);
  return shaped(input.element, broadcast.shape);
}

Type infer(const op::Slice& slice, const Types& operands) {
  const Type& input = only(operands);
  bool fits = length(slice.starts) == input.rank() && length(slice.steps) == input.rank() &&
              length(slice.shape) == input.rank();
  for (int axis = 0; fits && axis < input.rank(); ++axis) {
    if (slice.shape[axis].min() <= 0) continue;
    const Dim last = slice.starts[axis] + (slice.shape[axis] - 1) * slice.steps[axis];
    for (const Dim& end : {slice.starts[axis], last}) {
      fits = fits && end.max() >= 0 && (input.shape[axis] - end).max() > 0;
    }
  }
  expect_valid(fits, "a slice of {} from {} in steps of {} does not fit in {}", slice.shape,
               slice.starts, slice.steps, input.shape);
  return shaped(input.element, slice.shape);
}

Type infer(const op::Pad& pad, const Types& operands) {
  expect_count(operands, 2, 2);
  expect_same_element(operands[0], operands[1]);
  expect_valid(operands[1].rank() == 0, "the fill has shape {}, not a scalar's", operands[1].shape);
  Dims shape = operands[0].shape;
  expect_valid(pad.before.size() == shape.size() && pad.after.size() == shape.size(),
               "pads {} and {} do not fit shape {}", pad.before, pad.after, shape);
  for (int axis = 0; axis < length(shape); ++axis) {
    shape[axis] = pad.before[axis] + shape[axis] + pad.after[axis];
  }
  return shaped(operands[0].element, shape);
}

Type infer(const op::Concat& concat, const Types& operands) {
  expect_count(operands, 1, 1 << 30);
  expect_axes({concat.axis}, operands[0].rank());
  Dims shape = operands[0].shape;
  Dim total = 0;
  for (const Type& operand : operands) {
    expect_same_element(operands[0], operand);
    if (operand.rank() == length(shape)) shape[concat.axis] = operand.shape[concat.axis];
    expect_valid(operand.shape == shape, "shapes {} and {} differ outside axis {}",
                 operands[0].shape, operand.shape, concat.axis);
    total = total + operand.shape[concat.axis];
  }
  shape[concat.axis] = total;
  return shaped(operands[0].element, shape);
}

Type infer(const op::Gather& gather, const Types& operands) {
  expect_count(operands, 2, 1 << 30);
  const Type& data = operands[0];
  const Types indices = sublist(operands, 1, length(operands));
  const int end = gather.axis + length(indices);
  expect_axes(axis_range(gather.axis, end), data.rank());
  for (const Type& index : indices) {
    expect_valid(is_integer(index.element), "indices must be integers, but are {}", index.element);
  }
  const Dims front = concatenated(sublist(data.shape, 0, gather.axis), common_shape(indices));
  return shaped(data.element, concatenated(front, sublist(data.shape, end, data.rank())));
}

Type infer(const op::Scatter& scatter, const Types& operands) {
  expect_count(operands, 3, 3);
  const Type& data = operands[0];
  const Type& rows = operands[1];
  expect_same_element(data, operands[2]);
  expect_valid(data.rank() == 2 && rows.rank() == 1 && rows.element == DataType::int64 &&
                   operands[2].shape == Dims{rows.shape[0], data.shape[1]} &&
                   contains(std::array{Function::copy, Function::add, Function::multiply,
                                       Function::min, Function::max},
                            scatter.combine),
               "cannot scatter {} to rows {} of {} by {}", operands[2], rows, data,
               scatter.combine);
  return {data.element, data.shape};
}

Type infer(const op::Prefix& prefix, const Types& operands) {
  expect_valid(only(operands).rank() == 2 &&
                   (prefix.reduction == Reduction::sum || prefix.reduction == Reduction::product),
               "there is no running {} of {}", prefix.reduction, operands[0]);
  return {operands[0].element, operands[0].shape};
}

Type infer(const op::Sort& /*sort*/, const Types& operands) {
  expect_valid(only(operands).rank() == 2, "shape {} is not a matrix's", operands[0].shape);
  return {DataType::int64, operands[0].shape};
}

Type infer(const op::Collective& collective, const Types& operands) {
  const Type& x = only(operands);
  expect_valid(collective.root >= 0 && collective.root < collective.ranks,
               "the root is {}, but there are {} ranks", collective.root, collective.ranks);
  expect_valid(x.rank() == 2 && x.shape[0] == collective.rows_in() &&
                   collective.reduction != Reduction::mean,
               "{} among {} ranks does not take {}", collective.kind, collective.ranks, x);
  return {x.element, {collective.rows_out(), x.shape[1]}};
}

Type infer(const op::Reduce& reduce, const Types& operands) {
  Type result{only(operands).element, operands[0].shape};
  expect_axes(reduce.axes, result.rank());
  for (const int axis : reduce.axes) result.shape[axis] = 1;
  return result;
}

Type infer(const op::WindowReduce& reduce, const Types& operands) {
  const Type& input = only(operands);
  const Window& window = reduce.window;
  const Dims shape = window_result(window, input, input.rank() > 1 ? input.shape[1] : 0);
  const Dims pads = concatenated(window.pad_before, window.pad_after);
  if (std::ranges::any_of(pads, [](Dim pad) { return pad.min() > 0; }) &&
      product(window.size).min() > limits::kPaddedWindow)
    fail(ErrorCode::unsupported, "a padded window has size {}, but Taut takes at most {} elements",
         window.size, limits::kPaddedWindow);
  return shaped(input.element, shape);
}

Type infer(const op::Dot& /*dot*/, const Types& operands) {
  expect_count(operands, 2, 2);
  const Type& left = operands[0];
  const Type& right = operands[1];
  expect_multipliable(left, right);
  const int rank = right.rank();
  const bool batched = rank > 2 && left.rank() == rank &&
                       sublist(left.shape, 0, rank - 2) == sublist(right.shape, 0, rank - 2);
  expect_valid(
      (batched || (rank == 2 && left.rank() >= 2)) && left.shape.back() == right.shape[rank - 2],
      "cannot multiply matrices of shapes {} and {}", left.shape, right.shape);
  Dims shape = left.shape;
  shape.back() = right.shape.back();
  return shaped(accumulator_type(left.element), shape);
}

Type infer(const op::Conv& conv, const Types& operands) {
  expect_count(operands, 2, 2);
  const Type& input = operands[0];
  const Type& weights = operands[1];
  expect_multipliable(input, weights);
  expect_valid(input.rank() >= 3 && weights.rank() == input.rank() &&
                   sublist(weights.shape, 2, weights.rank()) == conv.window.size,
               "weights of shape {} do not fit input shape {} and window size {}", weights.shape,
               input.shape, conv.window.size);
  expect_valid(conv.groups > 0 && always_divisible(weights.shape[0], conv.groups),
               "{} filters cannot be split into {} groups", weights.shape[0], conv.groups);
  expect_valid(weights.shape[1] * conv.groups == input.shape[1],
               "weights have {} input channels, but the input has {}",
               weights.shape[1] * conv.groups, input.shape[1]);
  return shaped(accumulator_type(input.element),
                window_result(conv.window, input, weights.shape[0]));
}

Type infer(const op::ReadSizes& read, const Types& operands) {
  const auto is_symbol = [](Dim size) {
    return size.atom() != nullptr && size.atom()->kind == Atom::Kind::symbol;
  };
  Type type{DataType::int64, {length(read.symbols)}};
  expect_valid(only(operands) == type && std::ranges::all_of(read.symbols, is_symbol),
               "cannot read sizes {} from {}", read.symbols, operands[0]);
  return type;
}

Type infer(const op::Retype& retype, const Types& operands) {
  expect_valid(only(operands).bytes() == retype.type.bytes(), "{} and {} differ in bytes",
               operands[0], retype.type);
  return retype.type;
}

Type infer(const op::RngCounter& /*draw*/, const Types& operands) {
  expect_count(operands, 0, 0);
  return {DataType::int64, {}};
}

/// Sizes may differ, since those of the second may be found from the first.
void expect_alike(const Types& given, const Types& taken) {
  const auto alike = [](const Type& a, const Type& b) {
    return a.element == b.element && a.rank() == b.rank();
  };
  expect_valid(std::ranges::equal(given, taken, alike), "{} are given where {} are taken", given,
               taken);
}

Types input_types(const Graph& region) {
  return transformed(region.inputs(), [](Value v) { return v.type(); });
}
Types output_types(const Graph& region) {
  return transformed(region.outputs(), [](const Output& o) { return o.value.type(); });
}

Types infer(const op::If& branch, const Types& operands) {
  for (const Region& region : {branch.then, branch.otherwise}) {
    expect_alike(operands, input_types(*region));
    expect_alike(output_types(*region), branch.results);
  }
  return branch.results;
}

Types infer(const op::Loop& loop, const Types& operands) {
  expect_alike(operands, input_types(*loop.body));
  Types given = output_types(*loop.body);
  if (loop.stops_early) {
    expect_valid(!given.empty() && given.back() == Type{DataType::boolean},
                 "a loop's condition must be a bool scalar");
    given.pop_back();
  }
  expect_valid(loop.carried >= 0 && loop.carried <= std::min(length(operands), length(given)),
               "a loop cannot carry {} values", loop.carried);
  expect_alike(sublist(given, 0, loop.carried), sublist(operands, 0, loop.carried));
  for (int i = loop.carried; i < length(given); ++i)
    given[i].shape.insert(given[i].shape.begin(), loop.trips);
  expect_alike(given, loop.results);
  return loop.results;
}

Types infer(const op::Fusion& fusion, const Types& operands) {
  const Types inputs = input_types(*fusion.region);
  const Types outputs = output_types(*fusion.region);
  expect_valid(sublist(operands, 0, std::min(length(operands), length(inputs))) == inputs,
               "a fusion takes {}, but was given {}", inputs, operands);
  expect_valid(fusion.destinations.size() == outputs.size(),
               "a fusion with {} outputs has {} destinations", outputs.size(),
               fusion.destinations.size());
  for (int i = 0; const op::Destination& to : fusion.destinations) {
    const Type& output = outputs[i++];
    const bool fits = to.is_in_place()
                          ? to.buffer < length(operands) && operands[to.buffer] == to.type
                          : output.shape == to.type.shape;
    expect_valid(fits && output.element == to.type.element && length(to.starts) == output.rank(),
                 "a fusion cannot store {} in a buffer of {}", output, to.type);
  }
  return transformed(fusion.destinations, [](const op::Destination& to) { return to.type; });
}

Types infer(const op::Custom& custom, const Types& operands) {
  expect_count(operands, 1, 1 << 30);
  expect_valid(!custom.results.empty() && custom.aliases.size() == custom.results.size(),
               "a plugin must have at least one result, and say of each where it lives");
  for (int i = 0; i < length(custom.results); ++i) {
    const Type result = shaped(custom.results[i].element, custom.results[i].shape);
    const int alias = custom.aliases[i];
    if (alias == -1) continue;
    expect_valid(
        alias >= 0 && alias < length(operands) && std::ranges::count(custom.aliases, alias) == 1,
        "output {} cannot live in input {}, which is missing or taken", i, alias);
    expect_valid(
        result.element == operands[alias].element && result.count() == operands[alias].count(),
        "output {} is {}, so it cannot live in input {}, which is {}", i, result, alias,
        operands[alias]);
  }
  return custom.results;
}

Types infer(const op::Composite& composite, const Types& operands) {
  return composite.infer(operands);
}

Type infer(const op::Place& place, const Types& operands) {
  expect_count(operands, 2, 2);
  expect_same_element(operands[0], operands[1]);
  infer(op::Slice{place.starts, Shape(place.starts.size(), 1), operands[1].shape}, {operands[0]});
  return operands[0];
}

Type infer(const op::Allocate& allocate, const Types& operands) {
  return infer(op::Input{"", allocate.type}, operands);
}

}  // namespace

std::vector<Type> infer_types(const Op& operation, const std::vector<Type>& operands) {
  const bool passes_bytes = std::holds_alternative<op::Retype>(operation);
  for (const Type& operand : operands)
    expect_valid(passes_bytes || !is_only_stored(operand.element), "it is not defined for {}",
                 operand.element);
  return std::visit([&](const auto& attributes) { return Types{infer(attributes, operands)}; },
                    operation);
}

}  // namespace taut::ir
