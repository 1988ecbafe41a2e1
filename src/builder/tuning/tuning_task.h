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
  std::string likeliest = {};  ///< The name of the finalist that its family listed first.
  std::vector<plan::Variant> fallbacks = {};  ///< To try in turn, if a library or a GPU refuses.
  double milliseconds = 0;                    ///< The best one's, if there was a choice to time.
  double links_milliseconds = 0;              ///< Of a chain's links, one after another.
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

/// Whether it is a chain that is better left as its links: one that has no working candidate, is
/// slower over all its samples, or is much slower at one.
bool is_slower_than_links(const TuningTask& task);

/// Fills the routine from each sample's best finalist. A shape bucket ends at the geometric mean of
/// the work of two samples with different winners.
void fill_routine(const TuningTask& task, const Target& target, plan::Routine& routine);

}  // namespace taut::builder
