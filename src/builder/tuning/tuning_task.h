// What is known of a fusion while it is tuned, and the routine that is made of that.
#pragma once

#include "builder/target.h"

namespace taut::builder {

/// One fusion at one sample of sizes.
struct ShapeSample {
  Problem problem;
  bool is_timed = false;  ///< If not, the first candidate wins.
  Candidates candidates = {};
  std::vector<plan::DeclinedFamily> declined = {};
  std::vector<std::optional<plan::Variant>> made = {};
  std::vector<plan::Variant> finalists = {};  ///< The best first.
  std::vector<plan::Variant> fallbacks = {};  ///< To try in turn, if a library or a GPU refuses.
  double milliseconds = 0;                    ///< The best one's, if there was a choice to time.
};

/// A distinct fusion that the timing cache does not know.
struct TuningTask {
  int routine;
  const ir::Node* node;
  std::string key;
  int uses = 0;  ///< How many of the plan's steps it stands for.
  std::vector<ShapeSample> samples = {};
  /// For each profile: the positions of its samples, by growing work.
  std::vector<std::vector<int>> samples_of_profile = {};
};

/// Fills the routine from each sample's best finalist. A shape bucket ends at the geometric mean of
/// the work of two samples with different winners.
void fill_routine(const TuningTask& task, const Target& target, plan::Routine& routine);

}  // namespace taut::builder
