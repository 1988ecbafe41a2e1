// Sequences and optionals. Where a length or a position follows from data, a sequence is packed.
#include <utility>

#include "onnx/import/import.h"
#include "onnx/operators/common/ragged.h"

namespace taut::onnx {
namespace {

const Item& sequence_input(Import& op, int position = 0) {
  expect_valid(op.item(position).is_sequence, "input {} must be a sequence", position);
  return op.item(position);
}

Dim length_of(const Item& sequence) {
  return sequence.is_list() ? length(sequence.list) : sequence.shapes.size(0);
}

/// For a list and a constant position. An insertion has one place more.
std::optional<int> known_position(const Item& sequence, Value position, int extra_places = 0) {
  const auto given = scalar_of(position);
  if (!sequence.is_list() || !given) return std::nullopt;
  const int count = length(sequence.list);
  expect_valid(*given >= -count && *given < count + extra_places,
               "position {} is outside a sequence of {}", *given, count);
  return static_cast<int>(*given < 0 ? *given + count : *given);
}

/// Of a packed sequence's elements, if they are known to have the same.
std::optional<Dims> common_shape(const Item& packed) {
  const auto& sizes = packed.common_sizes;
  if (length(sizes) != element_rank(packed) || contains(sizes, std::nullopt)) return std::nullopt;
  return transformed(sizes, [](const std::optional<Dim>& size) { return *size; });
}

/// A place in a packed sequence.
struct Place {
  Value position, first_element;

