#include "backends/cuda/families/weight_only/operands.h"

#include <array>
#include <bit>

#include "backends/cuda/families/weight_only/parameters_config.h"

namespace taut::cuda {

bool has_quantized_weights(const KernelRequest& request) {
  return static_cast<bool>(find_packed_weights(request.contraction()));
}

void write_packed_weights(KernelSource& source, const loop::PackedWeights& weights) {
  const auto& [values, scales, zeros] = std::array{weights.values, weights.scales, weights.zeros};
  source.line("using Packed = {};", short_name(values.type));
  source.line("using Scale = {};", short_name(scales.type));
  source.line("using Zero = {};", short_name(zeros.type));
  source.constant("kBits", weights.bits);
  source.constant("kBlock", std::min(weights.block, weights.length));
  source.constant("kHasZeros", zeros.buffer >= 0);
  source.address_function("packed", source.input(values.buffer, values.type));
  source.address_function("scales", source.input(scales.buffer, scales.type));
  if (zeros.buffer >= 0) source.address_function("zeros", source.input(zeros.buffer, zeros.type));
  source.line("TAUT_DEVICE Scale scale(Index block) const {{ return scales()[block]; }}");
  source.line("TAUT_DEVICE Zero zero(Index block) const {{ return {}; }}",
              zeros.buffer >= 0 ? "zeros()[block]" : std::to_string(weights.default_zero_point));
}

std::optional<Declined> why_no_weight_chunks(const KernelRequest& request,
                                             const loop::PackedWeights& weights) {
  const int64_t chunk = 128 / weights.bits;
  if (weights.length % chunk != 0)
    return decline("K = {} weights of {} bits is not a multiple of 16 bytes", weights.length,
                   weights.bits);
  if (weights.block % chunk != 0 && weights.block < weights.length)
    return decline("a block of {} weights of {} bits is not a multiple of 16 bytes", weights.block,
                   weights.bits);
  // They may be read before the previous kernel has ended.
  const auto is_constant = [&](const loop::PackedWeights::Part& part) {
    return part.buffer < 0 || request.problem.is_weight[part.buffer];
  };
  if (!std::ranges::all_of(std::array{weights.values, weights.scales, weights.zeros}, is_constant))
    return decline("the weights, their scales or their zero points are not constants");
  return std::nullopt;
}

std::optional<Declined> WeightOnlyOperands::why_no_parameter_table() const {
  if (weights.row_blocks() == 1 || std::has_single_bit<std::uint64_t>(weights.block))
    return std::nullopt;
  return decline("a block has {} weights, which is not a power of two", weights.block);
}

int WeightOnlyOperands::parameter_bytes(int64_t span_k) const {
  const auto row_blocks = static_cast<int>(weights.row_blocks());
  const auto blocks = static_cast<int>(row_blocks == 1 ? 1 : ceil_div(span_k, weights.block));
  const auto bytes_of = [&](const loop::PackedWeights::Part& part) {
    const weight_only::ParameterWindow window{element_bytes(part.type), row_blocks, blocks};
    return part.buffer < 0 ? 0 : window.pitch();
  };
  return bytes_of(weights.scales) + bytes_of(weights.zeros);
}

void WeightOnlyOperands::write_weights(KernelSource& source) const {
  source.constant("kK", weights.length);
  write_packed_weights(source, weights);
}

OrDeclined<WeightOnlyOperands> as_weight_only_gemm(const KernelRequest& request) {
  const loop::PackedWeights weights = *codegen::as_packed_weights(request.contraction());
  const auto operands = as_gemm(request.contraction());
  if (!operands) return operands.declined();
  if (!is_half(operands->type)) return decline("it takes 16-bit floats, not {}", operands->type);
  if (operands->a.transposed) return decline("the left operand is not contiguous along K");
  if (const auto declined = why_no_weight_chunks(request, weights)) return *declined;
  return WeightOnlyOperands{*operands, weights};
}

}  // namespace taut::cuda
