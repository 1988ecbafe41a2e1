#include "runtime/fixed_sizes.h"

#include <span>

namespace taut::runtime {
namespace {

/// Each method that returns a bool returns whether the sizes are still fixed.
class SizeFinder {
 public:
  SizeFinder(const plan::Program& program, const Bindings& sizes)
      : program_(program),
        script_(program.script),
        found_{sizes},
        known_(transformed(sizes, [](const auto& entry) { return entry.first; })) {
    // The states' spare room follows from the outputs' shapes, and sets no register's.
    for (const plan::State& state : program.states) collect_variables(state.spare, known_);
  }

  std::optional<FixedSizes> find_whole() {
    const plan::Block& whole = script_.blocks.back();
    if (!are_fixed(whole.inputs) || !follow(whole, shapes_of(whole.inputs), 1) ||
        !are_decisive_from(0))
      return std::nullopt;
    found_.end = length(whole.commands);
    return std::move(found_);
  }

  FixedSizes find_commands(const plan::Block& block, int begin, bool takes_bodies) {
    takes_bodies_ = takes_bodies;
    for (found_.end = begin; found_.end < length(block.commands); ++found_.end) {
      const plan::Command& command = block.commands[found_.end];
      if (!hold(command.guards)) break;
      if (is_collective(command)) {
        if (found_.end == begin) ++found_.end;
        break;
      }
      if (command.kind == Kind::read_sizes) {  // the host reads them afterwards
        if (command.sizes.size() == 1) on_device_.push_back(command.sizes[0]);
        continue;
      }
      const std::size_t sizes = found_.sizes.size();
      const int reads = length(on_device_);
      const int64_t trips = found_.most_trips;
      if (follow(command, 1) && are_decisive_from(reads)) continue;
      found_.sizes.resize(sizes);
      found_.most_trips = trips;
      break;
    }
    return std::move(found_);
  }

 private:
  using Kind = plan::Command::Kind;

  bool is_known(Dim size) const { return depends_only_on(size, known_); }
  bool are_known(const Dims& sizes) const {
    return std::ranges::all_of(sizes, [&](Dim size) { return is_known(size); });
  }
  bool are_fixed(const std::vector<int>& registers) const {
    return std::ranges::all_of(registers,
                               [&](int x) { return are_known(script_.registers[x].shape); });
  }
  std::vector<Shape> shapes_of(const std::vector<int>& registers) const {
    return transformed(registers,
                       [&](int x) { return evaluate(script_.registers[x].shape, found_.sizes); });
  }

  /// A size that decides nothing is read so that its range is checked.
  bool are_decisive_from(int first) const {
    return std::all_of(on_device_.begin() + first, on_device_.end(),
                       [&](Dim symbol) { return contains(decisive_, symbol); });
  }

  bool is_collective(const plan::Command& command) const {
    if (command.kind != Kind::run) return false;
    const plan::Segment& segment = program_.segments[command.parts[0]];
    const auto tasks = std::span(program_.tasks)
                           .subspan(segment.first_task, segment.end_task - segment.first_task);
    return std::ranges::any_of(tasks, &plan::Task::is_collective);
  }

  bool hold(const std::vector<Guard>& guards) const {
    return std::ranges::all_of(guards, [&](const Guard& guard) {
      return is_known(guard.zero) && evaluate(guard.zero, found_.sizes) == 0;
    });
  }

  /// Gives values to the symbols that first appear in those registers.
  bool receive(const std::vector<int>& registers, const std::vector<Shape>& shapes) {
    for (int i = 0; i < length(registers); ++i) {
      const Dims& declared = script_.registers[registers[i]].shape;
      for (int axis = 0; axis < length(declared); ++axis) {
        const Atom* atom = declared[axis].atom();
        if (atom == nullptr || !atom->is_variable() || is_known(declared[axis])) continue;
        if (contains(on_device_, declared[axis])) return false;
        known_.push_back(declared[axis]);
        found_.sizes.emplace_back(declared[axis], shapes[i][axis]);
      }
    }
    return are_fixed(registers) && shapes_of(registers) == shapes;
  }

  /// The block runs up to `repeats` times.
  bool follow(const plan::Block& block, const std::vector<Shape>& inputs, int64_t repeats) {
    const auto is_fixed = [&](const plan::Command& command) {
      return hold(command.guards) && follow(command, repeats);
    };
    return receive(block.inputs, inputs) && std::ranges::all_of(block.commands, is_fixed) &&
           hold(block.guards);
  }

