// Copies each group, with the nodes that it recomputes, into the region of a fusion node.
#include "ir/decompose.h"
#include "ir/fusion.h"
#include "ir/views.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/watchables.h"
#include "reference/fold.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

/// The graph being made.
struct FusedGraph {
  const FusionGroups& partition;
  const StorageTypes& storage;
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  /// For each value of the source graph that is in memory by now: the value that holds it.
  std::unordered_map<Value, Value> holders = {};
  /// For each deferred norm: the values that hold its rows' scales and, if needed, their shifts.
  std::unordered_map<Value, Values> statistics = {};

  ir::Type stored_type(Value value) const {
    return {storage.types.at(value), value.shape(), value.type().order};
  }

  /// A constant, or the buffer of a concatenation, is added on its first use.
  Value holder_of(Value value) {
    Value& holder = holders[value];
    if (holder) return holder;
    const ir::Type type = stored_type(value);
    if (!is_constant(value)) return holder = graph->add(op::Allocate{type});
    const ir::Op& contents = value.node().op;
    holder = graph->add(type.element == value.element()
                            ? contents
                            : reference::fold(op::Cast{type.element}, {contents}));
    holder.set_order(type.order);
    return holder;
  }
};

/// Makes the fusion of one group.
class Outliner {
 public:
  Outliner(FusedGraph& fused, int number)
      : fused_(fused), storage_(fused.storage), number_(number) {}

  void run() {
    const FusionGroup& group = fused_.partition.groups[number_];
    fusion_.domain = group.domain;
    if (group.skipped_rows) load(group.skipped_rows, ir::kSkippedRows);
    if (!group.members.empty() && storage_.deferred_norms.contains(group.members[0]))
      return add_statistics(group.members[0]);
    for (const Value member : group.members) {
      if (fused_.partition.wholes.contains(member)) {
        note_origins(member);
      } else {
        add_member(member);
      }
    }
    for (const Part& part : group.parts) add_part(part);
    if (!outputs_.empty()) add_fusion();
  }

 private:
  void add_member(Value member) {
    clone(member);
    if (!storage_.types.contains(member)) return;
    const ir::Type type = fused_.stored_type(member);
    const Value output = clone_as(member, type.element);
    const auto known = std::ranges::find(outputs_, output);
    results_.emplace_back(member, known - outputs_.begin());
    if (known != outputs_.end()) return;
    add_output(output, fused_.partition.members.at(member).index,
               {-1, type, Dims(type.rank(), 0), storage_.half_safe_outputs.contains(member)});
  }

  /// A row of equal elements gets the scale 0, since its products would be all rounding error.
  void add_statistics(Value norm) {
    const op::Normalize& normalize = *norm.as<op::Normalize>();
    note_origins(norm);
    Value x = widen(stored_rows(norm, ir::kDeferredRows));
    if (storage_.checking_norms.contains(norm))
      x = region_->add(op::CheckOverflow{.is_of_operand = true}, {x});
    const Value mean = normalize.centered ? reduce(Reduction::mean, x, normalize.axes) : Value();
    if (mean) x = x - mean;
    const Value variance = reduce(Reduction::mean, x * x, normalize.axes);
    Value scale = map(Function::rsqrt, {variance + normalize.epsilon});
    if (mean) scale = select(equal(variance, 0), scale * 0.0, scale);
    Values results{scale};
    if (mean && storage_.deferred_norms.at(norm)) results.push_back(-(mean * scale));
    for (const Value result : results) {
      add_output(result, ir::repeated_index(index_variables(fusion_.domain), result.shape()),
                 {-1, {DataType::float32, result.shape()}, Dims(result.rank(), 0)});
    }
    fused_.statistics[norm] = add_fusion().all_results();
  }

  /// In the place of a deferred norm, or of a view of one: the same of its operand, as it is
  /// stored.
  Value stored_rows(Value x, std::string_view name = "") {
    if (storage_.types.contains(x)) return input_for(fused_.holder_of(x), name);
    const Value operand = stored_rows(x.operand(), name);
    return is_view(x) ? region_->add(x.node().op, {operand}) : operand;
  }

  Value apply_statistics(Value norm) {
    const Values& statistics = fused_.statistics.at(norm);
    const Value scaled = widen(stored_rows(norm)) * input_for(statistics[0]);
    return statistics.size() == 1 ? scaled : scaled + input_for(statistics[1]);
  }

  Value clone_scaled_matmul(Value dot) {
    note_origins(dot);
    const Value rows = stored_rows(dot.operand(0));
    const Value product = region_->add(dot.node().op, {rows, clone(dot.operand(1))});
    const Value scales = input_for(fused_.statistics.at(storage_.scaled_matmuls.at(dot))[0]);
    return product * reshape(scales, concatenated(sublist(dot.shape(), 0, dot.rank() - 1), {1}));
  }

  void add_part(const Part& part) {
    const bool updates_state = ir::is_any<op::Place>(part.whole);
    const Value buffer = fused_.holder_of(updates_state ? part.whole.operand() : part.whole);
    results_.emplace_back(part.whole, length(outputs_));
    add_output(clone_as(part.value, buffer.element()), part.index,
               {find_or_add(buffers_, buffer), buffer.type(), part.starts});
  }

