// How the families' answers become a fusion's candidates:
//
// 1. Each family that applies is asked, in the order of the list, and its candidates keep that
//    order. A build that times nothing takes the first.
// 2. A family is told which earlier ones have candidates. It declines where it cannot beat them,
//    which saves compiling and timing it.
// 3. With weight-only quantized weights, a family that needs dense ones runs after a kernel that
//    dequantizes them, and only where there are enough rows to repay that.
// 4. Likewise, a family that does not compute a prologue runs after a kernel that does.
// 5. On packed tokens, only the families that skip the padding are asked. Timing, which has no
//    padding, would not show what the others lose.
// 6. The generic family is last, and never declines. If it is all that is left, the plan holds the
//    reason of every other family that applies.
// 7. A chain is offered only to the families for chains. Its last resort is its links.
#include "backends/cuda/families/generic/generic.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/weight_only/weight_only.h"
#include "ir/fusion.h"

namespace taut::cuda {
namespace {

Candidate after_prologue(const KernelRequest& request, Candidate candidate) {
  candidate.make = [request, make = candidate.make] {
    std::optional<plan::Variant> variant = make();
    if (!variant) return variant;
    const ir::Value prologue = codegen::find_prologue(request.contraction());
    loop::Nest rows =
        codegen::lower_rows(request.contraction(), codegen::buffer_of(prologue), prologue.size(-1));
    rows.axes.back().reduced = rows.has(loop::Kind::reduce);  // or one thread would take a row
    arrange_axes(rows);
    prepend_loop(*variant, request, "the prologue", rows, prologue);
    return variant;
  };
  return candidate;
}

OrDeclined<Candidates> ask(const Family& family, const KernelRequest& request) {
  if (ir::skipped_rows_of(request.fusion()) && !family.skips_padding)
    return decline("it cannot skip padding");
  OrDeclined<Candidates> answer = family.needs_dense_weights && kWeightOnly.applies(request)
                                      ? after_dequantizing(request, family)
                                      : family.candidates(request);
  if (!answer || family.computes_prologue || !codegen::find_prologue(request.contraction()))
    return answer;
  return transformed(*answer, [&](const Candidate& own) { return after_prologue(request, own); });
}

bool applies(const Family& family, const KernelRequest& request) {
  const ir::Chain links = ir::links_of(request.fusion());
  if (links.empty()) return family.applies != nullptr && family.applies(request);
  return family.find_chain != nullptr &&
         family.find_chain(request.target, *links[0], ir::Readers(*request.fusion().region)) ==
             links;
}

}  // namespace

builder::CandidateSet ask_families(KernelRequest request) {
  builder::CandidateSet found;
  for (const Family* family : kFamilies) {
    if (!applies(*family, request)) continue;
    found.add(family->name, ask(*family, request));
    request.taken_by = found.families();
  }
  return found;
}

std::vector<std::string_view> list_families() {
  std::vector<std::string_view> names;
  for (const Family* family : kFamilies) find_or_add(names, family->name);
  return names;
}

std::vector<builder::ChainMatcher> list_chain_matchers(const TargetGpu& target) {
  std::vector<builder::ChainMatcher> matchers;
  for (const Family* family : kFamilies) {
    if (family->find_chain == nullptr) continue;
    matchers.emplace_back([&target, family](ir::Node& first, const ir::Readers& readers) {
      const bool is_packed = static_cast<bool>(ir::skipped_rows_of(fusion_of(first)));
      return is_packed && !family->skips_padding ? ir::Chain()
                                                 : family->find_chain(target, first, readers);
    });
  }
  return matchers;
}

bool any_family_keeps(const TargetGpu& target, ir::Value composite) {
  return std::ranges::any_of(kFamilies, [&](const Family* family) {
    return family->keeps != nullptr && family->keeps(target, composite);
  });
}

}  // namespace taut::cuda
