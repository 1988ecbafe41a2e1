// The host side of stockham_fft.cuh.
#include <cmath>

#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/families/list.h"
#include "ir/composites/fft.h"

namespace taut::cuda {
namespace {

using ir::op::Fft;

Dim transform_count(ir::Value signal) {
  return product(sublist(signal.shape(), 0, signal.rank() - 2));
}

DataType working_type(ir::Value signal) {
  return Fft::working_type(signal.element(), transform_count(signal), signal.size(-2));
}

/// In both buffers of shared memory.
int bytes_per_point(ir::Value signal) { return 4 * element_bytes(working_type(signal)); }

/// Any other transform is a matmul if it is short, and otherwise a loop.
bool has_stockham_kernel(const TargetGpu& target, ir::Value composite) {
  if (!ir::is_any<Fft>(composite) || !is_real(composite.element())) return false;
  const ir::Value signal = composite.operand();
  int64_t length = signal.size(-2).constant().value_or(0);
  if (length == 0 || length > target.architecture.portable_shared_bytes() / bytes_per_point(signal))
    return false;
  for (const int radix : {2, 3, 5}) {
    while (length % radix == 0) length /= radix;
  }
  return length == 1;
}

plan::Variant make_stockham_fft(const KernelRequest& request) {
  constexpr int64_t kPointsPerBlock = 1024;
  constexpr double kInstructionsPerHalving = 25;  // of a point, with its twiddle factors
  const ir::Value signal = request.anchor().operand();
  const Fft& fft = *request.anchor().as<Fft>();
  const Dim count = transform_count(signal);
  const int64_t length = signal.size(-2).max();
  const int64_t rows = std::max<int64_t>(kPointsPerBlock / length, 1);

  KernelSource source(request, "backends/cuda/families/fft/stockham_fft.cuh");
  source.line("using Element = {};", short_name(signal.element()));
  source.line("using Real = {};", short_name(working_type(signal)));
  source.constant("kLength", length);
  source.constant("kRows", rows);
  source.constant("kIsComplex", signal.size(-1) == 2);
  source.constant("kIsInverse", fft.inverse);
  source.size_function("rows", count);
  source.size_function("bins", fft.bins);
  source.address_function("from", source.input(0, signal.element()));
  source.address_function("to", source.output(1, signal.element()));
  const KernelStep launch{
      .name = "taut_stockham_fft",
      .blocks = ceil_div(count, rows),
      .threads = length > kPointsPerBlock ? 512 : 256,
      .shared_bytes = static_cast<int>(rows * length) * bytes_per_point(signal)};
  KernelCost cost = ideal_cost(request);
  cost.operations = static_cast<double>(request.sampled(count) * length) * std::log2(length) *
                    kInstructionsPerHalving;
  return {format("Stockham FFT in {}", working_type(signal)),
          {estimated_step(request, source.compile(launch, "stockham_fft(problem)"), cost)}};
}

bool is_fft(const KernelRequest& request) { return ir::is_any<Fft>(request.anchor()); }

OrDeclined<Candidates> fft_candidates(const KernelRequest& request) {
  return Candidates{{[request] { return make_stockham_fft(request); }}};
}

}  // namespace

const Family kFft{
    .name = "fft", .applies = is_fft, .candidates = fft_candidates, .keeps = has_stockham_kernel};

}  // namespace taut::cuda
