// Branches and loops over padded tensors. A region takes the device sizes that it needs as further
// inputs, and gives those that it finds for its results as further outputs.
#include <array>

#include "ir/algorithms.h"
#include "ir/control.h"
#include "passes/sizes/padded_block.h"

namespace taut::passes {
namespace {

ir::Type size_type() { return {DataType::int64}; }

}  // namespace

Dims PaddedBlock::find_captured_sizes(const ir::Node& node) const {
  Dims mentioned;
  for (Graph* region : ir::regions_of(node.op)) {
    for_each_graph(*region, [&](const Graph& part) {
      mentioned = concatenated(std::move(mentioned), symbols_of(part));
    });
  }
  return table_.device_symbols(table_.resolve(mentioned));
}

Values PaddedBlock::operands_with(const ir::Node& node, const Dims& captured) {
  for (const Graph* region : ir::regions_of(node.op)) {
    for (int i = 0; i < length(node.operands); ++i) {
      if (table_.resolve(region->inputs()[i].shape()) != padded(node.operands[i]).shape)
        fail(ErrorCode::unsupported, "a tensor changes its shape from trip to trip");
    }
  }
  return concatenated(transformed(node.operands, [&](Value x) { return values_.at(x); }),
                      transformed(captured, [&](Dim symbol) { return sizes_.of(symbol); }));
}

void PaddedBlock::receive_sizes(const Dims& captured) {
  for (const Dim& symbol : captured) sizes_.set(symbol, graph_.add(op::Input{"", size_type()}));
}

void PaddedBlock::add_branch(ir::Node& node, const op::If& old) {
  const Dims captured = find_captured_sizes(node);
  const Values operands = operands_with(node, captured);
  op::If made{table_.resolve(old.condition), {}, graph_.make_region(), graph_.make_region()};
  const bool is_on_data = table_.is_on_device(made.condition);
  if (is_on_data)
    made.condition = read_size(logical_not(equal(sizes_.of(made.condition), 0)), {0, 1, 1});

  const int outer_sizes = length(padding_.branch_sizes());
  std::array<PaddedBlock, 2> sides{PaddedBlock(padding_, *old.then, *made.then),
                                   PaddedBlock(padding_, *old.otherwise, *made.otherwise)};
  for (PaddedBlock& side : sides) {
    side.receive_sizes(captured);
    side.add_nodes();
  }
  const Dims inner = sublist(padding_.branch_sizes(), outer_sizes, length(padding_.branch_sizes()));

  Dims found;
  std::array<Values, 2> found_values;
  for (int i = 0; i < length(old.results); ++i) {
    const std::array<Padded, 2> results{sides[0].output(i), sides[1].output(i)};
    for (int axis = 0; axis < old.results[i].rank(); ++axis) {
      const Dim size = table_.resolve(old.results[i].shape[axis]);
      const Dim a = results[0].shape[axis];
      const Dim b = results[1].shape[axis];
      if (size == a && size == b) continue;
      // Where the two turn out equal, the host knows the size even of a branch on data.
      if (!table_.are_on_device({a, b}) && (!is_on_data || may_be_zero(a - b))) {
        padding_.branch_sizes().push_back(size);
        continue;
      }
      const Dim bound = max(table_.bound(a), table_.bound(b));
      if (std::ranges::any_of(inner, [&](Dim symbol) { return depends_on(bound, symbol); }))
        fail(ErrorCode::unsupported, "size {} has no bound outside the branch", size);
      table_.add_device_size(size, bound);
      found.push_back(size);
      for (const int side : {0, 1})
        found_values[side].push_back(sides[side].sizes_.of(results[side].shape[axis]));
    }
    const Dims shape = table_.resolve(old.results[i].shape);
    padding_.count(shape, false);
    made.results.push_back({old.results[i].element, table_.bounds(shape)});
    for (const int side : {0, 1}) {
      Value result = results[side].value;
      for (int axis = 0; axis < length(shape); ++axis) {
        if (!table_.is_on_device(shape[axis])) continue;
        result = padding_.protect(sides[side].graph_, [&] {
          return fit_axis(result, axis, made.results[i].shape[axis]);
        });
      }
      sides[side].graph_.add_output("", result);
    }
  }
  for (const int side : {0, 1}) {
    for (const Value value : found_values[side]) sides[side].graph_.add_output("", value);
    sides[side].graph_.remove_unused_nodes();
  }
  made.results.resize(made.results.size() + found.size(), size_type());

  ir::Node& branch = graph_.append(std::move(made), operands);
  branch.origins = node.origins;
  for (int i = 0; i < length(old.results); ++i) values_[node.result(i)] = branch.result(i);
  for (int i = 0; i < length(found); ++i)
    sizes_.set(found[i], branch.result(length(old.results) + i));
}

// Where the number of trips follows from data, each stack is carried at its bound instead, and a
// trip scatters its row into that. One more carried value counts the trips.
void PaddedBlock::add_loop(ir::Node& node, const op::Loop& old) {
  const Dims captured = find_captured_sizes(node);
  Values operands = operands_with(node, captured);
  const Dim trips = table_.resolve(old.trips);
  op::Loop made{trips, old.carried, old.stops_early, {}, graph_.make_region()};
  if (table_.is_on_device(trips)) {
    made.trips = read_size(clamp(sizes_.of(trips), 0, static_cast<double>(ir::kEndless)),
                           {0, 16, ir::kEndless});
  }
  const int stacks = length(old.results) - old.carried;
  const bool carries_stacks = stacks > 0 && (old.stops_early || made.trips != trips);

  PaddedBlock body(padding_, *old.body, *made.body);
  body.receive_sizes(captured);
  body.add_nodes();
  Values outputs;
  for (int i = 0; i < length(old.results); ++i) {
    const Dims shape = table_.resolve(old.results[i].shape);
    if (body.output(i).shape != sublist(shape, i < old.carried ? 0 : 1, length(shape)))
      fail(ErrorCode::unsupported, "a tensor changes its shape from trip to trip");
    outputs.push_back(body.output(i).value);
  }

  Values stack_starts;
  if (carries_stacks) {
    const Dim count = table_.resolve(old.results.back().shape[0]);
    if (count != trips) table_.add_device_size(count, table_.bound(trips));
    const Value row = made.body->add(op::Input{"", size_type()});
    stack_starts = {number(graph_, 0)};
    Values next{row + 1};
    for (int i = old.carried; i < length(old.results); ++i) {
      padding_.count(table_.resolve(old.results[i].shape), false);
      const Dim width = outputs[i].type().count();
      const ir::Type type{outputs[i].element(), {table_.bound(count), width}};
      stack_starts.push_back(filled(graph_, type.element, 0, type.shape));
      next.push_back(
          made.body->add(op::Scatter{}, {made.body->add(op::Input{"", type}), reshape(row, {1}),
                                         reshape(outputs[i], {1, width})}));
    }
    made.body->move_inputs_to_front(length(next));
    made.carried += length(next);
    operands = concatenated(stack_starts, operands);
    outputs = concatenated(next, sublist(outputs, 0, old.carried));
  }
  for (int i = 0; i < length(outputs); ++i) {
    made.body->add_output("", outputs[i]);
    made.results.push_back(
        {outputs[i].element(),
         concatenated(i < made.carried ? Dims{} : Dims{trips}, outputs[i].shape())});
  }
  if (old.stops_early) made.body->add_output("", body.output(length(old.results)).value);
  made.body->remove_unused_nodes();

  ir::Node& loop = graph_.append(std::move(made), operands);
  loop.origins = node.origins;
  if (carries_stacks && old.stops_early) sizes_.set(old.results.back().shape[0], loop.result(0));
  for (int i = 0; i < length(old.results); ++i) {
    const bool is_carried_stack = carries_stacks && i >= old.carried;
    values_[node.result(i)] =
        reshape(loop.result(is_carried_stack ? 1 + i - old.carried : length(stack_starts) + i),
                table_.bounds(table_.resolve(old.results[i].shape)));
  }
}

}  // namespace taut::passes
