// The host side of sort.cuh and radix_sort.cuh.
#include "backends/cuda/families/select/sort.h"

#include <cmath>

#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

/// Of the kernel that merges `ways` runs, or with 1, of the one that sorts them.
KernelCost sort_cost(const KernelRequest& request, const SortOperands& sort, int64_t run,
                     int64_t ways) {
  constexpr double kInstructionsPerComparison = 20;
  const int64_t length = request.sampled(sort.length);
  const auto elements = static_cast<double>(request.sampled(sort.rows) * length);
  const double halvings = std::log2(std::clamp<int64_t>(length, 1, run));
  const auto other_runs =
      static_cast<double>(std::clamp<int64_t>(ceil_div(length, run), 1, ways) - 1);
  const double comparisons = ways == 1 ? halvings * (halvings + 1) / 4 : other_runs * halvings;
  return {.memory_bytes = elements * (element_bytes(sort.type) + 8),
          .operations = elements * comparisons * kInstructionsPerComparison};
}

void add_merge_sort(const KernelRequest& request, const SortOperands& sort,
                    plan::Variant& variant) {
  constexpr int kMergeThreads = 256;
  constexpr int64_t kWays = 32;
  const auto first_run = static_cast<int64_t>(
      std::bit_ceil<std::uint64_t>(std::clamp<int64_t>(sort.length.max(), 64, 2048)));
  std::vector<int64_t> runs{first_run};
  for (int64_t run = first_run; run < std::min(sort.length.max(), int64_t{1} << 36); run *= kWays)
    runs.push_back(run);
  for (int step = 0; step < length(runs); ++step) {
    const bool ends_in_result = (length(runs) - step) % 2 == 1;
    const int from = ends_in_result ? sort.spare : sort.result;
    const int to = ends_in_result ? sort.result : sort.spare;
    KernelSource source(request, "backends/cuda/families/select/sort.cuh");
    source.constant("kDescending", sort.descending);
    source.line("static constexpr i64 kRun = {}, kWays = {};", runs[step], kWays);
    source.size_function("rows", sort.rows);
    source.size_function("length", sort.length);
    source.address_function("keys", source.input(sort.keys, sort.type));
    if (step > 0) source.address_function("from", source.input(from, DataType::int64));
    source.address_function("to", source.output(to, DataType::int64));
    const KernelStep launch{.name = "taut_sort",
                            .blocks = step > 0 ? ceil_div(sort.rows * sort.length, kMergeThreads)
                                               : sort.rows * ceil_div(sort.length, first_run),
                            .threads = step > 0 ? kMergeThreads : static_cast<int>(first_run / 2)};
    variant.steps.push_back(estimated_step(
        request, source.compile(launch, step > 0 ? "merge_runs(problem)" : "sort_runs(problem)"),
        sort_cost(request, sort, runs[step], step > 0 ? kWays : 1)));
  }
  variant.scratch_bytes.push_back(runs.size() > 1 ? 8 * sort.rows * sort.length : 0);
}

void add_radix_sort(const KernelRequest& request, const SortOperands& sort,
                    plan::Variant& variant) {
  constexpr int kDigitValues = 256;
  const int bits =
      sort.key_end ? static_cast<int>(std::bit_width<std::uint64_t>(sort.key_end->max())) : 32;
  const int digits = std::max((bits + 7) / 8, 1);
  const Dim parts = max(min(ceil_div(sort.length, 1024), 256), 1);
  for (int digit = 0; digit < digits; ++digit) {
    const bool ends_in_result = (digits - digit) % 2 == 1;
    KernelSource source(request, "backends/cuda/families/select/radix_sort.cuh");
    source.constant("kShift", 8 * digit);
    source.size_function("length", sort.length);
    source.size_function("parts", parts);
    source.size_function("part_length", ceil_div(sort.length, parts));
    const std::string element = source.input(sort.keys, sort.type) + "[i]";
    source.line("TAUT_DEVICE u64 key(i64 i) const {{ return {}; }}",
                sort.key_end
                    ? format("fn::min<u64>({}, {})", element, source.expression(*sort.key_end))
                    : format("make_entry<{}>({}, 0) >> 32", sort.descending, element));
    if (digit > 0) {
      source.address_function(
          "from", source.input(ends_in_result ? sort.spare : sort.result, DataType::int64));
    }
    source.address_function(
        "to", source.output(ends_in_result ? sort.result : sort.spare, DataType::int64));
    source.address_function("counts", source.output(sort.spare + 1, DataType::uint32));
    const KernelStep launch{
        .name = "taut_radix_sort", .blocks = sort.rows * parts, .threads = kDigitValues};
    const auto elements = static_cast<double>(request.sampled(sort.rows * sort.length));
    for (const char* call : {"count_digits(problem)", "place_by_digit(problem)"}) {
      variant.steps.push_back(
          estimated_step(request, source.compile(launch, call),
                         {.memory_bytes = 16 * elements, .cache_bytes = 64 * elements}));
    }
  }
  variant.scratch_bytes.push_back(digits > 1 ? 8 * sort.rows * sort.length : 0);
  variant.scratch_bytes.push_back(sort.rows * parts * kDigitValues * 4);
}

bool is_sort(const KernelRequest& request) { return ir::is_any<ir::op::Sort>(request.anchor()); }

OrDeclined<Candidates> sort_candidates(const KernelRequest& request) {
  const ir::Value result = request.anchor();
  const SortOperands sort{.type = result.operand().element(),
                          .rows = result.size(0),
                          .length = result.size(1),
                          .descending = result.as<ir::op::Sort>()->descending,
                          .keys = 0,
                          .result = 1,
                          .spare = 2};
  const auto make = [request, sort] {
    plan::Variant variant{"sort"};
    add_sort(request, sort, variant);
    return variant;
  };
  return Candidates{{make}};
}

}  // namespace

void add_sort(const KernelRequest& request, const SortOperands& sort, plan::Variant& variant) {
  constexpr int64_t kShortestForRadix = 8192;
  if (request.sampled(sort.length) >= kShortestForRadix &&
      (sort.key_end || element_bytes(sort.type) <= 4)) {
    add_radix_sort(request, sort, variant);
  } else {
    add_merge_sort(request, sort, variant);
  }
}

const Family kSort{.name = "select", .applies = is_sort, .candidates = sort_candidates};

}  // namespace taut::cuda
