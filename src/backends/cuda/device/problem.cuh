// A kernel is a template over a generated struct, its Problem, which holds the buffers' addresses,
// the sizes and the epilogue. A concept beside each kernel lists the members that the host must
// generate. These are the parts that several kernels share.
#pragma once

#include "backends/cuda/device/functions.cuh"

namespace taut {

/// What `KernelSource` gives every Problem.
template <class P>
concept KernelProblem = requires(const P p) {
  typename P::Index;  // of 32 bits where that is enough
  P::kThreads;
  p.fault;
  p.dependent_launch;
  p.direction;
};

/// The geometry of a convolution over up to three axes, from `write_window`.
template <class P>
concept HasWindow = requires(const P p) {
  P::kHasDepth;  // if not, its sizes along z are 1
  P::kFilterDepth, P::kFilterHeight, P::kFilterWidth;
  P::kStrideZ, P::kStrideY, P::kStrideX;
  P::kDilationZ, P::kDilationY, P::kDilationX;
  p.depth(), p.height(), p.width();
  p.result_depth(), p.result_height(), p.result_width();
  p.pad_front(), p.pad_top(), p.pad_left();
};

}  // namespace taut
