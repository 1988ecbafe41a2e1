#include "runtime/weight_transfers.h"

#include "runtime/call_planner.h"

namespace taut::runtime {

WeightTransfers::WeightTransfers(CallPlanner& planner, const Backend& backend,
                                 const LoadedWeights& weights, const std::vector<Step>& steps)
    : planner_(planner), backend_(backend) {
  for (int step = 0; weights.is_streaming() && step < length(steps); ++step) {
    const auto [task, variant] = steps[step];
    std::vector<const LoadedWeights::Weight*> streamed;
    for (int operand = 0; operand < length(task->reads) && !looks_up_rows(*task); ++operand) {
      const LoadedWeights::Weight* weight = weights.find(*task, variant, operand);
      if (weight != nullptr && weight->is_streamed && weight->bytes > 0) streamed.push_back(weight);
    }
    if (!streamed.empty()) add_to_batches(step, streamed, weights.slots().bytes);
  }
  std::vector<int64_t> bytes(std::min(weights.slots().count, length(batches_)));
  for (int i = 0; i < length(batches_); ++i)
    bytes[i % bytes.size()] = std::max(bytes[i % bytes.size()], batches_[i].bytes);
  places_ = transformed(bytes, [&](int64_t size) { return planner.add_place(size); });
}

void WeightTransfers::add_to_batches(int step,
                                     const std::vector<const LoadedWeights::Weight*>& streamed,
                                     int64_t slot_bytes) {
  int64_t more = 0;
  for (const auto* weight : streamed)
    more += !batches_.empty() && batches_.back().offsets.contains(weight) ? 0 : weight->bytes;
  if (batches_.empty() || batches_.back().bytes + more > slot_bytes) batches_.push_back({step});
  Batch& batch = batches_.back();
  batch.last_step = step;
  for (const auto* weight : streamed) {
    if (!batch.offsets.emplace(weight, batch.bytes).second) continue;
    const auto* from = static_cast<const char*>(weight->memory.get());
    const bool follows = !batch.pieces.empty() && last_pool_ == weight->pool &&
                         batch.pieces.back().from + batch.pieces.back().bytes == from;
    if (!follows) batch.pieces.push_back({from, batch.bytes, 0});
    batch.pieces.back().bytes += weight->bytes;
    batch.bytes += weight->bytes;
    last_pool_ = weight->pool;
  }
}

void WeightTransfers::add_call(int batch, std::vector<WeightTransfer::Piece> pieces) {
  const int slot = batch % length(places_);
  planner_.add_call(backend_.prepare_transfer({slot, std::move(pieces)}), {places_[slot]},
                    "weight streaming");
}

void WeightTransfers::prepare_for(int step) {
  step_ = step;
  const auto has_free_slot = [&](int batch) {
    return batch < length(places_) || batches_[batch - length(places_)].last_step < step;
  };
  for (; started_ < length(batches_) && has_free_slot(started_); ++started_)
    add_call(started_, batches_[started_].pieces);
  if (current_ + 1 < length(batches_) && batches_[current_ + 1].first_step == step)
    add_call(++current_, {});
}

std::optional<WeightTransfers::Location> WeightTransfers::find(
    const LoadedWeights::Weight& weight) const {
  if (current_ < 0 || batches_[current_].last_step < step_) return std::nullopt;
  const auto found = batches_[current_].offsets.find(&weight);
  if (found == batches_[current_].offsets.end()) return std::nullopt;
  return Location{places_[current_ % length(places_)], found->second};
}

}  // namespace taut::runtime