  void add_output(Value output, const Dims& index, const op::Destination& destination) {
    outputs_.push_back(output);
    region_->add_output("", output);
    fusion_.indices.push_back(index);
    fusion_.destinations.emplace_back(destination).is_cropped =
        fused_.partition.groups[number_].is_cropped;
  }

  ir::Node& add_fusion() {
    for (op::Destination& destination : fusion_.destinations) {
      if (destination.is_in_place()) destination.buffer += length(inputs_);
    }
    region_->remove_unused_nodes();
    fusion_.region = region_;
    ir::Node& node = fused_.graph->append(fusion_, concatenated(inputs_, buffers_));
    node.origins = origins_;
    for (const std::string& origin : origins_of_views_) find_or_add(node.origins, origin);
    for (const auto& [value, position] : results_) fused_.holders[value] = node.result(position);
    return node;
  }

  bool is_loaded(Value value) const {
    const auto member = fused_.partition.members.find(value);
    return member != fused_.partition.members.end() ? member->second.group != number_
                                                    : storage_.types.contains(value);
  }

  Value input_for(Value holder, std::string_view name = "") {
    const int position = find_or_add(inputs_, holder);
    if (position == length(region_->inputs()))
      region_->add(op::Input{std::string(name), holder.type()});
    return region_->inputs()[position];
  }

  Value load(Value value, std::string_view name = "") {
    return cast(input_for(fused_.holder_of(value), name), value.element());
  }

  Value clone(Value value) {
    if (const auto found = clones_.find(value); found != clones_.end()) return found->second;
    if (const Value norm = skip_float_casts(value); storage_.deferred_norms.contains(norm))
      return clones_[value] = cast(apply_statistics(norm), value.element());
    if (is_loaded(value)) return clones_[value] = load(value);
    if (storage_.scaled_matmuls.contains(value)) return clones_[value] = clone_scaled_matmul(value);
    Values operands = transformed(value.node().operands, [&](Value x) { return clone(x); });
    if (storage_.checking_norms.contains(value))
      operands = {region_->add(op::CheckOverflow{.is_of_operand = true}, operands)};
    note_origins(value);
    if (is_opaque(value)) {  // it may have several results
      ir::Node& anchor = region_->append(value.node().op, operands);
      for (int i = 0; i < length(anchor.results); ++i)
        clones_[value.node().result(i)] = anchor.result(i);
      return clones_[value];
    }
    Value copy = storage_.narrowing_casts.contains(value) ? clone_narrowing_cast(value)
                                                          : region_->add(value.node().op, operands);
    if (ir::is_any<op::Softmax, op::Normalize, op::Quantize, op::Dequantize>(copy))
      copy = decompose(copy);
    return clones_[value] = copy;
  }

  /// The clone of `source`, rounded to `type`. A store and a contraction share one rounding.
  Value clone_as(Value source, DataType type) {
    Value value = clone(source);
    if (value.element() == type) return value;
    Value& rounded = rounded_[value];
    if (rounded) return rounded;
    const bool is_exact = ir::is_any<op::Cast>(value) && value.operand().element() == type;
    if (!is_exact && storage_.checks.contains(source))
      value = region_->add(storage_.checks.at(source), {cast(value, DataType::float32)});
    return rounded = cast(value, type);
  }

  /// In another layout it is stored apart from its operand, and so needs a node of its own.
  Value clone_narrowing_cast(Value value) {
    const Value rounded = clone_as(value.operand(), value.element());
    const bool keeps_layout = value.type().order == value.operand().type().order;
    return keeps_layout ? rounded : rebuild(rounded, rounded.node().operands);
  }

  /// A view of a merged matmul's result has that matmul's origins, which its reader should not get.
  void note_origins(Value value) {
    for (const std::string& origin : value.node().origins) {
      if (!is_view(value)) {
        find_or_add(origins_, origin);
      } else if (!contains(view_base(value).node().origins, origin)) {
        find_or_add(origins_of_views_, origin);
      }
    }
  }

  FusedGraph& fused_;
  const StorageTypes& storage_;
  int number_;
  op::Fusion fusion_;
  ir::Region region_ = std::make_shared<Graph>();
  Values inputs_, buffers_;                     ///< The fusion's operands, in the fused graph.
  Values outputs_;                              ///< Of the region.
  std::vector<std::pair<Value, int>> results_;  ///< Which result holds each value that is stored.
  std::vector<std::string> origins_, origins_of_views_;
  std::unordered_map<Value, Value> clones_, rounded_;
};

}  // namespace

std::unique_ptr<Graph> outline(const Graph& graph, const FusionGroups& partition,
                               const StorageTypes& storage) {
  FusedGraph fused{partition, storage};
  for (const Guard& guard : graph.guards()) fused.graph->require(guard.zero, guard.rule);
  for (const Value input : graph.inputs()) fused.holders[input] = fused.graph->add(input.node().op);
  for (int group = 0; group < length(partition.groups); ++group) Outliner(fused, group).run();
  for (const ir::Output& output : graph.outputs())
    fused.graph->add_output(output.name, fused.holders.at(output.value));
  note_watchables(graph, fused.holders);
  return std::move(fused.graph);
}

}  // namespace taut::passes
