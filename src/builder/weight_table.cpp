#include "builder/weight_table.h"

#include "ir/text.h"

namespace taut::builder {

int WeightTable::number_of(const Tensor& weight) {
  const auto [entry, is_new] =
      numbers_.emplace(std::tuple(weight.data(), weight.type(), weight.count()), length(weights_));
  if (is_new) weights_.push_back(weight);
  return entry->second;
}

int WeightTable::number_of(const ir::op::Weight& weight) {
  const int known = length(weights_);
  const int number = number_of(weight.tensor);
  if (number == known && weight.recipe) recipes_[number] = weight.recipe;
  return number;
}

std::string WeightTable::print_recipes() {
  if (recipes_.empty()) return {};
  ir::Graph graph;
  std::map<const ir::Recipe*, ir::Value> added;
  const std::function<ir::Value(const std::shared_ptr<const ir::Recipe>&)> add =
      [&](const auto& recipe) {
        ir::Value& value = added[recipe.get()];
        if (!value) value = graph.add(recipe->operation, transformed(recipe->operands, add));
        return value;
      };
  for (const auto& [number, recipe] : recipes_) graph.add_output(format("{}", number), add(recipe));
  return print(graph, {.types = false,
                       .store_weight = [&](const Tensor& weight) { return number_of(weight); }});
}

}  // namespace taut::builder
