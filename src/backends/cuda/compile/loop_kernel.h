// Generates the generic loop kernel, which computes any loop nest. The nest's kept axes together
// are the kernel's rows, and the reduced axes are its columns. A thread group shares each row, and
// each thread takes a vector of several lanes at a time.
#pragma once

#include "backends/cuda/compile/kernel_source.h"

namespace taut::cuda {

struct LoopConfig {
  int lanes = 1;       ///< Of a vector, along the innermost axis, whose extent they divide.
  int group_size = 1;  ///< The threads that share a row. A power of two, as is `threads`.
  int threads = 128;
  /// Above 0, a thread keeps this many vectors in registers, which covers its part of any row, so
  /// memory is read once. At 0 it loops, and reads the row again in each phase.
  int cached_vectors = 0;

  bool operator==(const LoopConfig&) const = default;
};

/// Whether the lanes, and a group's threads, lie along the reduced axes.
inline bool reduces_innermost(const loop::Nest& nest) {
  return !nest.axes.empty() && nest.axes.back().reduced;
}

/// Enough for 16 bytes of the narrowest float that is moved, but no more than 32 bytes of a
/// register.
int choose_lanes(const loop::Nest& nest);

/// The statements of a function in another kernel, in which a block computes its rows from the
/// variable `first_row` on. They wait for the previous kernel, and need device/thread_group.cuh.
void write_loop_body(KernelSource& source, const loop::Nest& nest, const LoopConfig& config);

plan::Step make_loop_step(const KernelRequest& request, const loop::Nest& nest,
                          const LoopConfig& config);
/// One for each configuration.
Candidates loop_candidates(const KernelRequest& request, const loop::Nest& nest,
                           const std::vector<LoopConfig>& configs);

}  // namespace taut::cuda
