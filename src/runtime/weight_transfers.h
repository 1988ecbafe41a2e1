// Weight streaming: when a segment's streamed weights are copied, and where to.
#pragma once

#include <optional>

#include "runtime/loaded_weights.h"

namespace taut::runtime {

class CallPlanner;

/// Consecutive tasks form batches that fill one staging slot each, and the batches take the slots
/// in turn. A batch is copied as soon as the last task that used its slot has ended.
class WeightTransfers {
 public:
  struct Step {
    const plan::Task* task;
    int variant;
  };
  /// Within one of the planner's places.
  struct Location {
    int place;
    int64_t offset;
  };

  WeightTransfers(CallPlanner& planner, const Backend& backend, const LoadedWeights& weights,
                  const std::vector<Step>& steps);

  /// Adds the calls that must come before that step's. It is called for each in turn.
  void prepare_for(int step);
  /// Where the step that was last prepared for finds the weight. Nothing if at its own address.
  std::optional<Location> find(const LoadedWeights::Weight& weight) const;

 private:
  struct Batch {
    int first_step = 0, last_step = 0;
    int64_t bytes = 0;
    std::map<const LoadedWeights::Weight*, int64_t> offsets = {};
    std::vector<WeightTransfer::Piece> pieces = {};
  };

  void add_to_batches(int step, const std::vector<const LoadedWeights::Weight*>& streamed,
                      int64_t slot_bytes);
  void add_call(int batch, std::vector<WeightTransfer::Piece> pieces);

  CallPlanner& planner_;
  const Backend& backend_;
  std::vector<Batch> batches_;
  std::vector<int> places_;  ///< Of the slots.
  int started_ = 0;          ///< The number of batches whose copies have been added.
  int current_ = -1;         ///< The last one that has been waited for.
  int step_ = 0;
  const void* last_pool_ = nullptr;  ///< One copy cannot span two allocations.
};

}  // namespace taut::runtime
