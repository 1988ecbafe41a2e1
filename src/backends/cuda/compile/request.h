// What a kernel family is asked: one fusion, for one GPU.
#pragma once

#include "backends/cuda/compile/compiler.h"
#include "backends/cuda/run/gpu.h"
#include "builder/target.h"
#include "codegen/contractions.h"

namespace taut::cuda {

using builder::Candidate;
using builder::Candidates;
using builder::decline;
using builder::Declined;
using builder::OrDeclined;

/// The GPU that a build makes kernels for, and what the build allows.
struct TargetGpu {
  Architecture architecture;
  const Gpu* gpu = nullptr;  ///< Null when building without one.
  int64_t sm_count = 0;
  Compiler compiler;
  Precision precision = Precision::fp32;
  bool allows_wgmma = true;
  bool allows_libraries = true;
  /// 0 for a library that is missing or not allowed, and -1 when building without a GPU.
  int64_t cublas_version = 0, cudnn_version = 0;
  bool is_timed = false;   ///< Whether candidates are timed, rather than the first one taken.
  int search_breadth = 1;  ///< Multiplies the number of candidates that are worth timing.
  int64_t workspace_limit = kMostWorkspace;
  bool compiles = true;  ///< If not, kernels are left without code.
  /// Whether kernels may use more shared memory than other GPUs that run this code have.
  bool uses_all_shared_memory = false;

  int shared_bytes_per_block() const {
    return uses_all_shared_memory ? architecture.shared_bytes_per_block()
                                  : architecture.portable_shared_bytes();
  }
  /// A cluster stays within a group of SMs, so large ones leave some over.
  int64_t sms_for_clusters_of(int blocks) const {
    return blocks > 2 ? sm_count - sm_count / 11 : sm_count;
  }
  /// Nothing if kernels may use wgmma, with TMA and clusters.
  std::optional<Declined> why_no_wgmma() const;
};

/// The target and the problem outlive the candidates, so these may keep a copy of the request.
struct KernelRequest {
  const TargetGpu& target;
  const builder::Problem& problem;
  /// The families earlier in the list that have candidates for it.
  std::vector<std::string_view> taken_by = {};

  const ir::op::Fusion& fusion() const { return problem.fusion; }
  /// The operation that decides the fusion's kind, such as a matmul or a sort. Null where it has
  /// only maps, views, gathers and reductions.
  ir::Value anchor() const { return codegen::find_anchor(problem.fusion); }
  /// The anchor, if it is a matmul, a convolution or attention.
  ir::Value contraction() const { return codegen::find_contraction(problem.fusion); }
  /// A size at the sample that is being tuned. It may steer a choice, but a candidate must be right
  /// for all sizes.
  int64_t sampled(Dim size) const { return evaluate(size, problem.sizes); }
  bool has_static_shapes() const;
};

}  // namespace taut::cuda
