// The host side of nms.cuh.
#include "ir/composites/nms.h"

#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

using ir::op::Nms;

/// The data decides. This guesses that half of the boxes that it takes survive, and that the score
/// threshold leaves a group at most 2048.
KernelCost nms_cost(const KernelRequest& request, int threads) {
  constexpr double kInstructionsPerPair = 10;
  const ir::Value result = request.anchor();
  const Nms& nms = *result.as<Nms>();
  const auto sampled = [&](Dim size) { return static_cast<double>(request.sampled(size)); };
  const double taken = sampled(min(min(nms.candidates, 2 * nms.rows), 2048));
  const double reads = 2 * sampled(result.operand(1).size(2)) * (1 + taken / threads);
  KernelCost cost = ideal_cost(request);
  cost.operations = sampled(result.size(0) * result.size(1)) *
                    (15 * reads + kInstructionsPerPair * taken * taken / 4);
  cost.round_trips = reads / (4 * threads) + taken / 32;
  return cost;
}

plan::Variant make_nms(const KernelRequest& request) {
  const ir::Value result = request.anchor();
  const Nms& nms = *result.as<Nms>();
  const Dim groups = result.size(0) * result.size(1);
  const Dim count = result.operand(1).size(2);
  KernelSource source(request, "backends/cuda/families/nms/nms.cuh");
  const auto address = [&](ir::Value x) {
    return source.input(codegen::buffer_of(x), x.element());
  };
  source.size_function("count", count);
  source.size_function("rows", nms.rows);
  source.size_function("candidates", min(nms.candidates, count));
  source.address_function("boxes", address(result.operand(0)));
  source.address_function("scores", address(result.operand(1)));
  source.address_function("eligible", address(result.operand(2)));
  source.address_function("threshold", address(result.operand(3)));
  source.address_function("result",
                          source.output(length(result.graph().inputs()), DataType::int64));
  source.line("TAUT_DEVICE Index box_list(Index group) const {{ return group / {}; }}",
              source.expression(result.operand(0).size(1) == 1 ? max(result.size(1), 1) : 1));
  source.line("TAUT_DEVICE int label(Index i) const {{ return {}; }}",
              nms.has_classes ? address(result.operand(4)) + "[i]" : "0");
  source.line("TAUT_DEVICE i64 limit() const {{ return {}; }}",
              nms.has_limit ? "*" + address(result.node().operands.back()) : "rows()");

  // Smaller blocks let an SM work on several groups at once.
  const bool is_small = count.max() <= 256 || request.sampled(groups) > 2 * request.target.sm_count;
  const KernelStep launch{.name = "taut_nms", .blocks = groups, .threads = is_small ? 256 : 1024};
  return {format("NMS, {} threads", launch.threads),
          {estimated_step(request, source.compile(launch, "nms(problem)"),
                          nms_cost(request, launch.threads))}};
}

bool is_nms(const KernelRequest& request) { return ir::is_any<Nms>(request.anchor()); }

bool keeps_nms(const TargetGpu& /*target*/, ir::Value composite) {
  return ir::is_any<Nms>(composite);
}

OrDeclined<Candidates> nms_candidates(const KernelRequest& request) {
  return Candidates{{[request] { return make_nms(request); }}};
}

}  // namespace

const Family kNms{
    .name = "nms", .applies = is_nms, .candidates = nms_candidates, .keeps = keeps_nms};

}  // namespace taut::cuda
