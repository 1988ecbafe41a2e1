#include "backends/cuda/families/experts/operands.h"

#include <cmath>

#include "backends/cuda/families/weight_only/operands.h"

namespace taut::cuda {

ExpertOperands::ExpertOperands(const KernelRequest& request)
    : type(request.anchor().operand().element()),
      experts(request.anchor().operand(1).size(0).offset()),
      n(request.anchor().operand(1).size(1).offset()),
      k(request.anchor().operand(1).size(2).offset()),
      pairs(request.anchor().operand(2).type().count()),
      packed(codegen::as_packed_weights(request.anchor())),
      request_(request) {}

double ExpertOperands::pairs_per_expert() const {
  return static_cast<double>(sampled_pairs()) / std::max(expected_experts(request_), 1.0);
}

bool ExpertOperands::needs_sort() const {
  // Without a sort, most blocks of a popular expert start only to find that they have no tile.
  return sampled_pairs() > 256 || pairs_per_expert() > 4;
}

std::optional<Declined> ExpertOperands::why_unaligned() const {
  if (k * element_bytes(type) % 16 == 0) return std::nullopt;
  return decline("K = {} elements of {} bytes is not a multiple of 16 bytes", k,
                 element_bytes(type));
}

int ExpertOperands::add_scratch(plan::Variant& variant, const Dim& bytes) const {
  variant.scratch_bytes.push_back(bytes);
  return length(request_.fusion().region->inputs()) + length(variant.scratch_bytes);
}

KernelSource ExpertOperands::begin(const std::string& header, const ExpertTile& tile,
                                   plan::Variant& variant) const {
  const ir::Value anchor = request_.anchor();
  KernelSource source(request_, header);
  // Every kernel of the variant includes the one header.
  source.define("TAUT_WGMMA_N", tile.columns);
  source.line("using Element = {};", short_name(type));
  source.constant("kExperts", experts);
  source.constant("kN", n);
  source.constant("kK", k);
  source.constant("kRows", tile.rows);
  source.constant("kColumns", tile.columns);
  source.constant("kIsSorted", tile.is_sorted);
  source.constant("kIsPacked", packed.has_value());
  source.size_function("pairs", pairs);
  source.size_function("choices", anchor.size(1));
  source.size_function("slots", slots(tile));
  source.address_function("x", source.input(codegen::buffer_of(anchor.operand(0)), type));
  source.address_function("chosen",
                          source.input(codegen::buffer_of(anchor.operand(2)), DataType::int64));
  source.address_function("result",
                          source.output(length(anchor.graph().inputs()), DataType::float32));
  if (!tile.is_sorted) return source;

  constexpr int kSortThreads = 1024;
  source.address_function("order", source.output(add_scratch(variant, 8 * pairs), DataType::int64));
  source.address_function("tiles",
                          source.output(add_scratch(variant, 24 * slots(tile)), DataType::int64));
  const KernelStep sort{
      .name = "taut_sort_by_expert", .blocks = min(pairs, 1) * experts, .threads = kSortThreads};
  const auto count = static_cast<double>(sampled_pairs());
  variant.steps.push_back(estimated_step(request_, source.compile(sort, "sort_pairs(problem)"),
                                         {.memory_bytes = 16 * count,
                                          .cache_bytes = 16 * count * static_cast<double>(experts),
                                          .round_trips = 2 + count / kSortThreads / 2}));
  return source;
}

void ExpertOperands::write_weights(KernelSource& source) const {
  if (packed) return write_packed_weights(source, *packed);
  source.address_function("weights",
                          source.input(codegen::buffer_of(request_.anchor().operand(1)), type));
}

KernelCost ExpertOperands::cost(const ExpertTile& tile, bool uses_tensor_cores,
                                double efficiency) const {
  const double tiles = expected_experts(request_) * std::ceil(pairs_per_expert() / tile.rows);
  const auto weights = static_cast<double>(round_up(n, tile.columns) * k);
  const double bytes = element_bytes(type);
  const double rows = std::min<double>(tile.rows, pairs_per_expert());
  return {.memory_bytes = ideal_expert_cost(request_).memory_bytes,
          .cache_bytes = tiles * weights *
                         ((packed ? packed->bits / 8.0 : bytes) + bytes * rows / tile.columns),
          .operations = tiles * tile.rows * weights,
          .uses_tensor_cores = uses_tensor_cores,
          .efficiency = efficiency};
}

}  // namespace taut::cuda
