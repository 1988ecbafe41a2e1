// Gives every register of a script one place for the whole run. A branch leaves its results in the
// same places either way, and a trip leaves what it carries where the next one starts.
#include "runtime/script_planner.h"

#include <set>

#include "runtime/state_copies.h"

namespace taut::runtime {
namespace {

/// A place. Whoever holds the only share of one may overwrite it.
using Share = std::shared_ptr<const int>;
using Shares = std::vector<Share>;

Share share_of(int place) { return std::make_shared<const int>(place); }

struct Move {
  int from, to;
  Copy copy;
};

class ScriptPlanner {
 public:
  ScriptPlanner(CallPlanner& planner, const Executable& executable, const Bindings& sizes)
      : planner_(planner),
        program_(executable.program()),
        script_(program_.script),
        backend_(executable.backend()),
        sizes_(sizes),
        registers_(script_.registers.size()) {}

  ControlTree plan_run() {
    const plan::Block& whole = script_.blocks.back();
    const int input_count = length(program_.inputs);
    const std::vector<int> ports =
        transformed(axis_range(0, input_count + length(whole.outputs) + 1),
                    [&](int number) { return planner_.add_port(number); });
    draws_ = ports.back();
    Shares inputs = transformed(sublist(ports, 0, input_count), share_of);
    Shares read_only = inputs;
    // Their sources are filled in at the end.
    std::vector<Move> ends = transformed(axis_range(0, length(whole.outputs)), [&](int i) {
      return Move{0, ports[input_count + i], {}};
    });

    std::vector<Move> gathers;
    for (const plan::State& state : program_.states) {
      ends[state.output].to = ports[state.input];
      if (grows_in_place(program_, state)) continue;
      const DataType type = program_.inputs[state.input].type.element;
      const Shape before = shape_of(whole.inputs[state.input]);
      const Shape after = shape_of(whole.outputs[state.output]);
      const int64_t capacity = state.axis < 0 ? 0
                                              : std::max(before[state.axis], after[state.axis]) +
                                                    evaluate(state.spare, sizes_);
      ends[state.output].copy = copy_to_storage(type, after, state.axis, capacity);
      read_only[state.input] = nullptr;
      const Copy gather = copy_from_storage(type, before, state.axis, capacity);
      if (gather.rows == 1) continue;
      inputs[state.input] = allocate(whole.inputs[state.input]);
      gathers.push_back({ports[state.input], *inputs[state.input], gather});
    }
    std::vector<int> copied;
    for (int i = 0; i < length(ends); ++i) {
      if (ends[i].to != ports[input_count + i]) continue;
      wanted_.emplace(whole.outputs[i], ends[i].to);
      copied.push_back(i);
    }

    return make_tree([&] {
      add_copies(gathers);
      const Shares outputs = plan_block(whole, std::move(inputs));
      for (int i = 0; i < length(ends); ++i) ends[i].from = *outputs[i];
      for (const int i : copied) {
        if (ends[i].from != ends[i].to) ends[i].copy = {bytes_of(whole.outputs[i])};
      }
      move_at_once(ends);
    });
  }

  ControlTree plan_stage(const Stage& stage, const std::vector<bool>& owns,
                         std::vector<int>& output_ports) {
    int port_count = 0;
    draws_ = planner_.add_port(port_count++);
    Shares read_only;
    for (int i = 0; i < length(stage.inputs); ++i) {
      registers_[stage.inputs[i]] = share_of(planner_.add_port(port_count++));
      if (!owns[i]) read_only.push_back(registers_[stage.inputs[i]]);
    }
    kept_ = stage.outputs;
    ControlTree tree = make_tree([&] { plan_commands(stage.commands); });
    for (const int output : stage.outputs) {
      output_ports.push_back(planner_.make_port(*registers_[output], port_count));
      if (output_ports.back() == port_count) ++port_count;
    }
    return tree;
  }