  bool follow(const plan::Command& command, int64_t repeats) {
    switch (command.kind) {
      case Kind::run:
        return !is_collective(command) && are_known(program_.segments[command.parts[0]].symbols) &&
               are_fixed(command.writes);
      case Kind::read_sizes:
        on_device_.push_back(command.sizes[0]);
        return command.sizes.size() == 1 && !is_known(command.sizes[0]);
      case Kind::retype:
      case Kind::draw:
        return are_fixed(command.writes);
      case Kind::branch:
        return takes_bodies_ && follow_branch(command, repeats);
      case Kind::loop:
        return follow_loop(command, repeats);
      case Kind::append:
        break;
    }
    return false;
  }

  /// The device checks no range. So it is left only what comes from a bool or is clamped: the
  /// condition of an If, and the trip count of a Loop.
  bool leave_to_device(Dim size, Kind kind) {
    constexpr int64_t kClamped = int64_t{1} << 31;
    decisive_.push_back(size);
    return contains(on_device_, size) && size.min() == 0 &&
           (kind == Kind::branch ? size.max() == 1 : size.max() >= kClamped);
  }

  bool follow_branch(const plan::Command& command, int64_t repeats) {
    const Dim condition = command.sizes[0];
    std::vector<int> taken = command.parts;
    if (is_known(condition)) {
      taken = {command.parts[evaluate(condition, found_.sizes) != 0 ? 0 : 1]};
    } else if (!leave_to_device(condition, Kind::branch)) {
      return false;
    }
    return std::ranges::all_of(taken, [&](int number) {
      const plan::Block& block = script_.blocks[number];
      return follow(block, shapes_of(command.reads), repeats) &&
             receive(command.writes, shapes_of(block.outputs));
    });
  }

  /// The body may not fit the sizes, so it is not followed. A stacked size that it finds is 0.
  bool follow_idle_loop(const plan::Command& command) {
    std::vector<Shape> results = shapes_of(sublist(command.reads, 0, command.carried));
    for (int i = command.carried; i < length(command.writes); ++i) {
      const Dims& layer = script_.registers[script_.blocks[command.parts[0]].outputs[i]].shape;
      Shape& stack = results.emplace_back(1 + layer.size(), 0);
      for (int axis = 0; axis < length(layer); ++axis) {
        if (layer[axis] != script_.registers[command.writes[i]].shape[axis + 1]) continue;
        if (!is_known(layer[axis])) return false;
        stack[axis + 1] = evaluate(layer[axis], found_.sizes);
      }
    }
    return receive(command.writes, results);
  }

  bool follow_loop(const plan::Command& command, int64_t repeats) {
    const bool is_counted = is_known(command.sizes[0]);
    if (!is_counted && !leave_to_device(command.sizes[0], Kind::loop)) return false;
    const int64_t trips = is_counted ? evaluate(command.sizes[0], found_.sizes) : kUnbounded;
    if (trips <= 0) return follow_idle_loop(command);
    const bool has_stacks = length(command.writes) > command.carried;
    if (!takes_bodies_ || (has_stacks && (!is_counted || command.stops_early))) return false;
    repeats = trips > kUnbounded / repeats ? kUnbounded : repeats * trips;
    found_.most_trips += std::min(repeats, kUnbounded - found_.most_trips);

    const plan::Block& body = script_.blocks[command.parts[0]];
    const std::vector<Shape> operands = shapes_of(command.reads);
    if (!follow(body, operands, repeats)) return false;
    std::vector<Shape> results = shapes_of(sublist(body.outputs, 0, length(command.writes)));
    for (int i = 0; i < length(results); ++i) {
      if (i < command.carried && results[i] != operands[i]) return false;
      if (i >= command.carried) results[i].insert(results[i].begin(), trips);
    }
    return receive(command.writes, results);
  }

  const plan::Program& program_;
  const plan::Script& script_;
  FixedSizes found_;
  Dims known_;
  Dims on_device_;  ///< The symbols that are read from data.
  Dims decisive_;   ///< The conditions and trip counts that are not known.
  bool takes_bodies_ = true;
};

}  // namespace

std::optional<FixedSizes> find_fixed_sizes(const plan::Program& program, const Bindings& sizes) {
  if (program.script.empty()) return FixedSizes{sizes};
  return SizeFinder(program, sizes).find_whole();
}

FixedSizes find_fixed_commands(const plan::Program& program, const plan::Block& block, int begin,
                               const Bindings& sizes, bool takes_bodies) {
  return SizeFinder(program, sizes).find_commands(block, begin, takes_bodies);
}

}  // namespace taut::runtime
