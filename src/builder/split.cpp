#include "builder/split.h"

#include <unordered_map>
#include <unordered_set>

#include "ir/match.h"

namespace taut::builder {
namespace {

namespace op = ir::op;
using ir::Value;
using plan::Command;

/// Each segment that needs one of these makes its own, which costs nothing.
bool is_remade(Value value) {
  return is_view(value) || is_constant(value) || ir::is_any<op::Iota, op::Sizes>(value);
}

class BlockMaker {
 public:
  BlockMaker(Split& split, const ir::Graph& graph, Dims known,
             std::optional<Dims> loop_invariant = {})
      : split_(split),
        graph_(graph),
        known_(std::move(known)),
        loop_invariant_(std::move(loop_invariant)),
        guards_(graph.guards()) {
    for (const Value input : graph.inputs()) block_.inputs.push_back(receive(input));
  }

  /// Takes those that can be checked by now.
  std::vector<Guard> take_guards() { return take_decided(guards_, known_); }

  /// Adds the block to the script, and returns its number.
  int make() {
    for (const auto& node : graph_.nodes()) {
      if (ir::is_for_host(node->op) || is_append(node->result())) {
        add_command(*node);
      } else if (!is_remade(node->result()) && !registers_.contains(node->result())) {
        const int segment = open_segment();
        for (int i = 0; i < length(node->results); ++i) homes_[node->result(i)] = segment;
        copy_node(segment, node->result());
      }
    }
    for (const ir::Output& output : graph_.outputs())
      block_.outputs.push_back(register_of(output.value));
    block_.guards = take_guards();
    invariant(guards_.empty(), "a block finds the sizes of all its guards");
    note_last_reads();
    split_.script.blocks.push_back(std::move(block_));
    return length(split_.script.blocks) - 1;
  }

 private:
  struct Segment {
    int command;
    ir::Graph* graph;
    std::unordered_map<Value, Value> copies = {};
  };

  /// Whether it adds to the end of a tensor that grows from trip to trip. A kernel would copy all
  /// of that tensor each time, which takes quadratic time.
  bool is_append(Value value) const {
    const auto* concat = value.as<op::Concat>();
    if (concat == nullptr || !loop_invariant_) return false;
    const Value first = value.operand();
    const bool is_from_host = registers_.contains(first) && !homes_.contains(first);
    return is_from_host && product(sublist(first.shape(), 0, concat->axis)) == 1 &&
           !depends_only_on(first.size(concat->axis), *loop_invariant_);
  }

  int new_register(Value value) {
    split_.script.registers.push_back(value.type());
    return registers_[value] = length(split_.script.registers) - 1;
  }

  /// For a tensor that the host hands over, which gives values to the symbols in its shape.
  int receive(Value value) {
    for (const Dim& size : value.shape()) collect_variables(size, known_);
    return new_register(value);
  }

  int open_segment() {
    if (segments_.empty() || segments_.back().command != length(block_.commands) - 1) {
      block_.commands.push_back({.guards = take_guards(), .parts = {length(split_.segments)}});
      segments_.push_back({length(block_.commands) - 1,
                           split_.segments.emplace_back(std::make_unique<ir::Graph>()).get()});
    }
    return length(segments_) - 1;
  }

  Value copy_node(int segment, Value value) {
    const ir::Values operands =
        transformed(value.node().operands, [&](Value x) { return in_segment(segment, x); });
    ir::Node& copy = segments_[segment].graph->append(value.node().op, operands);
    copy.origins = value.node().origins;
    copy.names = value.node().names;
    copy.named_type = value.node().named_type;
    for (int i = 0; i < length(copy.results); ++i)
      segments_[segment].copies[value.node().result(i)] = copy.result(i);
    return copy.result(value.index());
  }

  Value in_segment(int segment, Value value) {
    if (segments_[segment].copies.contains(value)) return segments_[segment].copies[value];
    if (is_remade(value)) return copy_node(segment, value);
    const int source = register_of(value);
    block_.commands[segments_[segment].command].reads.push_back(source);
    return segments_[segment].copies[value] =
               segments_[segment].graph->add(op::Input{"", value.type()});
  }

  int register_of(Value value) {
    if (registers_.contains(value)) return registers_[value];
    const int segment = is_remade(value) ? open_segment() : homes_.at(value);
    segments_[segment].graph->add_output("", in_segment(segment, value));
    return block_.commands[segments_[segment].command].writes.emplace_back(new_register(value));
  }

  void add_command(ir::Node& node) {
    Command command{.reads = transformed(node.operands, [&](Value x) { return register_of(x); }),
                    .origin = node.origins.empty() ? "" : node.origins.front()};
    command.guards = take_guards();
    const auto unchanging = std::holds_alternative<op::Loop>(node.op) ? known_ : loop_invariant_;
    for (const ir::Graph* region : ir::regions_of(node.op))
      command.parts.push_back(BlockMaker(split_, *region, known_, unchanging).make());
    if (const auto* read = std::get_if<op::ReadSizes>(&node.op)) {
      command.kind = Command::Kind::read_sizes;
      command.sizes = read->symbols;
      known_ = concatenated(std::move(known_), read->symbols);
    } else if (const auto* branch = std::get_if<op::If>(&node.op)) {
      command.kind = Command::Kind::branch;
      command.sizes = {branch->condition};
    } else if (const auto* loop = std::get_if<op::Loop>(&node.op)) {
      command.kind = Command::Kind::loop;
      command.sizes = {loop->trips};
      command.carried = loop->carried;
      command.stops_early = loop->stops_early;
    } else if (std::holds_alternative<op::Concat>(node.op)) {
      command.kind = Command::Kind::append;
    } else {
      command.kind = std::holds_alternative<op::RngCounter>(node.op) ? Command::Kind::draw
                                                                     : Command::Kind::retype;
    }
    for (int i = 0; i < length(node.results); ++i)
      command.writes.push_back(receive(node.result(i)));
    block_.commands.push_back(std::move(command));
  }

  void note_last_reads() {
    std::unordered_set<int> needed(block_.outputs.begin(), block_.outputs.end());
    for (int i = length(block_.commands) - 1; i >= 0; --i) {
      Command& command = block_.commands[i];
      for (const int used : concatenated(command.reads, command.writes)) {
        if (needed.insert(used).second) command.last_reads.push_back(used);
      }
    }
  }

  Split& split_;
  const ir::Graph& graph_;
  Dims known_;
  std::optional<Dims> loop_invariant_;  ///< Inside a loop: the symbols that are known before it.
  std::vector<Guard> guards_;
  plan::Block block_;
  std::vector<Segment> segments_;
  std::unordered_map<Value, int> registers_, homes_;
};

}  // namespace

Split split_into_segments(std::unique_ptr<ir::Graph> graph) {
  Split split;
  for (const Value input : graph->inputs())
    split.inputs.push_back({input.as<op::Input>()->name, input.type()});
  for (const ir::Output& output : graph->outputs())
    split.outputs.push_back({output.name, output.value.type()});
  if (std::ranges::none_of(graph->nodes(),
                           [](const auto& node) { return ir::is_for_host(node->op); })) {
    split.guards = graph->guards();
    split.segments.push_back(std::move(graph));
    return split;
  }
  BlockMaker whole(split, *graph, {});
  split.guards = whole.take_guards();
  whole.make();
  for (const auto& segment : split.segments) segment->remove_unused_nodes();
  return split;
}

}  // namespace taut::builder