 private:
  using Kind = plan::Command::Kind;
  static constexpr int kNowhere = CallPlanner::kNowhere;

  // These two are for the runtime's own calls, which no other sizes can change.
  Shape shape_of(int number) const {
    return transformed(script_.registers[number].shape, [&](Dim x) { return planner_.rely_on(x); });
  }
  int64_t bytes_of(int number) const {
    return storage_bytes(script_.registers[number].element, element_count(shape_of(number)));
  }

  Share allocate(int target) {
    const auto wanted = wanted_.find(target);
    return share_of(wanted != wanted_.end() ? wanted->second
                                            : planner_.add_tensor(script_.registers[target]));
  }

  /// The operand's place if that may be overwritten, or else a new one.
  Share reuse_or_allocate(const Share& operand, int target) {
    return operand.use_count() == 1 && !wanted_.contains(target) ? operand : allocate(target);
  }

  /// Of the calls that `add` adds.
  ControlTree make_tree(const std::function<void()>& add) {
    ControlTree outer = std::exchange(nodes_, {});
    const int begin = planner_.call_count();
    add();
    ControlTree tree;
    int next = begin;
    for (ControlNode& node : std::exchange(nodes_, std::move(outer))) {
      if (node.begin > next) tree.push_back({.begin = next, .end = node.begin});
      next = node.end;
      tree.push_back(std::move(node));
    }
    if (planner_.call_count() > next) tree.push_back({.begin = next, .end = planner_.call_count()});
    return tree;
  }

  void add_copies(const std::vector<Move>& moves, int counter = kNowhere) {
    for (int begin = 0; begin < length(moves); begin += Copy::kMostInOneLaunch) {
      std::vector<int> places{counter};
      std::vector<Copy> copies;
      for (int i = begin; i < std::min(begin + Copy::kMostInOneLaunch, length(moves)); ++i) {
        places.insert(places.end(), {moves[i].from, moves[i].to});
        copies.push_back(moves[i].copy);
      }
      planner_.add_call(backend_.prepare_copies(std::move(copies)), places);
    }
  }

  /// As if every source, which must be dense, were read before any destination is written.
  void move_at_once(std::vector<Move> moves, int counter = kNowhere) {
    std::erase_if(moves, [](const Move& x) { return x.from == x.to || x.copy.row_bytes == 0; });
    std::set<int> overwritten;
    for (const Move& move : moves) overwritten.insert(move.to);
    std::vector<Move> saves;
    for (Move& move : moves) {
      if (!overwritten.contains(move.from)) continue;
      const int64_t bytes = move.copy.rows * move.copy.row_bytes;
      saves.push_back({move.from, planner_.add_place(bytes), {bytes}});
      move.from = saves.back().to;
    }
    add_copies(saves);
    add_copies(moves, counter);
  }

  void release(const std::vector<int>& registers) {
    for (const int spent : registers) {
      if (!contains(kept_, spent)) registers_[spent] = nullptr;
    }
  }

  void store(const std::vector<int>& registers, Shares shares) {
    for (int i = 0; i < length(registers); ++i) registers_[registers[i]] = std::move(shares[i]);
  }

  Shares plan_block(const plan::Block& block, Shares inputs) {
    store(block.inputs, std::move(inputs));
    for (const int input : block.inputs) {
      const auto reads = [&](const plan::Command& x) { return contains(x.reads, input); };
      if (!contains(block.outputs, input) && std::ranges::none_of(block.commands, reads))
        release({input});
    }
    plan_commands(block.commands);
    Shares outputs = permuted(registers_, block.outputs);
    release(block.inputs);
    release(block.outputs);
    return outputs;
  }

  void plan_commands(std::span<const plan::Command> commands) {
    for (const plan::Command& command : commands) {
      Shares operands = permuted(registers_, command.reads);
      release(command.last_reads);
      store(command.writes, plan_command(command, std::move(operands)));
      release(command.last_reads);
    }
  }

