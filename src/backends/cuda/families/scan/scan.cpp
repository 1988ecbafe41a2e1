// The host side of scan.cuh.
#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/families/list.h"
#include "ir/composites/nonzero.h"

namespace taut::cuda {
namespace {

plan::Variant make_scan(const KernelRequest& request) {
  constexpr int64_t kShortestPart = 4096;
  constexpr int kPartTotals = 2;  // the scratch buffer
  const ir::Value result = request.anchor();
  const auto* prefix = result.as<ir::op::Prefix>();  // null for `nonzero`
  const ir::Reduction reduction = prefix != nullptr ? prefix->reduction : ir::Reduction::sum;
  const DataType total_type = compute_type(result.element());
  const Dim rows = prefix != nullptr ? result.size(0) : 1;
  const Dim length = prefix != nullptr ? result.size(1) : result.operand().type().count();
  const Dim parts =
      max(min(ceil_div(length, kShortestPart), 4 * request.target.sm_count / max(rows, 1)), 1);
  const Dim part_length = ceil_div(length, parts);

  KernelSource source(request, "backends/cuda/families/scan/scan.cuh");
  source.line("using Element = {};", short_name(result.element()));
  source.size_function("length", length);
  source.size_function("parts", parts);
  source.size_function("part_length", part_length);
  if (prefix == nullptr) source.size_function("count", result.size(0));
  source.address_function("from", source.input(0, result.operand().element()));
  source.address_function("to", source.output(1, result.element()));
  source.address_function("part_totals", source.output(kPartTotals, total_type));
  source.line("TAUT_DEVICE {} identity() const {{ return {}; }}", short_name(total_type),
              reduction == ir::Reduction::sum ? 0 : 1);
  source.line("TAUT_DEVICE auto combine({0} a, {0} b) const {{ return fn::{1}(a, b); }}",
              short_name(total_type), combiner(reduction));

  plan::Variant variant{.name = prefix != nullptr ? "scan" : "stream compaction",
                        .scratch_bytes = {rows * (parts - 1) * element_bytes(total_type)}};
  const int64_t sampled = request.sampled(part_length);
  const int threads = sampled <= 256 ? 32 : (sampled <= kShortestPart ? 256 : 1024);
  const double tiles = static_cast<double>(sampled) / (4 * threads);
  const auto add_step = [&](Dim blocks, std::string_view call, double bytes) {
    const KernelStep launch{.name = "taut_scan", .blocks = blocks, .threads = threads};
    variant.steps.push_back(estimated_step(request, source.compile(launch, call),
                                           {.memory_bytes = bytes, .round_trips = tiles}));
  };
  if (parts != 1) {
    const Dim elements = rows * (parts - 1) * part_length;
    add_step(
        rows * (parts - 1), "find_part_totals(problem)",
        static_cast<double>(request.sampled(elements) * element_bytes(result.operand().element())));
  }
  add_step(rows * parts, prefix != nullptr ? "scan(problem)" : "nonzero(problem)",
           ideal_cost(request).memory_bytes);
  return variant;
}

bool is_scan(const KernelRequest& request) {
  return ir::is_any<ir::op::Prefix, ir::op::NonZero>(request.anchor());
}

bool is_nonzero(const TargetGpu& /*target*/, ir::Value composite) {
  return ir::is_any<ir::op::NonZero>(composite);
}

OrDeclined<Candidates> scan_candidates(const KernelRequest& request) {
  return Candidates{{[request] { return make_scan(request); }}};
}

}  // namespace

const Family kScan{
    .name = "scan", .applies = is_scan, .candidates = scan_candidates, .keeps = is_nonzero};

}  // namespace taut::cuda
