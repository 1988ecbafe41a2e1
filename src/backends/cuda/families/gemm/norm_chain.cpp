// A matmul, the statistics of a deferred norm, and the matmul that applies them, perhaps with a
// gate, as two kernels of wgmma_gemm.cuh. The first one's tiles each store the moments of their
// part of a row, and the second adds those up behind its main loop.
#include "backends/cuda/families/gemm/gate.h"
#include "backends/cuda/families/gemm/shortlist.h"
#include "backends/cuda/families/gemm/wgmma_gemm.h"
#include "backends/cuda/families/list.h"
#include "ir/fusion.h"

namespace taut::cuda {
namespace {

enum LinkNumber : std::uint8_t { kProducer, kStatistics, kConsumer, kGate };

ir::Chain find_norm_chain(const TargetGpu& target, ir::Node& first, const ir::Readers& readers) {
  if (first.results.size() != 1) return {};
  for (ir::Node* const statistics : readers.of(first.result())) {
    const ir::Value rows =
        statistics != nullptr ? ir::deferred_rows_of(fusion_of(*statistics)) : ir::Value();
    const auto producer = rows ? as_link_gemm(target, first) : std::nullopt;
    if (!producer || producer->epilogue.staged_bytes() != 2) continue;
    const GemmOperands& operands = producer->operands;
    const Dims& domain = fusion_of(*statistics).domain;
    ir::Node* const consumer = find_applying_matmul(target, *statistics, readers);
    if (consumer == nullptr || domain.back() != operands.n ||
        product(domain) != operands.m * operands.n || rows.type().count() != product(domain))
      continue;
    ir::Chain chain{&first, statistics, consumer};
    if (ir::Node* const gate = find_gate(target, *consumer, readers)) chain.push_back(gate);
    return chain;
  }
  return {};
}

struct NormChain {
  KernelRequest request;
  std::vector<builder::Link> links = links_of(request.problem);
  /// If the norm looked for infinities in its operand, the producer must.
  WgmmaGemm producer = make_link_gemm(
      request, links[kProducer],
      {.has_row_values = true,
       .checks_result =
           codegen::lower_epilogue(links[kStatistics].problem.fusion).has(loop::Kind::check)});
  WgmmaGemm consumer = length(links) > kGate
                           ? make_gated_gemm(request, links[kConsumer], links[kGate])
                           : make_link_gemm(request, links[kConsumer], {.has_row_values = true});

  /// The link's own winner is first. No other uses multicast, which gains too little.
  std::vector<gemm::Config> configs_for(LinkNumber link, const WgmmaGemm& gemm) const {
    constexpr int kMost = 4;
    std::vector<gemm::Config> configs =
        shortlist_wgmma_configs(request, gemm.operands, gemm.epilogue);
    const std::vector<plan::Variant>& winners = request.problem.link_variants;
    const auto has_won = [&](const gemm::Config& c) {
      return !winners.empty() && to_string(c) == winners[link].name;
    };
    std::stable_partition(configs.begin(), configs.end(), has_won);
    std::erase_if(configs, [&](const gemm::Config& c) { return c.multicast() > 1 && !has_won(c); });
    return sublist(configs, 0, std::min(length(configs), kMost * request.target.search_breadth));
  }

  plan::Variant make(const gemm::Config& first, const gemm::Config& last) const {
    Dims scratch = intermediate_bytes(request, {links[kProducer].buffers.back()});
    const int moments = first_intermediate(request) + length(scratch);
    const int parts = first.moment_parts(static_cast<int>(producer.operands.n));
    scratch.push_back(ceil_div(producer.operands.m, gemm::kSlotRows) * gemm::kSlotRows * parts * 2 *
                      element_bytes(DataType::float32));
    const auto write = [&](KernelSource& source) {
      write_statistics(source, request, links[kStatistics], consumer.epilogue);
    };
    return {format("{} with moments, then {}", to_string(first), to_string(last)),
            {make_wgmma_step(request, producer.operands, producer.epilogue, first,
                             {.moments = moments}),
             make_wgmma_step(request, consumer.operands, consumer.epilogue, last,
                             {.moments = moments, .parts_read = parts, .write_statistics = write})},
            scratch};
  }
};

OrDeclined<Candidates> norm_chain_candidates(const KernelRequest& request) {
  const auto chain = std::make_shared<const NormChain>(NormChain{request});
  const auto firsts = chain->configs_for(kProducer, chain->producer);
  const auto lasts = chain->configs_for(kConsumer, chain->consumer);
  Candidates candidates;
  for (const auto& [i, j] : builder::one_at_a_time(length(firsts), length(lasts))) {
    candidates.push_back(
        {[chain, first = firsts[i], last = lasts[j]] { return chain->make(first, last); }});
  }
  return candidates;
}

}  // namespace

const Family kNormChain{.name = "gemm/norm",
                        .candidates = norm_chain_candidates,
                        .skips_padding = true,
                        .find_chain = find_norm_chain};

}  // namespace taut::cuda
