// Winograd's minimal filtering, F(2x2, 3x3) and F(3x3, 3x3), after Lavin and Gray. A thread takes a
// block of tiles through both transforms, with one matrix product for each point between them.
//
// The transforms would spread an infinity or a NaN over its tile, and may overflow where the
// convolution does not. So a run that meets one is done again by the direct kernel.
#include <numeric>

#include "backends/cpu/run/geometry.h"
#include "backends/cpu/run/product.h"
#include "base/tensor.h"

namespace taut::cpu {
namespace {

constexpr int kWinogradTaps = 9, kMostWinogradPoints = 25;

/// A packed matrix for each point, and then the weights as they were given.
struct WinogradFilters {
  int side;  ///< Of the square of points.
  int64_t count, channels;

  explicit WinogradFilters(const WinogradStep& step)
      : side(step.size + 2),
        count(step.convolution.filters().offset()),
        channels(step.convolution.channels().offset()) {}

  int points() const { return side * side; }
  int64_t packed_each() const { return packed_count(channels, count); }
  int64_t given_count() const { return count * kWinogradTaps * channels; }

  /// For each point along one axis: what each tap counts.
  std::vector<std::array<double, 3>> factors() const {
    using simd::kFarPoint, simd::kNearPoint;
    const std::vector<double> finite =
        side == 4 ? std::vector<double>{0, 1, -1}
                  : std::vector<double>{kNearPoint, -kNearPoint, kFarPoint, -kFarPoint};
    auto rows = transformed(finite, [&](double point) {
      double divisor = 1;
      for (const double other : finite) divisor *= other == point ? 1 : point - other;
      return std::array{1 / divisor, point / divisor, point * point / divisor};
    });
    rows.push_back({0, 0, 1});
    return rows;
  }

  runtime::Memory pack(const float* weights) const {
    runtime::Memory memory =
        allocate_host(storage_bytes(DataType::float32, points() * packed_each() + given_count()));
    auto* const packed = static_cast<float*>(memory.get());
    const auto g = factors();
    std::vector<float> matrix(count * channels);
    for (int point = 0; point < points(); ++point) {
      std::array<double, kWinogradTaps> shares{};
      for (int tap = 0; tap < kWinogradTaps; ++tap)
        shares[tap] = g[point / side][tap / 3] * g[point % side][tap % 3];
      for (int64_t filter = 0; filter < count; ++filter) {
        const float* own = weights + filter * kWinogradTaps * channels;
        for (int64_t i = 0; i < channels; ++i) {
          double sum = 0;
          for (int tap = 0; tap < kWinogradTaps; ++tap)
            sum += shares[tap] * own[tap * channels + i];
          matrix[filter * channels + i] = static_cast<float>(sum);
        }
      }
      pack_panels(matrix.data(), channels, count, 1, channels, packed + point * packed_each());
    }
    std::copy_n(weights, given_count(), packed + points() * packed_each());
    return memory;
  }
};

class WinogradLaunch : public Launch {
 public:
  WinogradLaunch(const WinogradStep& step, const Bindings& sizes)
      : step_(step),
        filters_(step),
        geometry_(step.convolution, sizes),
        down_(ceil_div(geometry_.result[1], step.size)),
        across_(ceil_div(geometry_.result[2], step.size)),
        tiles_(evaluate(step.convolution.result_shape[0], sizes) * down_ * across_),
        zeros_(filters_.channels),
        direct_kernel_(load_step(ConvolutionStep{step.convolution, step.epilogue})),
        direct_(direct_kernel_->prepare(sizes)) {}

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    if (tiles_ == 0) return;
    // A residual that is updated in place would not be there for a second try.
    const BoundEpilogue epilogue = BoundEpilogue::of(step_.epilogue, call);
    if (epilogue.residual == epilogue.result) return run_directly(call, site);
    // Each block reads all the weights, and its transformed inputs should stay in L2.
    constexpr int64_t kBlockFloats = 1 << 16, kFewestTiles = 30;
    const int64_t most =
        std::max(kFewestTiles, kBlockFloats / filters_.points() / filters_.channels);
    const int64_t groups = ceil_div(tiles_, simd::kTileRows);
    int64_t blocks = ceil_div(tiles_, most);
    if (blocks >= site.threads) blocks = std::min(round_up(blocks, site.threads), groups);
    const int64_t width = simd::panel_width();
    const int64_t panels = ceil_div(filters_.count, width);
    const int64_t shares =
        blocks >= site.threads
            ? 1
            : std::min<int64_t>(panels, site.threads / std::gcd(blocks, int64_t{site.threads}));

