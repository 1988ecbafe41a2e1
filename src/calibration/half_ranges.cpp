#include "calibration/half_ranges.h"

#include <limits>

#include "base/log.h"
#include "base/tensor.h"
#include "calibration/draft.h"
#include "passes/precision/keep_fp32.h"
#include "passes/precision/ranges.h"

namespace taut::calibration {
namespace {

using ir::Value;
using ir::Values;

constexpr const char* kPeaks = "taut: peaks";
constexpr float kHeadroom = 4;  // other inputs may give more than these do

/// The values that might be rounded, in the graph's order.
Values find_candidates(const ir::Graph& graph) {
  Values values = passes::values_of(graph);
  std::erase_if(values, [](Value x) {
    return x.element() != DataType::float32 || is_view(x) || is_constant(x) || x.uses() == 0 ||
           ir::is_any<ir::op::KeepFp32, ir::op::Unpack, ir::op::Dequantize>(x);
  });
  return values;
}

/// Its largest finite magnitude, as a vector of one.
Value peak_of(Value x) {
  const Value magnitude = map(ir::Function::abs, {x});
  Value peak = select(less(magnitude, std::numeric_limits<double>::infinity()), magnitude, 0);
  // In two steps, so that many threads share the first.
  if (x.rank() > 1) peak = reduce(ir::Reduction::max, peak, {x.rank() - 1});
  if (x.rank() > 0) peak = reduce(ir::Reduction::max, peak, axis_range(0, x.rank()));
  return reshape(peak, {1});
}

/// bfloat16 has the range of float32, in the memory that the plan itself will take. Turing lacks
/// it.
std::vector<double> measure_peaks(const ir::Graph& graph, const Batches& batches, Device device,
                                  const BuilderConfig& config,
                                  builder::ProgressReporter& progress) {
  progress.begin("calibrating", length(batches));
  const bool has_bf16 = device.kind == DeviceKind::cpu || query_device(device).fast_bf16;
  const Precision wide = has_bf16 ? Precision::bf16 : Precision::fp32;
  Context context = Drafts(graph, device, config).make(wide, [](ir::Graph& draft) {
    draft.add_output(kPeaks, concat(transformed(find_candidates(draft), peak_of), 0));
  });
  std::vector<double> peaks;
  for (const Batch& batch : batches) {
    const std::vector<double> seen = to_reals(run(context, batch).at(kPeaks));
    peaks.resize(seen.size());
    std::ranges::transform(peaks, seen, peaks.begin(), std::ranges::max);
    progress.advance();
  }
  return peaks;
}

}  // namespace

std::vector<std::string> keep_observed_wide(ir::Graph& graph, Device device,
                                            const BuilderConfig& config,
                                            builder::ProgressReporter& progress) {
  const Batches batches = read_batches(graph, config.calibration);
  if (batches.empty()) fail(ErrorCode::invalid_argument, "the calibration data has no batch");
  const Values candidates = find_candidates(graph);
  if (candidates.empty()) return {};
  const std::vector<double> peaks = measure_peaks(graph, batches, device, config, progress);
  const passes::Ranges ranges(graph, DataType::float16);
  std::unordered_map<Value, std::string> reasons;
  for (int i = 0; i < length(candidates); ++i) {
    const bool fits = peaks[i] * kHeadroom <= passes::kLargestHalf &&
                      (peaks[i] == 0 || peaks[i] >= passes::kSmallestUsefulHalf);
    if (!fits && ranges.may_narrow_operand(candidates[i]) &&
        passes::find_override(candidates[i], config.precision_overrides) == nullptr)
      reasons[candidates[i]] = format("the given inputs make its largest value {:.1e}", peaks[i]);
  }
  if (reasons.empty()) return {};
  passes::mark_fp32(graph, reasons);
  const std::string note = format(
      "{} tensors stay in fp32, since the given inputs make them too large or too small for fp16",
      reasons.size());
  write_log(Severity::info, note);
  return {note};
}

}  // namespace taut::calibration
