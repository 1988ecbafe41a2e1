// The host side of mma_gemm.cuh.
#include "backends/cuda/compile/statements.h"
#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

constexpr int kWarps = 4, kBlocksPerSm = 4;

/// What one warp computes.
struct WarpTile {
  int rows;     ///< A multiple of 16.
  int columns;  ///< A multiple of 32.

  bool operator==(const WarpTile&) const = default;
};

Dim warp_count(const GemmOperands& operands, WarpTile tile) {
  return operands.batch * operands.groups * ceil_div(operands.m, tile.rows) *
         ceil_div(operands.n, tile.columns);
}

plan::Variant make_mma_gemm(const KernelRequest& request, const GemmOperands& operands,
                            WarpTile tile) {
  KernelSource source(request, "backends/cuda/families/gemm/mma_gemm.cuh");
  operands.write(source);
  source.constant("kWarpTilesM", tile.rows / 16);
  source.constant("kWarpTilesN", tile.columns / 32);
  operands.write_addresses(source);
  write_vector_epilogue(source, request, operands.sizes(), lanes_dividing(operands.n, 8));

  const KernelStep launch{.name = "taut_gemm_mma",
                          .blocks = ceil_div(warp_count(operands, tile), kWarps),
                          .threads = 32 * kWarps};
  KernelCost cost = tensor_core_cost(request, 0.5);
  // Each warp reads its own rows of both operands, and L1 serves about half of that.
  cost.cache_bytes =
      cost.operations * element_bytes(operands.type) * (1.0 / tile.rows + 1.0 / tile.columns) / 2;
  return {
      format("mma {}x{} a warp", tile.rows, tile.columns),
      {estimated_step(request, source.compile(launch, "mma_gemm(problem)", kBlocksPerSm), cost)}};
}

/// The largest tiles that waste few columns and still fill the device.
std::vector<WarpTile> shortlist_warp_tiles(const KernelRequest& request,
                                           const GemmOperands& operands) {
  constexpr WarpTile kSmallest{.rows = 16, .columns = 32};
  std::vector<WarpTile> tiles{{.rows = 64, .columns = 32},
                              {.rows = 16, .columns = 96},
                              {.rows = 32, .columns = 64},
                              {.rows = 32, .columns = 32},
                              kSmallest};
  const int64_t columns = round_up(operands.n, 32);
  std::erase_if(tiles, [&](WarpTile tile) {
    const bool is_too_few =
        request.sampled(warp_count(operands, tile)) < 8 * request.target.sm_count;
    return tile != kSmallest && (is_too_few || round_up(columns, tile.columns) > columns * 9 / 8);
  });
  tiles.resize(std::min<std::size_t>(tiles.size(), 3));
  return tiles;
}

OrDeclined<Candidates> mma_gemm_candidates(const KernelRequest& request) {
  const auto operands = as_gemm(request.contraction());
  if (!operands) return operands.declined();
  if (operands->type == DataType::float32) return decline("it has no kernel for float32");
  if (operands->a.transposed || operands->w.transposed)
    return decline("the {} operand is not contiguous along K",
                   operands->a.transposed ? "left" : "right");

  if (const auto declined = why_no_tensor_cores(request)) return *declined;

  // A larger one needs shared memory to reach the rate of the tensor cores.
  const int64_t k = operands->taps * operands->channels;
  const int64_t k_bytes = k * element_bytes(operands->type);
  if (k_bytes > 256 && (operands->n > 48 || k_bytes > 640))
    return decline("it is for a small K or N, not K = {} and N = {}", k, operands->n);
  return transformed(shortlist_warp_tiles(request, *operands), [&](WarpTile tile) {
    return Candidate{[=] { return make_mma_gemm(request, *operands, tile); }};
  });
}

}  // namespace

const Family kMmaGemm{.name = "gemm/mma",
                      .applies = is_gemm,
                      .candidates = mma_gemm_candidates,
                      .needs_dense_weights = true};

}  // namespace taut::cuda