  Shares plan_command(const plan::Command& command, Shares operands) {
    switch (command.kind) {
      case Kind::run:
        return plan_segment(command, operands);
      case Kind::read_sizes:
        on_device_.emplace_back(command.sizes[0], operands[0]);
        return operands;
      case Kind::retype:
        return operands;
      case Kind::draw: {
        const Share drawn = allocate(command.writes[0]);
        add_copies({{draws_, *drawn, {sizeof(int64_t)}}});
        planner_.add_call(backend_.prepare_count({}), {draws_, kNowhere, kNowhere});
        return {drawn};
      }
      case Kind::branch:
        return plan_branch(command, std::move(operands));
      case Kind::loop:
        return plan_loop(command, std::move(operands));
      case Kind::append:
        break;
    }
    fail(ErrorCode::invalid_plan, "the plan has a command that no schedule can hold");
  }

  Shares plan_segment(const plan::Command& command, const Shares& operands) {
    const plan::Segment& segment = program_.segments[command.parts[0]];
    Shares results = transformed(axis_range(0, length(command.writes)), [&](int i) {
      const int donor = segment.donors[i];
      return donor < 0 ? allocate(command.writes[i])
                       : reuse_or_allocate(operands[donor], command.writes[i]);
    });
    planner_.add_segment(
        segment, transformed(concatenated(operands, results), [](const Share& x) { return *x; }));
    return results;
  }

  /// Of a condition or a trip count that the run computes.
  int place_of(Dim size) const {
    const auto found = std::ranges::find(on_device_, size, &std::pair<Dim, Share>::first);
    return found != on_device_.end() ? *found->second : kNowhere;
  }

  /// The place of an operand that one of a branch's bodies gives back as that result, or kNowhere.
  int find_passed_on(const plan::Command& branch, const Shares& operands, int result) const {
    for (const int number : branch.parts) {
      const plan::Block& block = script_.blocks[number];
      const auto input = std::ranges::find(block.inputs, block.outputs[result]);
      if (input != block.inputs.end()) return *operands[input - block.inputs.begin()];
    }
    return kNowhere;
  }

  Shares plan_branch(const plan::Command& command, Shares operands) {
    const int condition = place_of(command.sizes[0]);
    if (condition == kNowhere) {
      const bool holds = planner_.rely_on(min(max(command.sizes[0], -command.sizes[0]), 1)) != 0;
      const plan::Block& taken = script_.blocks[command.parts[holds ? 0 : 1]];
      for (int i = 0; i < length(command.writes); ++i) {
        if (const auto wanted = wanted_.find(command.writes[i]); wanted != wanted_.end())
          wanted_.emplace(taken.outputs[i], wanted->second);
      }
      return plan_block(taken, std::move(operands));
    }

    // An operand appears once for each body that reads it.
    std::set<int> owned;
    for (const Share& operand : operands) {
      if (operand.use_count() == std::ranges::count(operands, operand)) owned.insert(*operand);
    }
    std::set<int> unclaimed = owned;
    const std::vector<int> results = transformed(axis_range(0, length(command.writes)), [&](int i) {
      const int passed = find_passed_on(command, operands, i);
      const bool stays = !wanted_.contains(command.writes[i]) && unclaimed.erase(passed) > 0;
      return stays ? passed : *allocate(command.writes[i]);
    });
    ControlNode node{ControlNode::Kind::branch, planner_.call_count()};
    planner_.add_call(backend_.prepare_count({.restarts = true}),
                      {planner_.add_place(sizeof(int64_t)), condition, kNowhere});
    for (const int number : command.parts) {
      const plan::Block& block = script_.blocks[number];
      for (int i = 0; i < length(results); ++i) {
        if (!owned.contains(results[i])) wanted_.emplace(block.outputs[i], results[i]);
      }
      // Only one body runs, so each may overwrite what the branch may.
      Shares inputs = operands;
      for (const int place : owned)
        std::ranges::replace(inputs, place, share_of(place), [](const Share& x) { return *x; });
      node.bodies.push_back(make_tree([&] {
        const Shares outputs = plan_block(block, std::move(inputs));
        move_at_once(transformed(axis_range(0, length(results)), [&](int i) {
          return Move{*outputs[i], results[i], {bytes_of(command.writes[i])}};
        }));
      }));
    }
    node.end = planner_.call_count();
    nodes_.push_back(std::move(node));
    return transformed(results, share_of);
  }

