#pragma once

#include <vector>

namespace taut::tools {

/// Of at least one sample.
class Statistics {
 public:
  explicit Statistics(std::vector<double> samples);

  double min() const { return sorted_.front(); }
  double max() const { return sorted_.back(); }
  double sum() const;
  double mean() const { return sum() / static_cast<double>(sorted_.size()); }
  double median() const;
  /// The least sample that at most `100 - percent` percent of them lie above.
  double percentile(double percent) const;

 private:
  std::vector<double> sorted_;
};

}  // namespace taut::tools
