// What follows from the shapes of a run's inputs.
#pragma once

#include "runtime/schedule.h"

namespace taut::runtime {

struct ShapeBindingKey {
  std::vector<Shape> input_shapes;
  /// For each state: the room along its axis. With none, each has just what it needs.
  Shape capacities = {};
  int profile = -1;  ///< -1 for the nearest.

  auto operator<=>(const ShapeBindingKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct ShapeBinding {
  /// Gives a schedule that is ready for the binding's sizes, if there is one to be had.
  using Recycler = std::function<std::optional<Schedule>(const ShapeBinding&)>;

  /// Throws if the plan does not take the shapes.
  ShapeBinding(const Executable& executable, ShapeBindingKey asked, const Recycler& recycle = {});

  ShapeBindingKey key;
  int profile = 0;
  Bindings sizes;
  std::vector<Shape> output_shapes;   ///< -1 for a size that only a run can tell.
  std::vector<Shape> storage_shapes;  ///< Of each state.
  std::optional<Schedule> schedule;   ///< If the plan's sizes are fixed by these shapes.
  int64_t most_trips = 0;             ///< Of that schedule's loops, or kUnbounded.
  bool has_run_without_fault = false;
};

[[noreturn]] void fail_for_capacity(const plan::Program& program, const plan::State& state,
                                    int64_t needed, int64_t capacity);

}  // namespace taut::runtime
