#include "builder/samples.h"

#include <cmath>

namespace taut::builder {
namespace {

constexpr int kMostStepsEachWay = 5;
/// How far beyond the optimum a size is sampled. Kernels hardly change past that, but memory does.
constexpr int64_t kFarthestFactor = 16;

double ratio_to_limit(Dim symbol, bool upward) {
  const SizeRange range = symbol.atom()->range;
  const int64_t limit =
      upward ? std::min(range.max, range.optimum * (range.max >= kUnbounded ? 4 : kFarthestFactor))
             : range.min;
  return static_cast<double>(std::max<int64_t>(limit, 1)) /
         static_cast<double>(std::max<int64_t>(range.optimum, 1));
}

std::vector<Bindings> ladder(const Bindings& optimum, bool upward) {
  double span = 1;
  for (const auto& size : optimum) span *= ratio_to_limit(size.first, upward);
  const int steps =
      std::min(static_cast<int>(std::lround(std::abs(std::log2(span)) / 2)), kMostStepsEachWay);
  std::vector<Bindings> samples(steps, optimum);
  for (int step = 0; step < steps; ++step) {
    for (auto& [symbol, value] : samples[step]) {
      const double factor = std::pow(ratio_to_limit(symbol, upward), (step + 1.0) / steps);
      value = std::clamp<int64_t>(std::llround(static_cast<double>(value.offset()) * factor),
                                  symbol.min(), symbol.max());
    }
  }
  return samples;
}

}  // namespace

Bindings optimum_sizes(const Dims& symbols) {
  return transformed(symbols, [](Dim symbol) { return std::pair(symbol, Dim(optimum(symbol))); });
}

Bindings optimum_sizes(const ir::Graph& graph) {
  Dims symbols;
  for (const ir::Value input : graph.inputs()) {
    for (const Dim size : input.shape()) collect_variables(size, symbols);
  }
  return optimum_sizes(symbols);
}

std::vector<Bindings> sample_sizes(const Dims& symbols, const std::vector<Guard>& guards) {
  const Bindings middle = optimum_sizes(symbols);
  std::vector<Bindings> samples = ladder(middle, false);
  std::ranges::reverse(samples);
  samples.push_back(middle);
  samples = concatenated(samples, ladder(middle, true));
  std::erase_if(samples, [&](const Bindings& sizes) {
    return std::ranges::any_of(
        guards, [&](const Guard& guard) { return evaluate(guard.zero, sizes) != 0; });
  });
  return samples;
}

}  // namespace taut::builder