  Place(const Item& packed, Value given, int extra_places = 0) {
    ir::Graph& graph = given.graph();
    given = cast(reshape(given, {}), DataType::int64);
    const Dim count = length_of(packed);
    position = checked_index(select(less(given, 0), given + number(graph, count), given),
                             count + extra_places);
    if (const auto shape = common_shape(packed)) {
      first_element = position * number(graph, product(*shape));
      return;
    }
    const Value sizes = reduce(Reduction::product, packed.shapes, {1});
    first_element =
        reshape(sum(select(less(iota(graph, count, 0, 2), position), sizes, 0), {0}), {});
  }
};

/// It is read when the plan runs, but for the sizes that all elements are known to have.
Dims shape_at(const Item& packed, Value position) {
  const Value row = gather(packed.shapes, 0, {position});
  if (packed.common_sizes.empty()) return read_sizes(row);
  return read_sizes(concat(transformed(axis_range(0, length(packed.common_sizes)),
                                       [&](int axis) {
                                         const std::optional<Dim>& size = packed.common_sizes[axis];
                                         return size ? size_list(row.graph(), {*size})
                                                     : slice(row, 0, axis, 1);
                                       }),
                           0));
}

Value element_at(ir::Graph& graph, const Item& sequence, Value position) {
  if (const auto known = known_position(sequence, position)) return sequence.list[*known];
  const Item packed = pack(graph, sequence);
  const Place place(packed, position);
  const Dims shape = shape_at(packed, place.position);
  return reshape(gather(packed.value, 0, {iota(graph, product(shape)) + place.first_element}),
                 shape);
}

Item appended(const Item& sequence, Value x) {
  if (sequence.is_list())
    return Item::sequence(sequence.element(), concatenated(sequence.list, {x}));
  if (sequence.shapes.size(1) != x.rank())
    fail(ErrorCode::unsupported, "a sequence of run-time length cannot hold both {} and {} axes",
         sequence.shapes.size(1), x.rank());
  Item longer =
      Item::packed(concat({sequence.value, flattened(x)}, 0),
                   concat({sequence.shapes, sizes(x.graph(), x.shape(), {1, x.rank()})}, 0));
  longer.common_sizes = sequence.common_sizes;
  for (int axis = 0; axis < length(longer.common_sizes); ++axis) {
    if (longer.common_sizes[axis] != x.size(axis)) longer.common_sizes[axis].reset();
  }
  return longer;
}

/// Moves the last `count` rows to `start`.
Value move_last(Value rows, Dim count, Value start) {
  ir::Graph& graph = rows.graph();
  const Value i = iota(graph, rows.size(0));
  const Value moved = number(graph, count);
  return gather(rows, 0,
                {select(less(i, start), i,
                        select(less(i, start + moved),
                               i - start + number(graph, rows.size(0) - count), i - moved))});
}

Value remove_rows(Value rows, Dim count, Value start) {
  const Value i = iota(rows.graph(), max(rows.size(0) - count, 0));
  return gather(rows, 0, {select(less(i, start), i, i + number(rows.graph(), count))});
}

Item insert(Import& op) {
  Item sequence = sequence_input(op);
  const Value x = op.input(1);
  if (!op.has_input(2)) return appended(sequence, x);
  if (const auto known = known_position(sequence, op.input(2), 1)) {
    sequence.list.insert(sequence.list.begin() + *known, x);
    return Item::sequence(sequence.element(), sequence.list);
  }
  sequence = pack(op.graph(), sequence, x.rank());
  const Place place(sequence, op.input(2), 1);
  Item longer = appended(sequence, x);
  longer.value = move_last(longer.value, x.type().count(), place.first_element);
  longer.shapes = move_last(longer.shapes, 1, place.position);
  return longer;
}

Item erase(Import& op) {
  Item sequence = sequence_input(op);
  const Value position = op.has_input(1) ? op.input(1) : number(op.graph(), -1);
  if (const auto known = known_position(sequence, position)) {
    sequence.list.erase(sequence.list.begin() + *known);
    return sequence;
  }
  sequence = pack(op.graph(), sequence);
  const Place place(sequence, position);
  const Dim count = product(shape_at(sequence, place.position));
  sequence.value = remove_rows(sequence.value, count, place.first_element);
  sequence.shapes = remove_rows(sequence.shapes, 1, place.position);
  return sequence;
}

/// The sequences that `make` gives one element of on each trip.
Items collect(ir::Graph& graph, Dim count, const std::function<Values(ir::Body&, Value)>& make) {
  ir::Body trial(graph);
  const Items empty = transformed(make(trial, number(trial.graph(), 0)),
                                  [](Value x) { return Item::sequence(x.element()); });
  return add_item_loop(graph, count, empty, [&](ir::Body& body, Value number, const Items& so_far) {
    const Values made = make(body, number);
    return ItemTrip{transformed(axis_range(0, length(made)),
                                [&](int i) { return appended(so_far[i], made[i]); })};
  });
}

Items sequence_map(Import& op) {
  const Items given = op.items();
  const auto apply = [&](ir::Body* body, Value position) {
    const Items arguments = transformed(given, [&](const Item& outer) {
      const Item item = body != nullptr ? capture(*body, outer) : outer;
      return item.is_sequence ? Item(element_at(position.graph(), item, position)) : item;
    });
    return transformed(op.run("body", body, arguments), [](const Item& result) {
      expect_valid(!result.is_sequence, "its body must give tensors");
      return result.value;
    });
  };
  const Item& first = sequence_input(op);
  if (first.list.empty())
    return collect(op.graph(), length_of(first),
                   [&](ir::Body& body, Value i) { return apply(&body, i); });
  Items results;
  for (int i = 0; i < length(first.list); ++i) {
    const Values made = apply(nullptr, number(op.graph(), i));
    if (i == 0) results = transformed(made, [](Value x) { return Item::sequence(x.element()); });
    for (int j = 0; j < length(made); ++j) results[j] = appended(results[j], made[j]);
  }
  return results;
}

/// `count` parts of one shape, along an axis that they fill.
Item split_evenly(Value x, int axis, Dim count, Dim size, bool squeezes) {
  Dims shape = x.shape();
  shape[axis] = size;
  Dims parted = shape;
  parted.insert(parted.begin() + axis, count);
  if (squeezes) shape.erase(shape.begin() + axis);
  Item parts = Item::packed(flattened(move_axis(reshape(x, parted), axis, 0)),
                            broadcast_to(size_list(x.graph(), shape), {count, length(shape)}));
  parts.common_sizes.assign(shape.begin(), shape.end());
  return parts;
}

Item split_to_sequence(Import& op) {
  constexpr int64_t kLongestList = 256;
  const Value x = op.input(0);
  const int axis = op.axis("axis", 0);
  const bool squeezes = !op.flag("keepdims", true) && !op.has_input(1);
  const bool is_listed = op.has_input(1) && op.input(1).rank() > 0;
  // PyTorch's repeat_interleave lists a 1 for each element.
  const double repeated = is_listed ? scalar_of(op.input(1)).value_or(0) : 0;
  const bool repeats = repeated > 0 && repeated < 0x1p53;
  const Dim listed_step = repeats ? static_cast<int64_t>(repeated) : 1;
  const Dim step = op.has_input(1) && !is_listed ? op.size(1) : listed_step;
  expect_valid(step.max() > 0, "it cannot split into parts of size {}", step);
  const Dim count = is_listed ? op.input(1, 1).size(0) : ceil_div(x.size(axis), step);
  const auto shaped = [&](Value part) { return squeezes ? without_axis(part, axis) : part; };
  if (count.is_constant() && count.max() <= kLongestList) {
    Dims parts = is_listed && !repeats ? op.sizes(1) : Dims(count.offset(), step);
    if (!is_listed && !parts.empty()) parts.back() = x.size(axis) - step * (count - 1);
    op.graph().require(std::accumulate(parts.begin(), parts.end(), Dim(0)) - x.size(axis),
                       format("split {} does not add up to size {}", parts, x.size(axis)));
    Dim start = 0;
    return Item::sequence(x.element(), transformed(parts, [&](Dim part) {
                            return shaped(slice(x, axis, std::exchange(start, start + part), part));
                          }));
  }
  if (repeats || (!is_listed && count * step == x.size(axis))) {
    op.graph().require(
        count * step - x.size(axis),
        format("{} parts of {} do not add up to size {}", count, step, x.size(axis)));
    return split_evenly(x, axis, count, step, squeezes);
  }
  ir::Graph& graph = op.graph();
  if (!is_listed) {
    const Value left = number(graph, x.size(axis)) - iota(graph, count) * number(graph, step);
    return split_ragged(x, axis, minimum(left, number(graph, step)));
  }
  const Value widths = cast(op.input(1), DataType::int64);
  const Value fits = reduce(Reduction::min, less(-1, widths), {0}) &
                     equal(sum(widths, {0}), number(graph, x.size(axis)));
  graph.require(read_size(fits, {0, 1, 1}) - 1,
                format("split has a negative size, or does not add up to size {}", x.size(axis)));
  return split_ragged(x, axis, widths);
}

Value concat_from_sequence(Import& op) {
  const Item& sequence = sequence_input(op);
  const bool stacks = op.flag("new_axis");
  expect_valid(length_of(sequence) != 0, "the sequence is empty");
  const Value first = element_at(op.graph(), sequence, number(op.graph(), 0));
  const int axis = normalize_axis(op.attribute<int64_t>("axis"), first.rank() + (stacks ? 1 : 0));
  if (sequence.is_list())
    return concat(
        transformed(sequence.list, [&](Value x) { return stacks ? with_axis(x, axis) : x; }), axis);
  Dims shape = first.shape();
  if (stacks || common_shape(sequence)) {
    const Value stack =
        move_axis(reshape(sequence.value, concatenated({length_of(sequence)}, shape)), 0, axis);
    if (stacks) return stack;
    shape[axis] = shape[axis] * length_of(sequence);
    return reshape(stack, shape);
  }
  ir::Graph& graph = op.graph();
  const Value widths = pick(sequence.shapes, 1, axis);
  const Value fits =
      equal(sequence.shapes, size_list(graph, shape)) | equal(iota(graph, first.rank()), axis);
  const Value misfits = sum(flattened(cast(logical_not(fits), DataType::int64)), {0});
  const Dims found = read_sizes(concat({sum(widths, {0}), misfits}, 0));
  graph.require(found[1], format("the sequence's tensors differ in shape outside axis {}", axis));
  shape[axis] = found[0];
  return join_ragged(sequence.value, shape, axis, widths);
}

Item optional(Import& op) {
  Item item = op.has_input(0) ? op.item(0) : Item();
  if (!item) {
    const Input& type = op.subgraph("type").inputs.at(0);
    item = type.is_sequence ? Item::sequence(type.type)
                            : filled(op.graph(), type.type, 0, Dims(type.shape.size(), 0));
  }
  item.present = filled(op.graph(), DataType::boolean, op.has_input(0) ? 1 : 0);
  return item;
}

Value has_element(Import& op) {
  if (op.has_input(0) && op.item(0).present) return op.item(0).present;
  return filled(op.graph(), DataType::boolean, op.has_input(0) ? 1 : 0);
}

Item get_element(Import& op) {
  Item item = op.item(0);
  if (item.present && !scalar_of(item.present))
    op.graph().require(read_size(item.present, {0, 1, 1}) - 1, "the optional is empty");
  item.present = {};
  return item;
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional", optional},
      {"OptionalGetElement", get_element},
      {"OptionalHasElement", has_element},
      {"SequenceAt",
       [](Import& op) { return element_at(op.graph(), sequence_input(op), op.input(1)); }},
      {"SequenceConstruct",
       [](Import& op) { return Item::sequence(op.input(0).element(), op.inputs()); }},
      {"SequenceEmpty",
       [](Import& op) { return Item::sequence(element_type(op.integer("dtype", 1))); }},
      {"SequenceErase", erase},
      {"SequenceInsert", insert},
      {"SequenceLength",
       [](Import& op) { return number(op.graph(), length_of(sequence_input(op))); }},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace taut::onnx
