// The host side of sparse.cuh.
#include "backends/cuda/families/gemm/swapped.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/run/sparse_layout.h"
#include "backends/cuda/run/sparse_weights.h"

namespace taut::cuda {
namespace {

using gemm::SwappedConfig;

plan::Variant make_sparse_gemm(const KernelRequest& request, const GemmOperands& operands,
                               const SparseWeights& weights, const SwappedConfig& config) {
  KernelSource source(request, "backends/cuda/families/sparse/sparse.cuh");
  source.address_function("pieces", source.input(weights.buffer, DataType::uint8));
  const sparse::Piece piece{element_bytes(weights.type)};
  source.constant("kPieceBytes", piece.bytes());
  source.constant("kValueBytes", sparse::kValueBytes);
  source.constant("kMetadataWords", piece.metadata_words());
  const KernelStep kernel =
      compile_swapped_gemm(request, operands, config, source, "sparse::SparseWeights",
                           {.name = "taut_sparse_gemm", .sparse_weights = weights});
  return {"2:4 sparse " + to_string(config),
          {estimated_step(request, kernel, tensor_core_cost(request, 1))}};
}

std::vector<SwappedConfig> sparse_tilings(DataType type) {
  std::vector<SwappedConfig> tilings{{.tile_m = 192, .tile_n = 256, .persistent = true},
                                     {.tile_m = 256, .tile_n = 128, .persistent = true},
                                     {.tile_m = 128, .tile_n = 256, .persistent = true},
                                     {.tile_m = 192, .ping_pong = true, .persistent = true}};
  for (const int most_rows : {32, 128}) {
    for (const SwappedConfig& tiling : small_swapped_tilings(most_rows)) {
      if (tiling.slices == 1) tilings.push_back(tiling);
    }
  }
  for (SwappedConfig& tiling : tilings)
    tiling.column_bytes = sparse::Piece{element_bytes(type)}.bytes() / sparse::kPieceColumns;
  return tilings;
}

bool has_sparse_weights(const KernelRequest& request) {
  return request.problem.sparse_operand >= 0;
}

OrDeclined<Candidates> sparse_candidates(const KernelRequest& request) {
  constexpr int kMost = 4;
  if (const auto declined = request.target.why_no_wgmma()) return *declined;
  const auto operands = as_gemm(request.contraction());
  if (!operands) return operands.declined();
  if (!is_half(operands->type) && !is_quantized(operands->type))
    return decline("it takes 16-bit and 8-bit operands, not {}", operands->type);
  if (operands->a.transposed) return decline("the left operand is not contiguous along K");
  const SparseWeights weights{.buffer = operands->w.buffer,
                              .type = request.contraction().operand(1).element(),
                              .n = operands->n,
                              .k = operands->channels};
  if (compressed_bytes(weights) > storage_bytes(weights.type, weights.n * weights.k))
    return decline("N = {} and K = {} are too small to compress the weights", weights.n, weights.k);
  // Shared memory is the limit: it gives 128 bytes in a cycle, of both operands.
  const auto configs =
      shortlist_swapped_configs(request, *operands, sparse_tilings(operands->type), kMost,
                                [](int tile_m) { return tile_m / 4.0 + 8; });
  return transformed(configs, [&](const SwappedConfig& config) {
    return Candidate{[=] { return make_sparse_gemm(request, *operands, weights, config); }};
  });
}

}  // namespace

const Family kSparseGemm{.name = "sparse",
                         .applies = has_sparse_weights,
                         .candidates = sparse_candidates,
                         .skips_padding = true};

}  // namespace taut::cuda
