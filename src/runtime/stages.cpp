#include "runtime/stages.h"

#include <set>

#include "base/log.h"
#include "runtime/fixed_sizes.h"

namespace taut::runtime {
namespace {

using Commands = std::span<const plan::Command>;

/// All that the commands mention, at any depth.
void collect_symbols(const plan::Program& program, Commands commands, Dims& found) {
  const auto add = [&](const Dims& sizes) {
    for (const Dim& size : sizes) collect_variables(size, found);
  };
  const auto add_tensors = [&](const std::vector<int>& registers,
                               const std::vector<Guard>& guards) {
    for (const int number : registers) add(program.script.registers[number].shape);
    for (const Guard& guard : guards) add({guard.zero});
  };
  for (const plan::Command& command : commands) {
    add(command.sizes);
    add_tensors(concatenated(command.reads, command.writes), command.guards);
    for (const int part : command.parts) {
      if (command.kind == plan::Command::Kind::run) {
        add(program.segments[part].symbols);
        continue;
      }
      const plan::Block& block = program.script.blocks[part];
      add_tensors(block.inputs, block.guards);
      collect_symbols(program, block.commands, found);
    }
  }
}

}  // namespace

Stages::Key Stages::Extent::key(const Bindings& sizes, int profile,
                                const IsSoleOwner& is_sole_owner) const {
  std::vector<bool> owns = is_last_read;
  for (int i = 0; i < length(owns); ++i) owns[i] = owns[i] && is_sole_owner(stage.inputs[i]);
  const auto value_of = [&](Dim symbol) {
    const auto found = std::ranges::find(sizes, symbol, &Bindings::value_type::first);
    return found != sizes.end() ? found->second.offset() : kUnbounded;
  };
  return {profile, transformed(symbols, value_of), std::move(owns)};
}

Stages::Extent& Stages::extent_of(Commands commands) {
  std::list<Extent>& known = extents_[commands.data()];
  for (Extent& extent : known) {
    if (extent.stage.commands.size() == commands.size()) return extent;
  }
  Extent made{{commands}, {}, {}};
  std::set<int> written;
  std::set<int> spent;
  for (const plan::Command& command : commands) {
    for (const int read : command.reads) {
      if (!written.contains(read)) find_or_add(made.stage.inputs, read);
    }
    written.insert(command.writes.begin(), command.writes.end());
    spent.insert(command.last_reads.begin(), command.last_reads.end());
  }
  for (const plan::Command& command : commands) {
    for (const int write : command.writes) {
      if (!spent.contains(write) || command.kind == plan::Command::Kind::read_sizes)
        made.stage.outputs.push_back(write);
    }
  }
  for (const int input : made.stage.inputs) made.is_last_read.push_back(spent.contains(input));
  collect_symbols(executable_.program(), commands, made.symbols);
  return known.emplace_back(std::move(made));
}

PlannedStage* Stages::add(const plan::Block& block, int begin, const Bindings& sizes, int profile,
                          const IsSoleOwner& is_sole_owner, bool takes_bodies) {
  const FixedSizes fixed =
      find_fixed_commands(executable_.program(), block, begin, sizes, takes_bodies);
  if (fixed.end == begin) return nullptr;
  // A loop whose sizes change needs a stage for each trip, and small ones take little memory.
  constexpr std::size_t kMostCalls = 1 << 14;
  if (count_ >= 256 + 4 * executable_.program().segments.size() && calls_ >= kMostCalls) forget();

  Extent& extent = extent_of(Commands(block.commands).subspan(begin, fixed.end - begin));
  Key key = extent.key(sizes, profile, is_sole_owner);
  std::vector<int> output_ports;
  Schedule schedule(executable_, fixed.sizes, profile, {}, [&](CallPlanner& planner) {
    return plan_stage(planner, executable_, fixed.sizes, extent.stage, std::get<2>(key),
                      output_ports);
  });
  ++count_;
  calls_ += 1 + schedule.calls().size();
  PlannedStage made{&extent.stage, std::move(schedule), std::move(output_ports),
                    sublist(fixed.sizes, length(sizes), length(fixed.sizes)), fixed.most_trips};
  return &extent.planned.emplace(std::move(key), std::move(made)).first->second;
}

PlannedStage* Stages::find(const plan::Block& block, int begin, const Bindings& sizes, int profile,
                           const IsSoleOwner& is_sole_owner) {
  for (Extent& extent : extents_[&block.commands[begin]]) {
    const auto known = extent.planned.find(extent.key(sizes, profile, is_sole_owner));
    if (known != extent.planned.end()) return &known->second;
  }
  try {
    return add(block, begin, sizes, profile, is_sole_owner, true);
  } catch (const Error& error) {
    // The run meets the error again only if it takes the branch that has it.
    log(Severity::verbose, "a stage is planned without its branches and loops: {}", error.what());
    return add(block, begin, sizes, profile, is_sole_owner, false);
  }
}

void Stages::forget() {
  extents_.clear();
  count_ = calls_ = 0;
}

}  // namespace taut::runtime
