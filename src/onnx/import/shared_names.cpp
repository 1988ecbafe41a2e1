#include "onnx/import/shared_names.h"

#include <set>

#include "ir/constants.h"
#include "ir/match.h"

namespace taut::onnx {
namespace {

/// At small, middling and large sizes, which differ from symbol to symbol.
int count_zeros(Dim value) {
  Dims symbols;
  collect_variables(value, symbols);
  int zeros = 0;
  for (const int64_t unit : {2, 32, 256}) {
    Bindings sizes;
    for (const Dim& symbol : symbols) {
      const int64_t n = length(sizes);
      const int64_t size = unit * (n * n + n + 5);  // so that sums rarely meet by chance
      sizes.emplace_back(symbol, std::clamp(size, symbol.min(), symbol.max()));
    }
    if (evaluate(value, sizes) == 0) ++zeros;
  }
  return zeros;
}

}  // namespace

SharedNames::SharedNames(std::vector<Input> inputs) : inputs_(std::move(inputs)) {
  std::set<std::string> seen;
  for (int input = 0; input < length(inputs_); ++input) {
    if (inputs_[input].has_exact_names || inputs_[input].is_sequence) continue;
    for (int axis = 0; axis < length(inputs_[input].shape); ++axis) {
      const auto* name = std::get_if<std::string>(&inputs_[input].shape[axis]);
      if (name == nullptr) continue;
      axes_.push_back({input, axis, *name, length(axes_)});
      if (!seen.insert(*name).second) ++untied_count_;
    }
  }
}

std::vector<Input> SharedNames::inputs() const {
  std::set<std::string> taken;
  for (const Axis& axis : axes_) taken.insert(axis.name);
  std::set<std::string> seen;
  std::vector<std::string> names;
  std::vector<Input> inputs = inputs_;
  for (const Axis& axis : axes_) {
    std::string name = axis.group < length(names) ? names[axis.group] : axis.name;
    if (axis.group == length(names) && !seen.insert(name).second) {
      name = format("{}_of_{}", name, inputs[axis.input].name);
      while (!taken.insert(name).second) name += "_";
    }
    inputs[axis.input].shape[axis.axis] = names.emplace_back(name);
  }
  return inputs;
}

void SharedNames::begin(const ir::Graph& graph) {
  std::unordered_map<std::string, Value> by_name;
  for (const Value input : graph.inputs()) by_name[input.as<ir::op::Input>()->name] = input;
  for (Axis& axis : axes_) axis.symbol = by_name.at(inputs_[axis.input].name).size(axis.axis);
  ties_.clear();
  caches_.clear();
}

std::vector<int> SharedNames::groups_in(Dim size) const {
  Dims symbols;
  collect_variables(size, symbols);
  std::vector<int> groups;
  for (const Dim& symbol : symbols) {
    const auto found = std::ranges::find(axes_, symbol, &Axis::symbol);
    if (found != axes_.end()) groups.push_back(found->group);
  }
  return groups;
}

Dim SharedNames::as_if_tied(Dim size, const std::vector<int>& groups) const {
  return substitute(size, transformed(groups, [&](int group) {
                      return std::pair(axes_[group].symbol, Dim::symbol("@" + axes_[group].name));
                    }));
}

void SharedNames::tie(int a, int b) {
  const auto [kept, gone] = std::minmax({axes_[a].group, axes_[b].group});
  if (kept == gone || axes_[a].name != axes_[b].name) return;
  --untied_count_;
  ties_.clear();
  for (Axis& axis : axes_) {
    if (axis.group == gone) axis.group = kept;
    const Dim symbol = axes_[axis.group].symbol;
    if (axis.symbol != symbol) ties_.emplace_back(axis.symbol, symbol);
  }
}

/// Ties as few as settle the guard. The simplifier cannot always see that, so it is tried on
/// numbers.
void SharedNames::learn_from_guard(Dim zero) {
  std::vector<int> needed = groups_in(zero);
  if (needed.size() < 2) return;
  const int settled = count_zeros(as_if_tied(zero, needed));
  if (settled == 0) return;
  for (const int group : std::vector<int>(needed)) {
    std::vector<int> others = needed;
    std::erase(others, group);
    if (count_zeros(as_if_tied(zero, others)) >= settled) needed = others;
  }
  for (const int a : needed) {
    for (const int b : needed) tie(a, b);
  }
}

/// Ties each size that an operator takes away to the one of the same name that it brings in.
void SharedNames::tie_replaced(Dim count_before, Dim count_after) {
  const std::vector<int> before = groups_in(substitute(count_before, ties_));
  const std::vector<int> after = groups_in(substitute(count_after, ties_));
  for (const int goes : before) {
    for (const int comes : after) {
      if (!contains(after, goes) && !contains(before, comes)) tie(goes, comes);
    }
  }
}

/// No guard need relate the key/value caches of a decoder's layers. Those that grow alike are tied,
/// so that the layers share their kernels.
void SharedNames::learn_from_cache(Dim size, bool may_keep_size) {
  constexpr int kCacheRank = 4;
  std::vector<int> groups = groups_in(size);
  std::erase_if(groups,
                [&](int group) { return length(inputs_[axes_[group].input].shape) < kCacheRank; });
  if (groups.size() != 1 || (size == axes_[groups[0]].symbol && !may_keep_size)) return;
  const Dim growth = as_if_tied(size, groups);
  const auto found = std::ranges::find(caches_, growth, &std::pair<Dim, int>::first);
  if (found != caches_.end()) return tie(found->second, groups[0]);
  caches_.emplace_back(growth, groups[0]);
}

void SharedNames::learn_from(const Node& node, const Items& results,
                             const std::vector<Guard>& guards) {
  for (const Guard& guard : guards) learn_from_guard(substitute(guard.zero, ties_));
  // Tracing may have fixed a reshape's other sizes, so that no tie settles its guard. And a mask
  // that is gathered at counted positions has no guard.
  const Value result = results.empty() ? Value() : results[0].value;
  if (node.type == "Reshape" && ir::is_any<ir::op::Reshape>(result))
    tie_replaced(result.operand().type().count(), result.type().count());
  if (const Value gather = ir::view_base(result); node.type.starts_with("Gather") &&
                                                  ir::is_any<ir::op::Gather>(gather) &&
                                                  ir::is_made_of_constants(gather.operand(1)))
    tie_replaced(gather.operand().type().count(), gather.type().count());
  const bool attends = node.type.ends_with("Attention");
  if (!attends && node.type != "Concat") return;
  for (int i = attends ? 1 : 0; i < length(results); ++i) {
    const Value cache = results[i].value;
    if (!cache || (!attends && !ir::is_any<ir::op::Concat>(cache))) continue;
    for (int axis = 0; axis < cache.rank(); ++axis) {
      if (attends || axis == cache.as<ir::op::Concat>()->axis)
        learn_from_cache(substitute(cache.size(axis), ties_), attends);
    }
  }
}

Item SharedNames::with_ties(const Item& item) const {
  if (ties_.empty()) return item;
  const auto tied = [&](const Dims& sizes) {
    return transformed(sizes, [&](Dim size) { return substitute(size, ties_); });
  };
  return item.mapped([&](Value x) {
    if (const auto* known = x.as<ir::op::Sizes>())
      return sizes(x.graph(), tied(known->values), known->shape, x.element());
    const Dims shape = tied(x.shape());
    return shape == x.shape() ? x : x.graph().add(ir::op::Reshape{shape}, {x});
  });
}

}  // namespace taut::onnx
