// Kernel families. Each has a folder here, with its device code, its host code and its test cases.
// docs/adding-kernels.md walks through adding one.
#pragma once

#include "backends/cuda/compile/request.h"

namespace taut::cuda {

struct Family {
  /// Its folder, and its kernel if the folder has several, such as "gemm/wgmma".
  std::string_view name;
  /// Whether it is meant for this kind of fusion. If not, it is neither asked nor mentioned.
  bool (*applies)(const KernelRequest& request) = nullptr;
  /// Those that are worth timing, with the likeliest first, or the reason why it has none.
  OrDeclined<Candidates> (*candidates)(const KernelRequest& request) = nullptr;
  /// Whether it can take weight-only quantized weights only once a kernel has dequantized them.
  bool needs_dense_weights = false;
  /// Whether its kernels compute a matmul's prologue. If not, a kernel before them does.
  bool computes_prologue = false;
  /// Whether it takes fusions that work on packed tokens.
  bool skips_padding = false;
  /// If it has kernels for a composite: whether it takes this one, which then stays whole. It
  /// must then have a candidate within `Architecture::portable_shared_bytes`.
  bool (*keeps)(const TargetGpu& target, ir::Value composite) = nullptr;
  /// If its kernels run chains: its `builder::ChainMatcher`. It is then asked about just the chains
  /// that this finds again in their own regions, and needs no `applies`.
  ir::Chain (*find_chain)(const TargetGpu& target, ir::Node& first,
                          const ir::Readers& readers) = nullptr;
};

/// Applies the policy in policy.cpp to the families of list.h.
builder::CandidateSet ask_families(KernelRequest request);
std::vector<std::string_view> list_families();
std::vector<builder::ChainMatcher> list_chain_matchers(const TargetGpu& target);
bool any_family_keeps(const TargetGpu& target, ir::Value composite);

/// Copies of the caller's operands by loop kernels, for a candidate whose launch cannot be given
/// new addresses in a CUDA graph.
builder::OperandStaging staging_for(const KernelRequest& request, int own_scratch_buffers);

}  // namespace taut::cuda
