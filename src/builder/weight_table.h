#pragma once

#include <map>
#include <tuple>

#include "ir/graph.h"

namespace taut::builder {

/// Numbers weights, so that one which several constants show is stored once.
class WeightTable {
 public:
  explicit WeightTable(const std::vector<Tensor>& first = {}) {
    for (const Tensor& weight : first) number_of(weight);
  }

  int number_of(const Tensor& weight);
  /// Also notes how it was made, if it is new and a refit has to make it again.
  int number_of(const ir::op::Weight& weight);

  /// As `plan::Refitting` has them. It may add constants that they need to the table.
  std::string print_recipes();
  const std::vector<Tensor>& weights() const { return weights_; }

 private:
  std::map<std::tuple<const void*, DataType, int64_t>, int> numbers_;
  std::vector<Tensor> weights_;
  std::map<int, std::shared_ptr<const ir::Recipe>> recipes_;
};

}  // namespace taut::builder
