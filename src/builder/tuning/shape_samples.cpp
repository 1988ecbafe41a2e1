#include "builder/tuning/shape_samples.h"

#include <cmath>

namespace taut::builder {
namespace {

constexpr int kMostStepsEachWay = 5;
/// How far beyond the optimum a size is sampled. Kernels hardly change past that, but memory does.
constexpr int64_t kFarthestFactor = 16;

double ratio_to_limit(const SizeRange& range, bool upward) {
  const int64_t limit =
      upward ? std::min(range.max, range.optimum * (range.max >= kUnbounded ? 4 : kFarthestFactor))
             : range.min;
  return static_cast<double>(std::max<int64_t>(limit, 1)) /
         static_cast<double>(std::max<int64_t>(range.optimum, 1));
}

std::vector<Bindings> geometric_steps(const SizeRanges& ranges, bool upward, int density) {
  double span = 1;
  for (const auto& entry : ranges) span *= ratio_to_limit(entry.second, upward);
  const int steps = std::min(static_cast<int>(std::lround(std::abs(std::log2(span)) * density / 2)),
                             kMostStepsEachWay * density);
  std::vector<Bindings> samples(steps);
  for (int step = 0; step < steps; ++step) {
    for (const auto& [symbol, range] : ranges) {
      const double factor = std::pow(ratio_to_limit(range, upward), (step + 1.0) / steps);
      samples[step].emplace_back(
          symbol, std::clamp<int64_t>(std::llround(static_cast<double>(range.optimum) * factor),
                                      range.min, range.max));
    }
  }
  return samples;
}

}  // namespace

Dims input_symbols(const Split& fused) {
  Dims symbols;
  for (const plan::Port& input : fused.inputs) {
    for (const Dim& size : input.type.shape) collect_variables(size, symbols);
  }
  for (const plan::State& state : fused.states) collect_variables(state.spare, symbols);
  return symbols;
}

SizeRanges ranges_in(const Split& fused, const Profile& profile) {
  return transformed(input_symbols(fused), [&](Dim symbol) {
    for (const plan::Port& input : fused.inputs) {
      const Dims& shape = input.type.shape;
      const auto axis = std::ranges::find(shape, symbol) - shape.begin();
      if (axis == length(shape) || !profile.contains(input.name)) continue;
      const ShapeRange& range = profile.at(input.name);
      const auto held = [&](int64_t size) { return std::clamp(size, symbol.min(), symbol.max()); };
      return std::pair(
          symbol, SizeRange{held(range.min[axis]), held(range.opt[axis]), held(range.max[axis])});
    }
    return std::pair(symbol, symbol.atom()->range);
  });
}

Bindings optimum_sizes(const SizeRanges& ranges) {
  return transformed(
      ranges, [](const auto& entry) { return std::pair(entry.first, Dim(entry.second.optimum)); });
}

Bindings optimum_sizes(const Dims& symbols) {
  return transformed(symbols, [](Dim symbol) { return std::pair(symbol, Dim(optimum(symbol))); });
}

Bindings optimum_sizes(const ir::Graph& graph) {
  Dims symbols;
  for (const ir::Value input : graph.inputs()) {
    for (const Dim& size : input.shape()) collect_variables(size, symbols);
  }
  return optimum_sizes(symbols);
}

std::vector<Bindings> sample_sizes(const SizeRanges& ranges, const std::vector<Guard>& guards,
                                   Effort effort) {
  const int density = effort == Effort::thorough ? 2 : 1;
  std::vector<Bindings> samples = geometric_steps(ranges, false, density);
  std::ranges::reverse(samples);
  samples.push_back(optimum_sizes(ranges));
  samples = concatenated(samples, geometric_steps(ranges, true, density));
  std::erase_if(samples, [&](const Bindings& sizes) {
    return std::ranges::any_of(
        guards, [&](const Guard& guard) { return evaluate(guard.zero, sizes) != 0; });
  });
  return samples;
}

}  // namespace taut::builder
