// Runs any tail on a contraction's rows while they are in the cache. What passes between the two
// stays in a buffer of the thread's own.
#include "backends/cpu/run/interpreter.h"
#include "backends/cpu/run/product.h"

namespace taut::cpu {
namespace {

class BandedLaunch : public Launch {
 public:
  BandedLaunch(const BandedStep& step, const runtime::Kernel& head, const Bindings& sizes)
      : scratch_(step.scratch), head_(head.prepare(sizes)), tail_(step.tail, sizes) {}

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    constexpr int64_t kBandElements = 1 << 15, kFewestRows = 24, kMostRows = 264;
    const int64_t rows = tail_.extents[0];
    const int64_t columns = tail_.extents[1];
    if (rows < kFewestRows * site.threads) {  // the threads must share the columns too
      head().run(call, site);
      return run_parallel(site, rows, 2 * columns, [&](int64_t begin, int64_t end) {
        Interpreter interpreter(tail_, call, site);
        run_tail(interpreter, begin, end);
      });
    }

    const int64_t most =
        std::clamp(kBandElements / std::max<int64_t>(columns, 1), 2 * kFewestRows, kMostRows);
    const int64_t bands = round_up(ceil_div(rows, most), site.threads);
    const int64_t tiles = ceil_div(rows, simd::kTileRows);
    const auto first_row = [&](int64_t band) {
      return std::min(tiles * band / bands * simd::kTileRows, rows);
    };
    run_parallel(site, bands, 2 * most * columns, [&](int64_t begin, int64_t end) {
      runtime::Call own = call;
      Interpreter interpreter(tail_, own, site);
      for (int64_t band = begin; band < end; ++band) {
        const int64_t first = first_row(band);
        const int64_t count = first_row(band + 1) - first;
        if (scratch_ >= 0)
          own.buffers[scratch_] = thread_scratch(count * columns) - first * columns;
        head().run_rows(own, first, count);
        run_tail(interpreter, first, first + count);
      }
    });
  }

 private:
  const RowLaunch& head() const { return static_cast<const RowLaunch&>(*head_); }

  void run_tail(Interpreter& interpreter, int64_t first, int64_t end) const {
    const TileShape tile = tail_.largest_tile;
    const int64_t columns = tail_.extents[1];
    for (int64_t row = first; row < end; row += tile.rows) {
      for (int64_t column = 0; column < columns; column += tile.width) {
        interpreter.variables()[0] = row;
        interpreter.variables()[1] = column;
        interpreter.run(tail_.phases[0].once,
                        {std::min(tile.rows, end - row), std::min(tile.width, columns - column)});
      }
    }
  }

  int scratch_;
  std::unique_ptr<runtime::Launch> head_;
  BoundProgram tail_;
};

class BandedKernel : public runtime::Kernel {
 public:
  explicit BandedKernel(BandedStep step) : step_(std::move(step)), head_(load_step(step_.head)) {}

  std::unique_ptr<runtime::Launch> prepare(const Bindings& sizes) const override {
    return std::make_unique<BandedLaunch>(step_, *head_, sizes);
  }
  std::optional<int> packed_buffer() const override { return head_->packed_buffer(); }
  runtime::Memory pack(const void* contents) const override { return head_->pack(contents); }

 private:
  BandedStep step_;
  std::unique_ptr<runtime::Kernel> head_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(BandedStep step) {
  return std::make_unique<BandedKernel>(std::move(step));
}

}  // namespace taut::cpu
