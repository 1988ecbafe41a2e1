// Greedy non-maximum suppression. A heap gives the boxes by score, so those past the limit are
// never sorted. The survivors are in a spatial hash, so a box is compared only with those near it.
#include <array>
#include <limits>

#include "backends/cpu/run/rows.h"

namespace taut::cpu {
namespace {

struct Box {
  std::array<float, 4> edges = {};  ///< The low corner, then the high one.
  float area = 0;
  int label = 0;

  double width(int axis) const { return double{edges[axis + 2]} - edges[axis]; }
  double center(int axis) const { return (double{edges[axis + 2]} + edges[axis]) / 2; }
};

Box finite_box(const float* edges, int label) {
  const float area = (edges[2] - edges[0]) * (edges[3] - edges[1]);
  if (!std::isfinite(area)) return {.label = label};
  return {{edges[0], edges[1], edges[2], edges[3]}, area, label};
}

/// It rounds as the composite's decomposition does.
float intersection_over_union(const Box& a, const Box& b) {
  const auto shared = [&](int low) {
    return std::max(
        std::min(a.edges[low + 2], b.edges[low + 2]) - std::max(a.edges[low], b.edges[low]), 0.0F);
  };
  const float common = shared(0) * shared(1);
  return common / std::max(a.area + b.area - common, 1e-30F);
}

/// Boxes, in buckets by the cell of a grid that their center is in.
class Survivors {
 public:
  Survivors(float threshold, std::array<double, 2> cell_size, int64_t most)
      : threshold_(threshold),
        cell_size_(cell_size),
        last_in_bucket_(std::bit_ceil<std::uint64_t>(4 * most), -1) {}

  int64_t count() const { return std::ssize(boxes_); }

  void add(const Box& box) {
    int64_t& last = last_in_bucket_[bucket(cell(box.center(0), 0), cell(box.center(1), 1))];
    earlier_in_bucket_.push_back(std::exchange(last, count()));
    boxes_.push_back(box);
    for (const int axis : {0, 1}) widest_[axis] = std::max(widest_[axis], box.width(axis));
  }

  bool suppress(const Box& box) const {
    const auto suppresses = [&](const Box& survivor) {
      return survivor.label == box.label && intersection_over_union(survivor, box) > threshold_;
    };
    const auto [left, right] = cells_in_reach(box, 0);
    const auto [top, bottom] = cells_in_reach(box, 1);
    if ((right - left + 1) * (bottom - top + 1) > count())
      return std::ranges::any_of(boxes_, suppresses);
    for (int64_t y = top; y <= bottom; ++y) {
      for (int64_t x = left; x <= right; ++x) {
        for (int64_t i = last_in_bucket_[bucket(x, y)]; i >= 0; i = earlier_in_bucket_[i]) {
          if (suppresses(boxes_[i])) return true;
        }
      }
    }
    return false;
  }

 private:
  int64_t cell(double coordinate, int axis) const {
    return static_cast<int64_t>(std::clamp(coordinate / cell_size_[axis], -0x1p30, 0x1p30) +
                                0x1p30);
  }

  std::size_t bucket(int64_t x, int64_t y) const {
    const std::uint64_t mixed = static_cast<std::uint64_t>(x << 31 ^ y) * 0x9e3779b97f4a7c15;
    return (mixed >> 32) & (last_in_bucket_.size() - 1);
  }

  /// The first and the last along an axis that may hold a survivor which suppresses the box. If two
  /// boxes overlap by more than t, so do their extents along each axis. Their centers are then less
  /// than (1 - t) / 2t of either's width apart.
  std::pair<int64_t, int64_t> cells_in_reach(const Box& box, int axis) const {
    constexpr double kMargin = 1e-3;  // far above any rounding
    const double width = std::max(box.width(axis), 0.0);
    double reach = std::numeric_limits<double>::infinity();
    if (threshold_ >= 0) reach = (width + widest_[axis]) * (0.5 + kMargin);  // they must intersect
    if (const double t = std::min<double>(threshold_, 1) - kMargin; t > 0)
      reach = std::min(reach, width * (1 - t) / (2 * t));
    return {cell(box.center(axis) - reach, axis), cell(box.center(axis) + reach, axis)};
  }

