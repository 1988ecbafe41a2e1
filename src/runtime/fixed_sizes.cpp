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
        known_(transformed(sizes, [](const auto& entry) { return entry.first; })),
        shapes_(script_.registers.size()) {}

  std::optional<FixedSizes> find() {
    const plan::Block& whole = script_.blocks.back();
    const auto is_used = [&](Dim symbol) { return contains(decisive_, symbol); };
    // A size that decides nothing is read so that its range is checked.
    if (!evaluate_shapes(whole.inputs) || !follow(whole, permuted(shapes_, whole.inputs), 1) ||
        !std::ranges::all_of(on_device_, is_used))
      return std::nullopt;
    return std::move(found_);
  }

 private:
  using Kind = plan::Command::Kind;

  bool is_known(Dim size) const { return depends_only_on(size, known_); }
  bool are_known(const Dims& sizes) const {
    return std::ranges::all_of(sizes, [&](Dim size) { return is_known(size); });
  }

  bool hold(const std::vector<Guard>& guards) const {
    return std::ranges::all_of(guards, [&](const Guard& guard) {
      return is_known(guard.zero) && evaluate(guard.zero, found_.sizes) == 0;
    });
  }

  bool evaluate_shapes(const std::vector<int>& registers) {
    return std::ranges::all_of(registers, [&](int target) {
      const Dims& shape = script_.registers[target].shape;
      if (!are_known(shape)) return false;
      shapes_[target] = evaluate(shape, found_.sizes);
      return true;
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
    return evaluate_shapes(registers) && permuted(shapes_, registers) == shapes;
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
      case Kind::run: {
        const plan::Segment& segment = program_.segments[command.parts[0]];
        const auto tasks = std::span(program_.tasks)
                               .subspan(segment.first_task, segment.end_task - segment.first_task);
        return std::ranges::none_of(tasks, &plan::Task::is_collective) &&
               are_known(segment.symbols) && evaluate_shapes(command.writes);
      }
      case Kind::read_sizes:
        on_device_.push_back(command.sizes[0]);
        return command.sizes.size() == 1 && !is_known(command.sizes[0]) &&
               evaluate_shapes(command.writes);
      case Kind::retype:
      case Kind::draw:
        return evaluate_shapes(command.writes);
      case Kind::branch:
        return follow_branch(command, repeats);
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
      return follow(block, permuted(shapes_, command.reads), repeats) &&
             receive(command.writes, permuted(shapes_, block.outputs));
    });
  }

  bool follow_loop(const plan::Command& command, int64_t repeats) {
    const bool is_counted = is_known(command.sizes[0]);
    if (!is_counted && !leave_to_device(command.sizes[0], Kind::loop)) return false;
    const int64_t trips = is_counted ? evaluate(command.sizes[0], found_.sizes) : kUnbounded;
    const bool has_stacks = length(command.writes) > command.carried;
    // With no trip, the body may not fit the sizes.
    if (trips <= 0 || (has_stacks && (!is_counted || command.stops_early))) return false;
    repeats = trips > kUnbounded / repeats ? kUnbounded : repeats * trips;
    found_.most_trips += std::min(repeats, kUnbounded - found_.most_trips);

    const plan::Block& body = script_.blocks[command.parts[0]];
    if (!follow(body, permuted(shapes_, command.reads), repeats)) return false;
    std::vector<Shape> results;
    for (int i = 0; i < length(command.writes); ++i) {
      const Shape& made = shapes_[body.outputs[i]];
      if (i < command.carried && made != shapes_[command.reads[i]]) return false;
      results.push_back(i < command.carried ? made : concatenated({trips}, made));
    }
    return receive(command.writes, results);
  }

  const plan::Program& program_;
  const plan::Script& script_;
  FixedSizes found_;
  Dims known_;
  Dims on_device_;  ///< The symbols that are read from data.
  Dims decisive_;   ///< The conditions and trip counts that are not known.
  std::vector<Shape> shapes_;
};

}  // namespace

std::optional<FixedSizes> find_fixed_sizes(const plan::Program& program, const Bindings& sizes) {
  if (program.script.empty()) return FixedSizes{sizes};
  return SizeFinder(program, sizes).find();
}

}  // namespace taut::runtime
