// The host side of back_to_back.cuh. A chain may start with the statistics of a deferred norm.
#include "backends/cuda/families/gemm/back_to_back_config.h"
#include "backends/cuda/families/gemm/links.h"
#include "backends/cuda/families/gemm/tensor_maps.h"
#include "backends/cuda/families/list.h"
#include "ir/fusion.h"

namespace taut::cuda {
namespace {

using back_to_back::kChunk;

bool is_plain_matmul(const GemmOperands& operands) {
  return is_half(operands.type) && !operands.image && !operands.a.transposed &&
         !operands.w.transposed;
}

/// The most warpgroups first, unless there are too few rows for them.
std::vector<back_to_back::Config> list_configs(const TargetGpu& target, const WgmmaGemm& first,
                                               int64_t n, int64_t m, bool is_stored) {
  std::vector<back_to_back::Config> configs;
  if (!contains(std::array<int64_t, 6>{32, 64, 96, 128, 192, 256}, n) ||
      first.operands.channels > 256)
    return configs;
  for (const int consumers : {4, 3, 2, 1}) {
    back_to_back::Config c{.k = static_cast<int>(first.operands.channels),
                           .hidden = static_cast<int>(first.operands.n),
                           .tile_n = static_cast<int>(n),
                           .consumers = consumers,
                           .slots = first.epilogue.has_residual() ? 3 : (is_stored ? 2 : 0)};
    if (c.registers() + (c.slots > 0 ? 56 : 32) >
        std::min(kRegistersPerSm / (128 * consumers), 255))
      continue;
    c.stages = std::min(c.chunks(), 12);
    while (c.stages > 2 && c.shared_bytes() > target.shared_bytes_per_block()) --c.stages;
    if (c.shared_bytes() > target.shared_bytes_per_block()) continue;
    for (back_to_back::Config more = c; first.epilogue.has_residual() && ++more.slots <= 4;) {
      if (more.shared_bytes() <= target.shared_bytes_per_block()) c = more;
    }
    configs.push_back(c);
  }
  std::ranges::stable_sort(configs, {}, [&](const back_to_back::Config& c) {
    // A lone warpgroup leaves the tensor cores idle during its epilogues.
    return ceil_div(ceil_div(m, c.tile_m()), target.sm_count) * (c.consumers + 1);
  });
  return configs;
}

ir::Node* find_second_matmul(const TargetGpu& target, ir::Node& first, const ir::Readers& readers) {
  // With few rows, too few SMs would share large weights.
  constexpr int64_t kManyRows = 8192, kFewWeights = 64 << 10;
  const auto before = first.results.size() == 1 ? as_link_gemm(target, first) : std::nullopt;
  if (!before || !is_plain_matmul(before->operands) ||
      first.result().element() != before->operands.type || before->epilogue.staged_bytes() != 2)
    return nullptr;
  const GemmOperands& wide = before->operands;
  if (wide.n % kChunk != 0 || wide.n < 2 * wide.channels ||
      first.result().type().count() != wide.m * wide.n)
    return nullptr;
  for (ir::Node* const reader : readers.of(first.result())) {
    const auto after = reader != nullptr ? as_link_gemm(target, *reader) : std::nullopt;
    if (!after || !is_plain_matmul(after->operands)) continue;
    const GemmOperands& narrow = after->operands;
    const loop::Nest epilogue = codegen::lower_epilogue(fusion_of(*reader));
    if (reader->operands[narrow.a.buffer] == first.result() && narrow.w.buffer != narrow.a.buffer &&
        narrow.m == wide.m && narrow.channels == wide.n && narrow.a.offset == 0 &&
        narrow.a.pitch == wide.n &&
        std::ranges::count(epilogue.code, narrow.a.buffer, &loop::Instruction::buffer) == 0 &&
        (optimum(wide.m) >= kManyRows || wide.n * (wide.channels + narrow.n) <= kFewWeights) &&
        !list_configs(target, *before, narrow.n, 1, true).empty())
      return reader;
  }
  return nullptr;
}

/// Whether the matmul's rows are those of the statistics, which nothing else reads.
bool normalizes_rows(const TargetGpu& target, ir::Node& statistics, ir::Node& matmul,
                     const ir::Readers& readers) {
  const GemmOperands operands = as_link_gemm(target, matmul)->operands;
  const Dims& domain = fusion_of(statistics).domain;
  return readers.sole_reader(statistics) == &matmul && !operands.image &&
         matmul.operands[operands.a.buffer] == statistics.operands[0] && operands.a.offset == 0 &&
         operands.a.pitch == domain.back() && operands.channels == domain.back() &&
         product(domain) == operands.m * operands.channels;
}

ir::Chain find_back_to_back(const TargetGpu& target, ir::Node& first, const ir::Readers& readers) {
  ir::Chain chain{&first};
  if (ir::deferred_rows_of(fusion_of(first))) {
    chain.push_back(find_applying_matmul(target, first, readers));
    if (chain.back() == nullptr || !normalizes_rows(target, first, *chain.back(), readers))
      return {};
  }
  chain.push_back(find_second_matmul(target, *chain.back(), readers));
  return chain.back() != nullptr ? chain : ir::Chain();
}

struct BackToBack {
  KernelRequest request;
  std::vector<builder::Link> links = links_of(request.problem);
  WgmmaGemm first = make_link_gemm(request, links[links.size() - 2], {.has_row_values = true});
  WgmmaGemm second = make_link_gemm(request, links.back(), {});

