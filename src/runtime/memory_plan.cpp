#include "runtime/memory_plan.h"

#include <map>
#include <set>
#include <tuple>

#include "runtime/backend.h"

namespace taut::runtime {
namespace {

/// A best-fit allocator over a range that grows at its end.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    const auto fit = gaps_by_size_.lower_bound({bytes, 0});
    if (fit != gaps_by_size_.end()) {
      const auto [gap, offset] = *fit;
      remove_gap(offset);
      if (gap > bytes) add_gap(offset + bytes, gap - bytes);
      return offset;
    }
    const int64_t offset = absorb_gap_before(size_);
    size_ = offset + bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (gaps_.contains(end)) end += remove_gap(end);
    const int64_t begin = absorb_gap_before(offset);
    add_gap(begin, end - begin);
  }

 private:
  void add_gap(int64_t offset, int64_t bytes) {
    gaps_[offset] = bytes;
    gaps_by_size_.emplace(bytes, offset);
  }

  int64_t remove_gap(int64_t offset) {
    const int64_t bytes = gaps_.extract(offset).mapped();
    gaps_by_size_.erase({bytes, offset});
    return bytes;
  }

  /// Removes the gap that ends at `end`, if there is one, and returns where the free run starts.
  int64_t absorb_gap_before(int64_t end) {
    const auto after = gaps_.lower_bound(end);
    if (after == gaps_.begin()) return end;
    const auto [offset, bytes] = *std::prev(after);
    return offset + bytes == end ? end - remove_gap(offset) : end;
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> gaps_by_size_;
  int64_t size_ = 0;
};

}  // namespace

MemoryPlan plan_memory(const std::vector<Lifetime>& buffers) {
  // Within a step, buffers are taken, the largest first, before any is given back.
  std::vector<std::tuple<int, bool, int64_t, int>> events;
  for (int i = 0; i < length(buffers); ++i) {
    const int64_t bytes = round_up(buffers[i].bytes, kBufferAlignment);
    if (bytes == 0) continue;
    events.emplace_back(buffers[i].first, false, -bytes, i);
    events.emplace_back(buffers[i].last, true, -bytes, i);
  }
  std::ranges::sort(events);

  Arena arena;
  std::vector<int64_t> offsets(buffers.size(), 0);
  for (const auto& [step, ends, negated_bytes, buffer] : events) {
    if (ends) {
      arena.give_back(offsets[buffer], -negated_bytes);
    } else {
      offsets[buffer] = arena.take(-negated_bytes);
    }
  }
  return {std::move(offsets), arena.size()};
}

}  // namespace taut::runtime