  float threshold_;
  std::array<double, 2> cell_size_, widest_ = {};
  std::vector<Box> boxes_;
  std::vector<int64_t> last_in_bucket_, earlier_in_bucket_;  ///< Positions in `boxes_`, or -1.
};

/// The operands of one group.
struct NmsGroup {
  const float *boxes, *scores;
  const std::uint8_t* eligible;
  const int* classes;  ///< Null if it has none.
  int64_t count;

  Box box(int64_t i) const {
    return finite_box(boxes + 4 * i, classes != nullptr ? classes[i] : 0);
  }
};

/// Half the median width of a sample of the boxes.
double cell_size(const NmsGroup& group, const std::vector<SortEntry>& entries, int axis) {
  std::array<double, 15> widths{};
  for (std::size_t i = 0; i < widths.size(); ++i)
    widths[i] = group.box(entries[i * entries.size() / widths.size()].second).width(axis);
  std::ranges::sort(widths);
  return std::max(widths[widths.size() / 2] / 2, 1e-30);
}

/// Writes the positions of the first survivors, as many as there are or as fit.
void suppress_group(const NmsGroup& group, float threshold, int64_t candidates,
                    std::span<int64_t> result) {
  std::vector<SortEntry> heap;
  for (int64_t i = 0; i < group.count; ++i) {
    if (group.eligible[i] != 0) heap.push_back(sort_entry<double>(group.scores[i], i, true));
  }
  if (heap.empty()) return;
  Survivors survivors(threshold, {cell_size(group, heap, 0), cell_size(group, heap, 1)},
                      std::min(std::ssize(heap), std::ssize(result)));
  std::ranges::make_heap(heap, std::greater());
  for (; candidates > 0 && !heap.empty() && survivors.count() < std::ssize(result); --candidates) {
    const int64_t position = heap.front().second;
    std::ranges::pop_heap(heap, std::greater());
    heap.pop_back();
    const Box box = group.box(position);
    if (survivors.suppress(box)) continue;
    result[survivors.count()] = position;
    survivors.add(box);
  }
}

void run_nms(const NmsStep& step, const Bindings& sizes, const runtime::Call& call,
             const LaunchSite& site) {
  const auto operand = [&]<class T>(int buffer, int64_t offset, T /*type*/) {
    return buffer < 0 ? nullptr : static_cast<const T*>(call.buffers[buffer]) + offset;
  };
  const int64_t groups = evaluate(step.groups, sizes);
  const int64_t count = evaluate(step.count, sizes);
  const int64_t rows = evaluate(step.rows, sizes);
  const int64_t candidates = evaluate(step.candidates, sizes);
  const float threshold = *operand(step.threshold, 0, float{});
  const int64_t limit =
      step.limit < 0 ? rows : std::clamp<int64_t>(*operand(step.limit, 0, int64_t{}), 0, rows);
  const auto suppress = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const NmsGroup group{
          operand(step.boxes, 4 * count * (step.shares_boxes ? i / groups : i), float{}),
          operand(step.scores, count * i, float{}),
          operand(step.eligible, count * i, std::uint8_t{}),
          operand(step.classes, count * i, int{}), count};
      const std::span result(static_cast<int64_t*>(call.buffers[step.result]) + i * rows, rows);
      std::ranges::fill(result, -1);
      suppress_group(group, threshold, candidates, result.first(limit));
    }
  };
  run_parallel(site, evaluate(step.images, sizes) * groups, 2 * count + 100 * limit, suppress);
}

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(NmsStep step) {
  return load_function<NmsStep, run_nms>(std::move(step));
}

}  // namespace taut::cpu
