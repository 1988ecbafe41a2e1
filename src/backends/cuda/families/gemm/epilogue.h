// An epilogue as epilogue.cuh takes it: the loads and stores that the kernel does itself, and the
// rest.
#pragma once

#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/gemm/wgmma_config.h"

namespace taut::cuda {

class GemmEpilogue {
 public:
  struct Options {
    bool has_row_values = false;         ///< Whether the kernel can load numbers once a row.
    bool takes_narrow_residual = false;  ///< One of 8 bits, for a result of 16.
    bool checks_result = false;          ///< For overflow, whether the fusion asks for that or not.
  };

  GemmEpilogue(const KernelRequest& request, const GemmOperands& operands, const Options& options)
      : GemmEpilogue(request, operands, codegen::lower_epilogue(request.fusion()), options) {}
  /// For a link of a chain.
  GemmEpilogue(const KernelRequest& request, const GemmOperands& operands, loop::Nest nest,
               const Options& options);

  /// Of an element of the result, or 0 if that cannot go through shared memory.
  int staged_bytes() const;
  bool has_residual() const { return residual_ >= 0; }

  /// Those of the numbers that it loads once a row.
  std::vector<int> row_value_buffers() const;

  /// Of the result, the copy and the residual.
  std::vector<TensorMapSpec> tensor_maps(const gemm::Config& config) const;
  void write(KernelSource& source) const;
  /// Writes the function `row_values`, which loads those, if there are any.
  void write_row_values(KernelSource& source) const;

 private:
  using Test = std::function<bool(const loop::Instruction&)>;

  const loop::Instruction& code(int instruction) const { return nest_.code[instruction]; }
  /// The first access that passes, goes along the result's rows, and is not taken yet.
  int find_rows(const Test& test) const;
  void find_row_values();
  void write_vectors(KernelSource& source) const;
  void write_rows(KernelSource& source, std::string_view flag, std::string_view name,
                  int access) const;
  void write_finish(KernelSource& source) const;

  GemmOperands operands_;
  loop::Nest nest_;
  DataType stored_;
  bool skips_rows_, checks_result_;
  // Instructions of the nest, as the concept HasEpilogue describes them. -1 for one that is
  // absent.
  std::vector<int> vectors_, row_values_;
  int residual_ = -1, result_ = -1, copy_ = -1;
};

}  // namespace taut::cuda
