#include "backends/cuda/families/gemm/epilogue.h"

#include "backends/cuda/compile/statements.h"
#include "backends/cuda/families/gemm/tensor_maps.h"
#include "ir/fusion.h"

namespace taut::cuda {

using loop::Instruction;
using loop::Kind;

GemmEpilogue::GemmEpilogue(const KernelRequest& request, const GemmOperands& operands)
    : operands_(operands),
      nest_(codegen::lower_epilogue(request.fusion())),
      stored_(operands.type),
      skips_rows_(ir::skipped_rows_of(request.fusion())) {
  constexpr int kMostVectors = 2;  // a scale and a bias
  if (operands.n % 8 != 0) return;
  result_ = find_rows([&](const Instruction& i) {
    return i.kind == Kind::store &&
           compute_type(code(stored_value(nest_, i)).type) == DataType::float32;
  });
  if (result_ >= 0) {
    stored_ = code(result_).type;
    copy_ = find_rows([&](const Instruction& i) {
      return i.kind == Kind::store && i.type == stored_ && i.operands == code(result_).operands;
    });
  }
  for (int number = 0; number < length(nest_.code) && length(vectors_) < kMostVectors; ++number) {
    const Instruction& i = code(number);
    if (i.kind == Kind::load && compute_type(i.type) == DataType::float32 &&
        request.problem.is_weight[i.buffer] && i.conditions.empty() &&
        i.position == codegen::column_position(operands.contraction) &&
        (vectors_.empty() || i.type == code(vectors_[0]).type))
      vectors_.push_back(number);
  }
  residual_ = find_rows([&](const Instruction& i) {
    return i.kind == Kind::load &&
           (i.type == stored_ || (is_quantized(i.type) && is_quantized(stored_)));
  });
}

int GemmEpilogue::find_rows(const Test& test) const {
  for (int i = 0; i < length(nest_.code); ++i) {
    if (i != result_ && !contains(vectors_, i) && test(code(i)) && operands_.as_matrices(code(i)))
      return i;
  }
  return -1;
}

int GemmEpilogue::staged_bytes() const {
  return result_ >= 0 && stored_ != DataType::float32 ? element_bytes(stored_) : 0;
}

std::vector<TensorMapSpec> GemmEpilogue::tensor_maps(const gemm::Config& config) const {
  return transformed(std::vector{result_, copy_, residual_}, [&](int access) {
    if (config.slots == 0 || access < 0) return TensorMapSpec{};
    return matrices_map(*operands_.as_matrices(code(access)), stored_,
                        operands_.batch * operands_.groups, operands_.m, operands_.n,
                        gemm::kSlotRows, config.slot_row_bytes());
  });
}

void GemmEpilogue::write(KernelSource& source) const {
  source.line("using Stored = {};", short_name(stored_));
  source.line("using Residual = {};", short_name(residual_ >= 0 ? code(residual_).type : stored_));
  write_vectors(source);
  write_rows(source, "kHasResidual", "residual", residual_);
  write_rows(source, "kHasResult", "result", result_);
  write_rows(source, "kHasCopy", "copy", copy_);
  source.constant("kChecksResult", result_ >= 0 && is_checked(nest_, code(result_)));
  write_finish(source);
}

void GemmEpilogue::write_vectors(KernelSource& source) const {
  const DataType type = vectors_.empty() ? DataType::float16 : code(vectors_[0]).type;
  source.line("using Vector = {};", short_name(type));
  source.constant("kVectors", length(vectors_));
  if (vectors_.empty()) return;
  const std::string first = source.input(code(vectors_.front()).buffer, type);
  source.line("TAUT_DEVICE auto vector(int i) const {{ return i == 0 ? {} : {}; }}", first,
              source.input(code(vectors_.back()).buffer, type));
}

void GemmEpilogue::write_rows(KernelSource& source, std::string_view flag, std::string_view name,
                              int access) const {
  source.constant(flag, access >= 0);
  if (access < 0) return;
  const Instruction& i = code(access);
  operands_.as_matrices(i)->write(
      source, name,
      i.kind == Kind::load ? source.input(i.buffer, i.type) : source.output(i.buffer, i.type));
}

void GemmEpilogue::write_finish(KernelSource& source) const {
  const int lanes = lanes_dividing(operands_.n, 2);
  loop::Nest placed = nest_;
  place_epilogue(placed, source, operands_.contraction, operands_.sizes(), lanes);
  source.line(
      "TAUT_DEVICE auto finish(Index matrix, Index row, Index vector, bool inside, "
      "OverflowCheck& overflow, Lanes<Accumulator, {0}> accumulators, Lanes<Lanes<float, {0}>, 2> "
      "vectors = {{}}, "
      "Lanes<ComputeType<Residual>, {0}> residual = {{}}) const {{",
      lanes);
  // What lies in the padding might be taken for an overflow.
  if (skips_rows_ && nest_.has(Kind::check))
    source.line("  if (!inside) accumulators = {{}}, residual = {{}};");
  Statements statements(source, placed, {.lanes = lanes, .movable_weights = true});
  for (int i = 0; i < length(vectors_); ++i) statements.name(vectors_[i], format("vectors[{}]", i));
  if (residual_ >= 0) statements.name(residual_, "residual");
  for (int i = 0; i < length(placed.code); ++i) {
    if (!contains(vectors_, i) && i != residual_ && i != result_ && i != copy_)
      statements.print(i, "inside");
  }
  source.line("  return each<{}>([&](int lane) {{ return {}; }});", lanes,
              result_ >= 0 ? statements.lane_of(stored_value(placed, code(result_))) : "0.0F");
  source.line("}}");
}

}  // namespace taut::cuda
