// An epilogue as epilogue.cuh takes it: the loads and stores that the kernel does itself, and the
// rest.
#pragma once

#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/gemm/wgmma_config.h"

namespace taut::cuda {

class GemmEpilogue {
 public:
  GemmEpilogue(const KernelRequest& request, const GemmOperands& operands);

  /// Of an element of the result, or 0 if that cannot go through shared memory.
  int staged_bytes() const;
  bool has_residual() const { return residual_ >= 0; }

  /// Of the result, the copy and the residual.
  std::vector<TensorMapSpec> tensor_maps(const gemm::Config& config) const;
  void write(KernelSource& source) const;

 private:
  using Test = std::function<bool(const loop::Instruction&)>;

  const loop::Instruction& code(int instruction) const { return nest_.code[instruction]; }
  /// The first access that passes, goes along the result's rows, and is not taken yet.
  int find_rows(const Test& test) const;
  void write_vectors(KernelSource& source) const;
  void write_rows(KernelSource& source, std::string_view flag, std::string_view name,
                  int access) const;
  void write_finish(KernelSource& source) const;

  GemmOperands operands_;
  loop::Nest nest_;
  DataType stored_;
  bool skips_rows_;
  // Instructions of the nest, as the concept HasEpilogue describes them. -1 for one that is
  // absent.
  std::vector<int> vectors_;
  int residual_ = -1, result_ = -1, copy_ = -1;
};

}  // namespace taut::cuda
