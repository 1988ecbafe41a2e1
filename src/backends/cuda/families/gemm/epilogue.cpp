#include "backends/cuda/families/gemm/epilogue.h"

#include "backends/cuda/compile/statements.h"
#include "backends/cuda/families/gemm/tensor_maps.h"
#include "ir/fusion.h"

namespace taut::cuda {

using loop::Instruction;
using loop::Kind;

GemmEpilogue::GemmEpilogue(const KernelRequest& request, const GemmOperands& operands,
                           loop::Nest nest, const Options& options)
    : operands_(operands),
      nest_(std::move(nest)),
      stored_(operands.type),
      skips_rows_(ir::skipped_rows_of(request.fusion())),
      checks_result_(options.checks_result) {
  constexpr int kMostVectors = 2;  // a scale and a bias
  if (operands.n % 8 != 0) return;
  result_ = find_rows([&](const Instruction& i) {
    return i.kind == Kind::store &&
           compute_type(code(stored_value(nest_, i)).type) == DataType::float32;
  });
  if (options.has_row_values && operands.batch == 1 && operands.groups == 1) find_row_values();
  if (result_ >= 0) {
    checks_result_ = checks_result_ || is_checked(nest_, code(result_));
    stored_ = code(result_).type;
    copy_ = find_rows([&](const Instruction& i) {
      return i.kind == Kind::store && i.type == stored_ && i.operands == code(result_).operands;
    });
  }
  const Dim column = codegen::column_position(operands.contraction);
  for (int number = 0; number < length(nest_.code) && length(vectors_) < kMostVectors; ++number) {
    const Instruction& i = code(number);
    if (i.kind == Kind::load && compute_type(i.type) == DataType::float32 &&
        i.buffer < length(request.problem.is_weight) && request.problem.is_weight[i.buffer] &&
        i.conditions.empty() &&
        (i.position == column || (operands.is_gated && i.position == column + operands.n)) &&
        (vectors_.empty() || i.type == code(vectors_[0]).type))
      vectors_.push_back(number);
  }
  residual_ = find_rows([&](const Instruction& i) {
    return i.kind == Kind::load &&
           (i.type == stored_ ||
            (is_quantized(i.type) &&
             (is_quantized(stored_) || (options.takes_narrow_residual && is_half(stored_)))));
  });
}

void GemmEpilogue::find_row_values() {
  constexpr int kMost = 2;  // a scale and a shift
  const ir::Value contraction = operands_.contraction;
  const Dim row =
      (codegen::dense_position(contraction) - codegen::column_position(contraction)) / operands_.n;
  for (int number = 0; number < length(nest_.code) && length(row_values_) < kMost; ++number) {
    const Instruction& i = code(number);
    if (i.kind == Kind::load && i.type == DataType::float32 && i.conditions.empty() &&
        i.position == row)
      row_values_.push_back(number);
  }
}

std::vector<int> GemmEpilogue::row_value_buffers() const {
  return transformed(row_values_, [&](int load) { return code(load).buffer; });
}

void GemmEpilogue::write_row_values(KernelSource& source) const {
  if (row_values_.empty()) return;
  const auto loads = transformed(row_value_buffers(), [&](int buffer) {
    return source.input(buffer, DataType::float32) + "[row]";
  });
  source.line(
      "TAUT_DEVICE gemm::RowValues row_values(Index row, bool, gemm::Moments) const {{ return "
      "{{{}}}; }}",
      join(loads, ", "));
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
    const DataType type = code(access).type;
    return matrices_map(*operands_.as_matrices(code(access)), type,
                        operands_.batch * operands_.groups, operands_.m, operands_.n,
                        gemm::kSlotRows, config.slot_columns() * element_bytes(type));
  });
}

void GemmEpilogue::write(KernelSource& source) const {
  source.line("using Stored = {};", short_name(stored_));
  source.line("using Residual = {};", short_name(residual_ >= 0 ? code(residual_).type : stored_));
  write_vectors(source);
  write_rows(source, "kHasResidual", "residual", residual_);
  write_rows(source, "kHasResult", "result", result_);
  write_rows(source, "kHasCopy", "copy", copy_);
  source.constant("kChecksResult", checks_result_);
  source.constant("kRowValues", length(row_values_));
  write_finish(source);
}

void GemmEpilogue::write_vectors(KernelSource& source) const {
  const DataType type = vectors_.empty() ? DataType::float16 : code(vectors_[0]).type;
  source.line("using Vector = {};", short_name(type));
  source.constant("kVectors", length(vectors_));
  if (vectors_.empty()) return;
  const auto address = [&](int load) {
    return format("{} + {}", source.input(code(load).buffer, type), code(load).position.offset());
  };
  const std::string first = address(vectors_.front());
  source.line("TAUT_DEVICE auto vector(int i) const {{ return i == 0 ? {} : {}; }}", first,
              address(vectors_.back()));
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
      "OverflowCheck& overflow, Lanes<Accumulator, {1}> accumulators, Lanes<Lanes<float, {0}>, 2> "
      "vectors = {{}}, "
      "Lanes<ComputeType<Residual>, {0}> residual = {{}}, gemm::RowValues row_values = {{}}) const "
      "{{",
      lanes, operands_.is_gated ? 2 * lanes : lanes);
  // What lies in the padding might be taken for an overflow.
  if (skips_rows_ && (checks_result_ || nest_.has(Kind::check)))
    source.line("  if (!inside) accumulators = {{}}, residual = {{}};");
  Statements statements(source, placed, {.lanes = lanes, .movable_weights = true});
  for (int i = 0; i < length(vectors_); ++i) statements.name(vectors_[i], format("vectors[{}]", i));
  for (int i = 0; i < length(row_values_); ++i)
    statements.name(row_values_[i], format("row_values[{}]", i));
  if (residual_ >= 0) statements.name(residual_, "residual");
  for (int i = 0; i < length(placed.code); ++i) {
    if (!contains(vectors_, i) && !contains(row_values_, i) && i != residual_ && i != result_ &&
        i != copy_)
      statements.print(i, "inside");
  }
  source.line("  return each<{}>([&](int lane) {{ return {}; }});", lanes,
              result_ >= 0 ? statements.lane_of(stored_value(placed, code(result_))) : "0.0F");
  source.line("}}");
}

}  // namespace taut::cuda
