#pragma once

#include "builder/progress.h"
#include "builder/split.h"
#include "builder/target.h"

namespace taut::builder {

struct Tuning {
  std::vector<plan::Routine> routines;
  std::vector<int> routine_of_fusion;  ///< For the segments' fusions, in order.
};

Problem make_problem(const ir::Node& fusion, Bindings sizes);

/// A text that is equal for problems that can share their kernels. It leaves out the sizes.
std::string key_of(const Problem& problem);

/// What a fusion computes, such as "conv add relu".
std::string operations_of(const ir::op::Fusion& fusion);

/// Finds a routine for each distinct fusion: in the timing cache, or by compiling its candidates on
/// all cores and timing them on the device. Without a device, the first candidate wins. A
/// fusion that one of the `known` routines was made for keeps that. With a device, it also joins
/// the chains of `fused` that are faster than their links.
Tuning tune(Split& fused, const Target& target, DeviceKind kind, std::optional<Device> device,
            const BuilderConfig& config, ProgressReporter& progress,
            std::span<const plan::Routine> known = {});

}  // namespace taut::builder