  bool is_stored() const { return second.operands.a.buffer < first_intermediate(request); }

  static void write_gemm(KernelSource& source, const WgmmaGemm& gemm, std::string_view config) {
    gemm.operands.write(source);
    source.constant("kConfig", config);
    source.constant("kWritesMoments", false);
    gemm.epilogue.write(source);
  }

  plan::Variant make(const back_to_back::Config& c) const {
    const bool has_statistics = links.size() == 3;
    KernelSource source(request, "backends/cuda/families/gemm/back_to_back.cuh");
    source.define("TAUT_WGMMA_N", kChunk);
    source.define("TAUT_OTHER_WGMMA_N", c.tile_n);
    source.constant("kWhole", format("back_to_back::Config{{{}, {}, {}, {}, {}, {}}}", c.k,
                                     c.hidden, c.tile_n, c.consumers, c.stages, c.slots));
    source.begin_part("First");
    write_gemm(source, first, "kWhole.first()");
    source.constant("kComputesMoments", has_statistics);
    source.constant(
        "kChecksRows",
        has_statistics && codegen::lower_epilogue(links[0].problem.fusion).has(loop::Kind::check));
    if (has_statistics) {
      write_statistics(source, request, links[0], first.epilogue);
    } else {
      first.epilogue.write_row_values(source);
    }
    source.begin_part("Second");
    write_gemm(source, second, "kWhole.second()");
    source.constant("kTransposedW", false);

    auto maps = concatenated({map_of_a(first.operands, 64), map_of_w(first.operands, kChunk)},
                             first.epilogue.tensor_maps(c.first()));
    maps.push_back(map_of_permuted_w(second.operands, c.tile_n, 32));
    const KernelStep launch{.name = "taut_back_to_back",
                            .blocks = ceil_div(first.operands.m, c.tile_m()),
                            .threads = 32 * c.warps(),
                            .shared_bytes = c.shared_bytes(),
                            .persistent = true,
                            .tensor_maps = maps};
    const KernelStep step =
        source.compile(launch,
                       "back_to_back::run(static_cast<const First&>(problem), static_cast<const "
                       "Second&>(problem), "
                       "reinterpret_cast<const back_to_back::TensorMaps&>(maps))");
    return {format("back-to-back wgmma, {} rows, {}", c.tile_m(),
                   c.keeps_weights() ? "weights kept" : format("{} stages", c.stages)),
            {estimated_step(request, step, tensor_core_cost(request, 0.6))},
            intermediate_bytes(request, {c.slots > 0 ? second.operands.a.buffer : -1})};
  }
};

OrDeclined<Candidates> back_to_back_candidates(const KernelRequest& request) {
  const auto chain = std::make_shared<const BackToBack>(BackToBack{request});
  return transformed(
      list_configs(request.target, chain->first, chain->second.operands.n,
                   request.sampled(chain->first.operands.m), chain->is_stored()),
      [&](const back_to_back::Config& c) { return Candidate{[=] { return chain->make(c); }}; });
}

}  // namespace

const Family kBackToBack{
    .name = "back_to_back", .candidates = back_to_back_candidates, .find_chain = find_back_to_back};

}  // namespace taut::cuda
