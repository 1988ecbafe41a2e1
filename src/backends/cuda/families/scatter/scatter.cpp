// The host side of scatter.cuh.
#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/select/sort.h"

namespace taut::cuda {
namespace {

constexpr int kScatterThreads = 256;

/// With the members that all the kernels have.
KernelSource scatter_source(const KernelRequest& request) {
  const ir::Value scatter = request.anchor();
  const DataType type = scatter.element();
  const auto operand = [&](int i) { return codegen::buffer_of(scatter.operand(i)); };
  KernelSource source(request, "backends/cuda/families/scatter/scatter.cuh");
  source.line("using Element = {};", short_name(type));
  source.constant("kReplaces", scatter.as<ir::op::Scatter>()->combine == ir::Function::copy);
  source.size_function("rows", scatter.size(0));
  source.size_function("width", scatter.size(1));
  source.size_function("update_count", scatter.operand(1).size(0));
  source.address_function("data", source.input(operand(0), type));
  source.address_function("targets", source.input(operand(1), DataType::int64));
  source.address_function("updates", source.input(operand(2), type));
  source.address_function("result", source.output(length(scatter.graph().inputs()), type));
  return source;
}

plan::Variant make_scatter(const KernelRequest& request) {
  constexpr int64_t kSectorBytes = 32;
  const ir::Value scatter = request.anchor();
  const ir::Function combine = scatter.as<ir::op::Scatter>()->combine;
  const bool replaces = combine == ir::Function::copy;
  const Dim update_count = scatter.operand(1).size(0);
  const int scratch = length(scatter.graph().inputs()) + 1;
  KernelSource source = scatter_source(request);
  const int lanes =
      !replaces && element_bytes(scatter.element()) <= 4 && always_divisible(scatter.size(1), 4)
          ? 4
          : 1;
  source.constant("kLanes", lanes);
  plan::Variant variant{replaces ? "scatter" : "sorted scatter"};
  if (replaces) {
    const DataType number = update_count.max() < 1 << 30 ? DataType::int32 : DataType::int64;
    variant.scratch_bytes = {scatter.size(0) * element_bytes(number)};
    source.address_function("last_update", source.output(scratch, number));
  } else {
    variant.scratch_bytes = {8 * update_count};
    add_sort(request,
             {.type = DataType::int64,
              .rows = 1,
              .length = update_count,
              .keys = codegen::buffer_of(scatter.operand(1)),
              .result = scratch,
              .spare = scratch + 1,
              .key_end = scatter.size(0)},
             variant);
    source.address_function("order", source.input(scratch, DataType::int64));
    source.line(
        "TAUT_DEVICE auto combine({0} update, {0} old) const {{ return fn::{1}(update, old); }}",
        short_name(compute_type(scatter.element())), combine);
  }

  const auto add_step = [&](std::string_view call, Dim threads, Dim bytes) {
    const KernelStep launch{.name = "taut_scatter",
                            .blocks = ceil_div(threads, kScatterThreads),
                            .threads = kScatterThreads};
    variant.steps.push_back(
        estimated_step(request, source.compile(launch, call),
                       {.memory_bytes = static_cast<double>(request.sampled(bytes))}));
  };
  // Whether it runs in place is decided later, so the estimate has the copy.
  const Dim pieces = max(ceil_div(scatter.type().bytes(), 16), update_count);
  add_step("prepare_scatter(problem)", min(pieces, 2048 * request.target.sm_count),
           2 * scatter.type().bytes());
  if (replaces) add_step("find_last_updates(problem)", update_count, update_count * kSectorBytes);
  const ir::Type& updates = scatter.operand(2).type();
  add_step(replaces ? "replace_rows(problem)" : "combine_rows(problem)", updates.count() / lanes,
           2 * updates.bytes() + update_count * kSectorBytes);
  return variant;
}

bool is_scatter(const KernelRequest& request) {
  return ir::is_any<ir::op::Scatter>(request.anchor());
}

OrDeclined<Candidates> scatter_candidates(const KernelRequest& request) {
  return Candidates{{[request] { return make_scatter(request); }}};
}

}  // namespace

const Family kScatter{.name = "scatter", .applies = is_scatter, .candidates = scatter_candidates};

}  // namespace taut::cuda