    std::atomic<bool> is_finite = true;
    const int64_t cost = tiles_ / blocks * filters_.points() * filters_.packed_each() / shares / 32;
    run_parallel(site, blocks * shares, cost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const auto tile = [&](int64_t block) {
          return std::min(groups * block / blocks * simd::kTileRows, tiles_);
        };
        const auto filter = [&](int64_t share) {
          return std::min(panels * share / shares * width, filters_.count);
        };
        if (!run_block(call, {tile(i / shares), tile(i / shares + 1)},
                       {filter(i % shares), filter(i % shares + 1)}))
          is_finite = false;
      }
    });
    if (!is_finite) run_directly(call, site);
  }

 private:
  struct Range {
    int64_t begin, end;

    int64_t count() const { return end - begin; }
  };

  /// Calls `visit` for a square of `side` pixels at a tile's corner, with the number of each in an
  /// image of these `extents`, or -1 outside it.
  template <class Visitor>
  void for_each_pixel(int64_t tile, int side, const Geometry::Triple& extents,
                      const Geometry::Triple& padding, const Visitor& visit) const {
    const int64_t image = tile / across_ / down_;
    const int64_t top = tile / across_ % down_ * step_.size - padding[1];
    const int64_t left = tile % across_ * step_.size - padding[2];
    for (int64_t y = top; y < top + side; ++y) {
      for (int64_t x = left; x < left + side; ++x) {
        const bool is_inside = y >= 0 && y < extents[1] && x >= 0 && x < extents[2];
        visit(is_inside ? (image * extents[1] + y) * extents[2] + x : -1);
      }
    }
  }

  bool run_block(const runtime::Call& call, Range tiles, Range all_filters) const {
    constexpr int64_t kMostFilters = 64,
                      kLine = 16;  // a spare line keeps the points in different sets of the cache
    const int64_t channels = filters_.channels;
    const int64_t input_stride = round_up(tiles.count() * channels, 2 * kLine) + kLine;
    const int64_t result_stride = tiles.count() * kMostFilters + kLine;
    float* const inputs = thread_scratch(filters_.points() * (input_stride + result_stride));
    float* const results = inputs + filters_.points() * input_stride;

    const auto* input = static_cast<const float*>(call.buffers[step_.convolution.input]);
    for (int64_t i = 0; i < tiles.count(); ++i) {
      std::array<const float*, kMostWinogradPoints> patch{};
      const float** next = patch.data();
      for_each_pixel(
          tiles.begin + i, filters_.side, geometry_.input, geometry_.pad_before,
          [&](int64_t pixel) { *next++ = pixel < 0 ? zeros_.data() : input + pixel * channels; });
      simd::transform_patch(step_.size, patch.data(), channels, inputs + i * channels,
                            input_stride);
    }

    const auto* packed = static_cast<const float*>(call.buffers[step_.convolution.weights]);
    bool is_finite = true;
    for (int64_t first = all_filters.begin; first < all_filters.end; first += kMostFilters) {
      const Range filters{first, std::min(first + kMostFilters, all_filters.end)};
      for (int point = 0; point < filters_.points(); ++point) {
        const auto locate = [rows = inputs + point * input_stride, channels](
                                int64_t row, const float** runs) { *runs = rows + row * channels; };
        const float* weights = packed + point * filters_.packed_each() + first * channels;
        multiply({.rows = tiles.count(),
                  .columns = filters.count(),
                  .depth = channels,
                  .locate = locate,
                  .packed = weights,
                  .epilogue = {.result = results + point * result_stride},
                  .stride = filters.count(),
                  .ahead = weights + filters_.packed_each()});
      }
      is_finite &= finish(call, tiles, filters, results, result_stride);
    }
    return is_finite;
  }

  bool finish(const runtime::Call& call, Range tiles, Range filters, const float* results,
              int64_t stride) const {
    const BoundEpilogue epilogue = BoundEpilogue::of(step_.epilogue, call, 0, filters.begin);
    const simd::Map activate = epilogue.map();
    bool is_finite = true;
    for (int64_t i = 0; i < tiles.count(); ++i) {
      std::array<int64_t, kMostWinogradPoints> starts{};
      int count = 0;
      for_each_pixel(tiles.begin + i, step_.size, geometry_.result, {}, [&](int64_t pixel) {
        starts[count++] = pixel < 0 ? -1 : pixel * filters_.count;
      });
      is_finite &= simd::transform_result({.size = step_.size,
                                           .rows = results + i * filters.count(),
                                           .stride = stride,
                                           .channels = filters.count(),
                                           .pixels = starts.data(),
                                           .result = epilogue.result,
                                           .start = epilogue.residual,
                                           .bias = epilogue.bias});
      for (int pixel = 0; activate != nullptr && pixel < count; ++pixel) {
        if (starts[pixel] < 0) continue;
        float* const own = epilogue.result + starts[pixel];
        activate(own, own, own, filters.count());
      }
    }
    return is_finite;
  }

  void run_directly(runtime::Call call, const LaunchSite& site) const {
    const runtime::Memory workspace = allocate_host(direct_->workspace_bytes());
    call.workspace = workspace.get();
    void*& weights = call.buffers[step_.convolution.weights];
    weights = static_cast<float*>(weights) + filters_.points() * filters_.packed_each();
    static_cast<const Launch&>(*direct_).run(call, site);
  }

  const WinogradStep& step_;
  WinogradFilters filters_;
  Geometry geometry_;
  int64_t down_, across_, tiles_;
  std::vector<float> zeros_;
  std::unique_ptr<runtime::Kernel> direct_kernel_;
  std::unique_ptr<runtime::Launch> direct_;
};

class WinogradKernel : public SimpleKernel<WinogradStep, WinogradLaunch> {
 public:
  using SimpleKernel::SimpleKernel;

  std::optional<int> packed_buffer() const override { return step().convolution.weights; }
  runtime::Memory pack(const void* contents) const override {
    return WinogradFilters(step()).pack(static_cast<const float*>(contents));
  }
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(WinogradStep step) {
  return std::make_unique<WinogradKernel>(std::move(step));
}

}  // namespace taut::cpu
