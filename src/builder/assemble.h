#pragma once

#include <map>
#include <tuple>

#include "builder/tuner.h"

namespace taut::builder {

/// Numbers weights, so that one which several constants show is stored once.
class WeightTable {
 public:
  explicit WeightTable(const std::vector<Tensor>& first = {}) {
    for (const Tensor& weight : first) number_of(weight);
  }

  int number_of(const Tensor& weight) {
    const auto [entry, is_new] = numbers_.emplace(
        std::tuple(weight.data(), weight.type(), weight.count()), length(weights_));
    if (is_new) weights_.push_back(weight);
    return entry->second;
  }

  const std::vector<Tensor>& weights() const { return weights_; }

 private:
  std::map<std::tuple<const void*, DataType, int64_t>, int> numbers_;
  std::vector<Tensor> weights_;
};

/// Gives each value of the fused segments a buffer, and each fusion a task.
plan::Program assemble(const Split& fused, Tuning tuning, WeightTable& weights);

}  // namespace taut::builder