  Shares plan_loop(const plan::Command& command, Shares operands) {
    const plan::Block& body = script_.blocks[command.parts[0]];
    const int limit = place_of(command.sizes[0]);
    const int64_t trips = limit == kNowhere ? planner_.rely_on(command.sizes[0]) : 0;
    if (limit == kNowhere && trips <= 0) {
      return transformed(axis_range(0, length(command.writes)), [&](int i) {
        return i < command.carried ? operands[i] : allocate(command.writes[i]);
      });
    }
    std::vector<int> results;
    std::vector<Move> starts;
    for (int i = 0; i < length(command.writes); ++i) {
      const int target = command.writes[i];
      const bool is_carried = i < command.carried;
      results.push_back(*(is_carried ? reuse_or_allocate(operands[i], target) : allocate(target)));
      if (is_carried) starts.push_back({*operands[i], results[i], {bytes_of(target)}});
    }
    move_at_once(starts);
    // `operands` keeps its shares of the other inputs, which every trip needs.
    Shares inputs = operands;
    for (int i = 0; i < command.carried; ++i) inputs[i] = share_of(results[i]);

    const int counter = planner_.add_place(sizeof(int64_t));
    ControlNode node{ControlNode::Kind::loop, planner_.call_count(), 0, trips};
    planner_.add_call(backend_.prepare_count({true, node.trips}), {counter, limit, kNowhere});
    for (const int result : results) planner_.use(result);
    const int first_wave = planner_.wave();
    int flag = kNowhere;
    node.bodies.push_back(make_tree([&] {
      const Shares outputs = plan_block(body, std::move(inputs));
      std::vector<Move> ends = transformed(axis_range(0, length(results)), [&](int i) {
        const int64_t bytes = bytes_of(body.outputs[i]);
        return Move{*outputs[i], results[i], {bytes, 1, 0, 0, i < command.carried ? 0 : bytes}};
      });
      if (command.stops_early) flag = *outputs.back();
      if (contains(results, flag)) {  // these moves may overwrite it
        ends.push_back({flag, planner_.add_place(1), {1}});
        flag = ends.back().to;
      }
      move_at_once(ends, counter);
    }));
    planner_.add_call(backend_.prepare_count({false, node.trips}), {counter, limit, flag});
    planner_.close_loop(first_wave);
    node.end = planner_.call_count();
    nodes_.push_back(std::move(node));
    return transformed(results, share_of);
  }

  CallPlanner& planner_;
  const plan::Program& program_;
  const plan::Script& script_;
  const Backend& backend_;
  const Bindings& sizes_;
  Shares registers_;
  std::vector<int> kept_;  ///< The registers that outlast a stage.
  /// By register: the place that it would be copied to, and so is best computed in.
  std::map<int, int> wanted_;
  std::vector<std::pair<Dim, Share>> on_device_;
  int draws_ = kNowhere;
  ControlTree nodes_;  ///< The branches and loops so far, of the tree that is being made.
};

}  // namespace

ControlTree plan_script(CallPlanner& planner, const Executable& executable, const Bindings& sizes) {
  return ScriptPlanner(planner, executable, sizes).plan_run();
}

ControlTree plan_stage(CallPlanner& planner, const Executable& executable, const Bindings& sizes,
                       const Stage& stage, const std::vector<bool>& owns,
                       std::vector<int>& output_ports) {
  return ScriptPlanner(planner, executable, sizes).plan_stage(stage, owns, output_ports);
}

}  // namespace taut::runtime
