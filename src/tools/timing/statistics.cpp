#include "tools/timing/statistics.h"

#include "base/lists.h"

namespace taut::tools {

Statistics::Statistics(std::vector<double> samples) : sorted_(std::move(samples)) {
  std::ranges::sort(sorted_);
}

double Statistics::sum() const { return std::accumulate(sorted_.begin(), sorted_.end(), 0.0); }

double Statistics::median() const {
  return (sorted_[(sorted_.size() - 1) / 2] + sorted_[sorted_.size() / 2]) / 2;
}

double Statistics::percentile(double percent) const {
  const int above = static_cast<int>((100 - percent) * length(sorted_) / 100);
  return sorted_[std::max(length(sorted_) - 1 - above, 0)];
}

}  // namespace taut::tools
