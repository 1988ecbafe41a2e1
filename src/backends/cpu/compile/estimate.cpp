#include "backends/cpu/compile/estimate.h"

#include "backends/cpu/run/simd.h"
#include "backends/cpu/run/steps.h"
#include "codegen/contractions.h"
#include "codegen/traffic.h"

namespace taut::cpu {
namespace {

// Of eight cores with AVX2.
constexpr double kCores = 8;
constexpr double kBytesPerSecond = 40e9, kMultiplicationsPerSecond = 350e9;
constexpr double kShortestStep = 0.5e-6;
constexpr double kKernelEfficiency = 0.7;

/// What the interpreter takes on one core for each element, in nanoseconds.
double nanoseconds_of(const loop::Instruction& code, DataType operand, Dim innermost) {
  using loop::Kind;
  constexpr double kVector = 0.12, kVectorFunction = 0.4, kScalar = 0.8, kCall = 2.5,
                   kLibmCall = 10;
  if (code.kind == Kind::load || code.kind == Kind::store) {
    const std::optional<Dim> step = linear_coefficient(code.position, innermost);
    return step == Dim(1) || step == Dim(0) ? kVector : kScalar;
  }
  if (code.kind != Kind::map && code.kind != Kind::reduce)
    return code.kind == Kind::lookup || code.kind == Kind::size ? kScalar : kVector;
  using enum ir::Function;
  const ir::Function function = code.kind == Kind::map ? code.function : combiner(code.reduction);
  const bool is_cheap = ir::row(function).integer != nullptr && function != power;
  if (operand == DataType::float32 && simd::find_map(function) != nullptr)
    return is_cheap ? kVector : kVectorFunction;
  if (function == select || function == less || function == less_equal ||
      operand == DataType::int32)
    return kVectorFunction;
  return is_cheap || ir::row(function).gives_bool ? kCall : kLibmCall;
}

double loop_seconds(const loop::Nest& nest, const Bindings& sizes) {
  if (nest.axes.empty()) return 0;
  const int last = length(nest.axes) - 1;
  const std::vector<bool> varies = varies_along(nest, {last});
  const std::vector<bool> repeats = varies_along_rows(nest);
  double nanoseconds = 0;
  for (int i = 0; i < length(nest.code); ++i) {
    const loop::Instruction& code = nest.code[i];
    const bool is_reduction = code.kind == loop::Kind::reduce;
    if (!varies[i] && !is_reduction) continue;
    const DataType operand =
        code.operands.empty() ? code.type : nest.code[code.operands.back()].type;
    const Dim points = repeats[i] || is_reduction ? product(nest.extents()) : nest.count(false);
    nanoseconds += static_cast<double>(evaluate(points, sizes)) *
                   nanoseconds_of(code, compute_type(operand), nest.variable(last));
  }
  return 1e-9 * nanoseconds / kCores;
}

}  // namespace

plan::Estimate estimate_variant(const builder::Problem& problem, const plan::Variant& variant) {
  const ir::Value contraction = codegen::find_contraction(problem.fusion);
  const double rate = kMultiplicationsPerSecond *
                      (contraction && is_byte_integer(contraction.operand().element()) ? 2 : 1);
  const double floor = std::max(
      {kShortestStep,
       static_cast<double>(
           evaluate(codegen::least_bytes(problem.fusion, problem.sizes), problem.sizes)) /
           kBytesPerSecond,
       static_cast<double>(evaluate(codegen::multiplications_in(contraction), problem.sizes)) /
           rate});
  double seconds = 0;
  for (const plan::Step& step : variant.steps) {
    if (step.kind == LoopStep::kKind) {
      seconds += loop_seconds(from_bytes<LoopStep>(step.payload).program, problem.sizes);
    } else if (step.kind != RequantizeStep::kKind) {
      seconds += floor / kKernelEfficiency;
    }
    if (step.kind == BandedStep::kKind)
      seconds += loop_seconds(from_bytes<BandedStep>(step.payload).tail, problem.sizes);
  }
  return {.seconds = std::max(seconds, floor), .floor = floor};
}

}  // namespace taut::cpu
