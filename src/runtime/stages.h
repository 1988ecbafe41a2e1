// Where sizes are found during a run, its schedule is planned in stages: each one as its sizes
// become known, and as long as they allow.
#pragma once

#include <list>

#include "runtime/script_planner.h"

namespace taut::runtime {

struct PlannedStage {
  const Stage* stage;
  Schedule schedule;
  std::vector<int> output_ports;  ///< As `plan_stage` gives them.
  Bindings found;                 ///< The sizes that follow from those before it.
  int64_t most_trips;             ///< Of its loops, or kUnbounded.
};

/// Keeps the stages that have been planned, by the sizes that each depends on.
class Stages {
 public:
  /// Whether nothing else needs the memory that a register holds.
  using IsSoleOwner = std::function<bool(int number)>;

  explicit Stages(const Executable& executable) : executable_(executable) {}

  /// The stage that starts at that command, which lasts until the next call. Null if the command
  /// breaks a guard, or is an append, or a branch or a loop whose sizes are not fixed.
  PlannedStage* find(const plan::Block& block, int begin, const Bindings& sizes, int profile,
                     const IsSoleOwner& is_sole_owner);
  void forget();

 private:
  /// The profile, the values of the symbols, and the inputs that may be overwritten.
  using Key = std::tuple<int, Shape, std::vector<bool>>;

  /// One length of stage. Other sizes may give another, since they may take other branches.
  struct Extent {
    Stage stage;
    std::vector<bool> is_last_read;  ///< For each input.
    Dims symbols;                    ///< All that it mentions, whether known before it or not.
    std::map<Key, PlannedStage> planned = {};

    Key key(const Bindings& sizes, int profile, const IsSoleOwner& is_sole_owner) const;
  };

  Extent& extent_of(std::span<const plan::Command> commands);
  PlannedStage* add(const plan::Block& block, int begin, const Bindings& sizes, int profile,
                    const IsSoleOwner& is_sole_owner, bool takes_bodies);

  const Executable& executable_;
  std::map<const plan::Command*, std::list<Extent>> extents_;  ///< By their first commands.
  std::size_t count_ = 0, calls_ = 0;                          ///< Of all that are planned.
};

}  // namespace taut::runtime
