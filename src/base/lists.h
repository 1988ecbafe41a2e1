// Small helpers for vectors and integers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <vector>

namespace taut {

using std::int64_t;
using Axes = std::vector<int>;

template <class Range>
int length(const Range& items) {
  return static_cast<int>(items.size());
}

template <class Range, class T>
bool contains(const Range& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

/// The position of `item`, which is appended if it is not there yet.
template <class T>
int find_or_add(std::vector<T>& items, const T& item) {
  const auto position = std::find(items.begin(), items.end(), item) - items.begin();
  if (position == length(items)) items.push_back(item);
  return static_cast<int>(position);
}

template <class Range, class Function>
auto transformed(const Range& items, const Function& function) {
  std::vector<std::decay_t<decltype(function(*items.begin()))>> results;
  results.reserve(items.size());
  for (const auto& item : items) results.push_back(function(item));
  return results;
}

template <class T>
std::vector<T> concatenated(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The items from `begin` up to `end`.
template <class T>
std::vector<T> sublist(const std::vector<T>& items, int begin, int end) {
  return {items.begin() + begin, items.begin() + end};
}

/// Item i of the result is `items[order[i]]`.
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Axes& order) {
  return transformed(order, [&](int axis) { return items[axis]; });
}

inline Axes axis_range(int begin, int end) {
  Axes axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

inline Axes inverse(const Axes& order) {
  Axes result(order.size());
  for (int i = 0; i < length(order); ++i) result[order[i]] = i;
  return result;
}

/// For a non-negative `value`.
constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return value / divisor + static_cast<int64_t>(value % divisor != 0);
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace taut
