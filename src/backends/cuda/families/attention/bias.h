// An attention's bias and its ranges of visible keys, as functions that its kernel calls.
#pragma once

#include "backends/cuda/compile/kernel_source.h"

namespace taut::cuda {

class AttentionBias {
 public:
  explicit AttentionBias(ir::Value attention);

  /// Whether there is a bias that differs between queries, and so is computed score by score.
  bool has_score_region() const { return has_score_region_; }
  /// Whether most rows should need only their ranges of keys instead, as they do under a mask.
  bool has_intervals() const;
  /// Writes its members of the concept AttentionProblem.
  void write(KernelSource& source, int block_keys) const;

 private:
  void write_element(KernelSource& source, int operand, std::string_view signature) const;
  void write_region(KernelSource& source, int block_keys) const;

  ir::Value attention_;
  Dims index_;  ///< The variables of a score's batch, head, query and key.
  bool has_score_region_ = false;
};

}  // namespace taut::cuda
