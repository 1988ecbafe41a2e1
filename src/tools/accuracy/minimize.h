#pragma once

#include "base/lists.h"

namespace taut::tools {

/// Drops ever shorter runs of items, the later ones first, for as long as what is left `holds`. In
/// the end no single item can go. One always stays, and `items` itself is never tried.
template <class T, class Predicate>
std::vector<T> minimize(std::vector<T> items, const Predicate& holds) {
  for (int run = length(items); length(items) > 1;) {
    run = (std::min(run, length(items)) + 1) / 2;
    const int before = length(items);
    for (int end = before; end > 0; end -= run) {
      auto rest = concatenated(sublist(items, 0, std::max(end - run, 0)),
                               sublist(items, end, length(items)));
      if (!rest.empty() && holds(rest)) items = std::move(rest);
    }
    if (run == 1 && length(items) == before) break;
  }
  return items;
}

}  // namespace taut::tools
