// Top-k by quickselect, stable sort, and the positions of true elements.
#include "backends/cpu/run/rows.h"

namespace taut::cpu {
namespace {

/// Leaves the `k` first of `count` entries in `best`, in order. Whenever it holds twice as many as
/// it needs, quickselect drops the worse half and sets the bar for the rest. So all but the final
/// sort takes linear time.
template <class EntryAt>
void find_best(int64_t count, int64_t k, const EntryAt& entry_at, std::vector<SortEntry>& best) {
  SortEntry bar{~std::uint64_t{0}, count};
  const auto drop_worst = [&] {
    std::ranges::nth_element(best, best.begin() + k);
    bar = best[k];
    best.resize(k);
  };
  best.clear();
  for (int64_t i = 0; i < count; ++i) {
    const SortEntry entry = entry_at(i);
    if (entry > bar) continue;
    best.push_back(entry);
    if (std::ssize(best) > 2 * k) drop_worst();
  }
  if (std::ssize(best) > k) drop_worst();
  std::ranges::sort(best);
}

void run_top_k(const TopKStep& step, const Bindings& sizes, const runtime::Call& call,
               const LaunchSite& site) {
  const int64_t count = evaluate(step.length, sizes);
  const int64_t inner = evaluate(step.inner, sizes);
  const int64_t k = evaluate(step.k, sizes);
  const Rows slabs{call.buffers[0], step.type, count * inner};
  auto* const result = static_cast<int64_t*>(call.buffers[1]);
  with_meaning(step.type, ir::Function::copy, [&]<class T>(T (*)(T, T)) {
    const auto select = [&](int64_t begin, int64_t end) {
      std::vector<T> values;
      std::vector<SortEntry> best;
      for (int64_t slab = begin; slab < end; ++slab) {
        slabs.read(slab, values);
        for (int64_t column = 0; column < inner; ++column) {
          const auto entry_at = [&](int64_t i) {
            return sort_entry(values[i * inner + column], i, step.descending);
          };
          find_best(count, k, entry_at, best);
          for (int64_t i = 0; i < k; ++i) result[(slab * k + i) * inner + column] = best[i].second;
        }
      }
    };
    run_parallel(site, evaluate(step.outer, sizes), (3 * count + 50 * k) * inner, select);
  });
}

void run_nonzero(const NonZeroStep& step, const Bindings& sizes, const runtime::Call& call,
                 const LaunchSite& /*site*/) {
  const auto* flags = static_cast<const std::uint8_t*>(call.buffers[0]);
  const std::span result(static_cast<int64_t*>(call.buffers[1]), evaluate(step.count, sizes));
  auto next = result.begin();
  for (int64_t i = 0, end = evaluate(step.length, sizes); i < end && next != result.end(); ++i) {
    *next = i;  // without a branch, which would be hard to predict
    next += flags[i] != 0 ? 1 : 0;
  }
  std::fill(next, result.end(), 0);
}

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(TopKStep step) {
  return load_function<TopKStep, run_top_k>(std::move(step));
}

std::unique_ptr<runtime::Kernel> load_step(NonZeroStep step) {
  return load_function<NonZeroStep, run_nonzero>(std::move(step));
}

}  // namespace taut::cpu
