// What the kernels for a grouped matmul share on the host.
#pragma once

#include "backends/cuda/compile/expert_cost.h"
#include "backends/cuda/compile/kernel_source.h"

namespace taut::cuda {

/// The result's rows and columns that a block takes.
struct ExpertTile {
  int rows, columns;
  bool is_sorted;  ///< Whether a kernel before it sorts the pairs by expert.
};

/// A pair is a row with one of its choices.
class ExpertOperands {
 public:
  explicit ExpertOperands(const KernelRequest& request);

  DataType type;
  int64_t experts, n, k;
  Dim pairs;
  std::optional<loop::PackedWeights> packed;

  int64_t sampled_pairs() const { return request_.sampled(pairs); }
  /// On average, of an expert that has any.
  double pairs_per_expert() const;
  /// Whether the pairs are too many for each block to look through.
  bool needs_sort() const;
  std::optional<Declined> why_unaligned() const;

  /// With the members of the concept ExpertProblem. If the tile is sorted, `variant` gets that step
  /// and its scratch buffers.
  KernelSource begin(const std::string& header, const ExpertTile& tile,
                     plan::Variant& variant) const;
  /// Adds the members that read the weights.
  void write_weights(KernelSource& source) const;
  /// Returns its number.
  int add_scratch(plan::Variant& variant, const Dim& bytes) const;
  Dim blocks(const ExpertTile& tile) const { return slots(tile) * ceil_div(n, tile.columns); }
  /// With what whole tiles waste, and each tile's reads of its operands.
  KernelCost cost(const ExpertTile& tile, bool uses_tensor_cores, double efficiency) const;

 private:
  Dim slots(const ExpertTile& tile) const {
    return tile.is_sorted ? min(pairs, 1) * (pairs / tile.rows + experts) : pairs;
  }

  KernelRequest request_;
};

}  // namespace taut::cuda
