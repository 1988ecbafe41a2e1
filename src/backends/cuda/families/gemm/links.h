// The matmuls in a chain, for the kernels that are built on wgmma. All buffers have the chain's
// numbers.
#pragma once

#include "backends/cuda/families/gemm/wgmma_gemm.h"
#include "builder/chains.h"

namespace taut::cuda {

/// For a fusion node that wgmma takes, with one matrix and no prologue, in its own numbering.
std::optional<WgmmaGemm> as_link_gemm(const TargetGpu& target, const ir::Node& node);

/// Of a link that `as_link_gemm` takes.
GemmOperands operands_of(const KernelRequest& chain, const builder::Link& link);
WgmmaGemm make_link_gemm(const KernelRequest& chain, const builder::Link& link,
                         const GemmEpilogue::Options& options);

/// The first reader of a deferred norm's statistics, if it is a matmul that needs them only once
/// for each of its rows. Otherwise null.
ir::Node* find_applying_matmul(const TargetGpu& target, ir::Node& statistics,
                               const ir::Readers& readers);

/// Writes the function `row_values` of that matmul, which computes them from a row's moments. One
/// thread also stores those that are results of the chain.
void write_statistics(KernelSource& source, const KernelRequest& chain,
                      const builder::Link& statistics, const GemmEpilogue& reader);

/// For a variant's scratch buffers: the sizes of the chain's intermediates, with 0 for those that
/// are not among the `used` buffers.
Dims intermediate_bytes(const KernelRequest& chain, const std::vector<int>& used);
int first_intermediate(const KernelRequest& chain);

}  // namespace taut::cuda
