// The last resort: a matmul or a convolution as a plain reduction in the generic loop kernel, with
// no tensor cores and no reuse of operands. It takes any type, shape and layout.
#include "backends/cuda/families/generic/generic.h"

#include "backends/cuda/families/elementwise/elementwise.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/reduce/reduce.h"

namespace taut::cuda {
namespace {

std::vector<LoopConfig> loop_configs(const KernelRequest& request, const loop::Nest& nest) {
  return nest.has(loop::Kind::reduce) ? reduce_configs(request, nest)
                                      : elementwise_configs(request, nest);
}

bool is_matmul_or_convolution(const KernelRequest& request) {
  return ir::is_any<ir::op::Dot, ir::op::Conv>(request.contraction());
}

/// It is always the reference candidate, but is timed only where it may win.
OrDeclined<Candidates> generic_candidates(const KernelRequest& request) {
  const loop::Nest nest = codegen::lower(request.fusion());
  const Candidates loops = loop_candidates(request, nest, loop_configs(request, nest));
  const Candidates reference{{.make = loops.front().make, .is_reference = true}};
  return is_latency_bound_matmul(request) ? concatenated(loops, reference) : reference;
}

}  // namespace

bool is_latency_bound_matmul(const KernelRequest& request) {
  constexpr int64_t kFewRows = 4;
  constexpr int64_t kFewMultiplications = 1 << 22;
  const auto matmul = codegen::as_matmul(request.contraction());
  return matmul && (request.sampled(matmul->sizes.m) <= kFewRows ||
                    request.sampled(product(matmul->sizes.result()) * matmul->sizes.k) <=
                        kFewMultiplications);
}

plan::Step loop_step(const KernelRequest& request, const loop::Nest& nest) {
  return make_loop_step(request, nest, loop_configs(request, nest).front());
}

void prepend_loop(plan::Variant& variant, const KernelRequest& request, const std::string& name,
                  const loop::Nest& nest, ir::Value result) {
  variant.name = name + ", then " + variant.name;
  variant.steps.insert(variant.steps.begin(), loop_step(request, nest));
  variant.scratch_bytes.insert(variant.scratch_bytes.begin(), result.type().bytes());
}

builder::OperandStaging staging_for(const KernelRequest& request, int own_scratch_buffers) {
  return {request.fusion(), request.problem.callers_buffers, own_scratch_buffers,
          [request](const loop::Nest& copy) { return loop_step(request, copy); }};
}

plan::Variant with_tail(const KernelRequest& request, const std::string& name, plan::Step head,
                        const codegen::SplitEpilogue& split) {
  plan::Variant variant{name + to_string(split), {std::move(head)}, split.scratch_bytes};
  if (split.tail) variant.steps.push_back(loop_step(request, *split.tail));
  return variant;
}

const Family kGeneric{.name = "generic",
                      .applies = is_matmul_or_convolution,
                      .candidates = generic_candidates,
                      .skips_padding = true};

}  // namespace taut::cuda
