// Matmuls and convolutions of 8-bit integers, with exact int32 accumulators. Both are a batch of
// products: of a convolution, one for each group, whose rows are the pixels under a window.
#include "backends/cpu/run/cpu.h"
#include "backends/cpu/run/geometry.h"
#include "backends/cpu/run/simd.h"
#include "base/tensor.h"

namespace taut::cpu {
namespace {

using simd::kTileRows;

/// What is added to a left operand's bytes to give the type that the processor multiplies. It flips
/// their top bit.
int byte_offset(DataType left) {
  const bool wants_signed = simd::byte_products() == simd::ByteProducts::neon;
  return (left == DataType::int8) == wants_signed ? 0 : (wants_signed ? -128 : 128);
}

/// The right operands, [count, depth, columns]. Packed, each panel opens with the sums that undo
/// `byte_offset`. After them all, a byte gives the elements in a word: 4 where no sum can saturate,
/// and otherwise 2.
struct Panels {
  Shape shape, strides;
  int64_t offset = 0;

  int64_t across() const { return ceil_div(shape[2], simd::integer_panel_width()); }
  static int64_t start_bytes() { return int64_t{4} * simd::integer_panel_width(); }
  int64_t panel_bytes() const {
    return start_bytes() + round_up(shape[1], 4) * simd::integer_panel_width();
  }
  int64_t all_panel_bytes() const { return shape[0] * across() * panel_bytes(); }
  int64_t bytes() const { return all_panel_bytes() + 1; }

  /// Any two bytes times a pair that sums to at most 128 fit 16 bits.
  bool has_small_pairs(const std::int8_t* weights) const {
    for (int64_t column = 0; column < shape[0] * shape[2]; ++column) {
      const std::int8_t* own =
          weights + column / shape[2] * strides[0] + column % shape[2] * strides[2];
      for (int64_t k = 0; k + 1 < shape[1]; k += 2) {
        if (std::abs(own[k * strides[1]] + own[(k + 1) * strides[1]]) > 128) return false;
      }
    }
    return true;
  }

  void pack(const void* contents, DataType left, void* packed) const {
    const int64_t width = simd::integer_panel_width();
    const std::int8_t* weights = static_cast<const std::int8_t*>(contents) + offset;
    using enum simd::ByteProducts;
    const simd::ByteProducts products = simd::byte_products();
    const int shift = products == none || (products == pairs && !has_small_pairs(weights)) ? 1 : 2;
    const int offset_of_left = shift == 2 ? byte_offset(left) : 0;
    const int in_word = 1 << shift;
    auto* to = static_cast<std::int8_t*>(packed);
    std::fill_n(to, all_panel_bytes(), 0)[0] = static_cast<std::int8_t>(in_word);
    for (int64_t panel = 0; panel < shape[0] * across(); ++panel, to += panel_bytes()) {
      const int64_t first = panel % across() * width;
      const std::int8_t* from = weights + panel / across() * strides[0] + first * strides[2];
      std::vector<std::uint32_t> starts(width);  // they wrap, as the accumulators do
      for (int64_t k = 0; k < shape[1]; ++k) {
        std::int8_t* const row =
            to + start_bytes() + (k >> shift) * width * in_word + (k & (in_word - 1));
        for (int64_t i = 0; i < std::min(width, shape[2] - first); ++i) {
          row[i * in_word] = from[k * strides[1] + i * strides[2]];
          starts[i] -= offset_of_left * row[i * in_word];
        }
      }
      std::memcpy(to, starts.data(), start_bytes());
    }
  }
};

/// A row of a left operand, as a tile takes it.
struct LeftRow {
  void* words;
  int in_word;

  void write(int64_t position, const void* bytes, DataType type, int64_t first, int64_t stride,
             int64_t count) const {
    const auto copy = [&](const auto* from, auto* to) {
      if (stride == 1) return void(std::copy_n(from + first, count, to + position));
      for (int64_t i = 0; i < count; ++i)
        std::copy_n(from + first + i * stride, 1, to + position + i);
    };
    const auto* naturals = static_cast<const std::uint8_t*>(bytes);
    if (in_word == 4) return copy(naturals, static_cast<std::uint8_t*>(words));
    auto* const wide = static_cast<std::int16_t*>(words);
    type == DataType::int8 ? copy(static_cast<const std::int8_t*>(bytes), wide)
                           : copy(naturals, wide);
  }
};

/// A step with every size known.
struct Products {
  int left_buffer;
  Panels panels;
  int64_t rows;
  int64_t result_step, result_stride;  ///< From one product to the next, and one row to the next.
  /// Writes a row of a left operand, over zeros.
  std::function<void(const void* buffer, int64_t product, int64_t row, LeftRow to)> read_row;
};

Panels panels_of(const MatmulStep& step, const Bindings& sizes) {
  const ir::Strided& view = step.matmul.right.view;
  return {evaluate(step.matmul.sizes.right(), sizes), evaluate(view.strides, sizes),
          evaluate(view.offset, sizes)};
}

Panels panels_of(const ConvolutionStep& step, const Bindings& sizes) {
  const loop::Convolution& conv = step.convolution;
  const int64_t filters = evaluate(conv.filters(), sizes) / conv.groups;
  const int64_t channels = evaluate(conv.channels(), sizes) / conv.groups;
  const int64_t depth = evaluate(product(conv.window.size), sizes) * channels;
  const bool is_depthwise = filters == 1 && channels == 1;  // it has the filters innermost
  return {{conv.groups, depth, filters},
          is_depthwise ? Shape{1, conv.groups, 0} : Shape{filters * depth, 1, depth}};
}

int right_buffer(const MatmulStep& step) { return step.matmul.right.buffer; }
int right_buffer(const ConvolutionStep& step) { return step.convolution.weights; }

DataType left_type(const MatmulStep& step) { return step.matmul.type; }
DataType left_type(const ConvolutionStep& step) { return step.convolution.type; }

Products products_of(const MatmulStep& step, const Bindings& sizes) {
  const loop::Matmul& matmul = step.matmul;
  const Shape shape = evaluate(matmul.sizes.result(), sizes);
  const auto read_row = [type = matmul.type, depth = evaluate(matmul.sizes.k, sizes),
                         offset = evaluate(matmul.left.view.offset, sizes),
                         strides = evaluate(matmul.left.view.strides, sizes)](
                            const void* buffer, int64_t matrix, int64_t row, LeftRow to) {
    to.write(0, buffer, type, offset + matrix * strides[0] + row * strides[1], strides[2], depth);
  };
  return {matmul.left.buffer, panels_of(step, sizes),
          shape[1],           shape[1] * shape[2],
          shape[2],           read_row};
}

Products products_of(const ConvolutionStep& step, const Bindings& sizes) {
  const loop::Convolution& conv = step.convolution;
  const auto read_row = [&conv, geometry = Geometry(conv, sizes),
                         channels = evaluate(conv.channels(), sizes) / conv.groups](
                            const void* buffer, int64_t group, int64_t pixel, LeftRow to) {
    int64_t position = 0;
    geometry.for_each_tap(pixel, [&](int64_t source) {
      if (source >= 0)
        to.write(position, buffer, conv.type, (source * conv.groups + group) * channels, 1,
                 channels);
      position += channels;
    });
  };
  const int64_t filters = evaluate(conv.filters(), sizes);
  return {conv.input,
          panels_of(step, sizes),
          evaluate(conv.result_pixels(), sizes),
          filters / conv.groups,
          filters,
          read_row};
}

template <class Step>
class IntegerLaunch : public RowLaunch {
 public:
  IntegerLaunch(const Step& step, const Bindings& sizes)
      : step_(step), p_(products_of(step, sizes)) {}

  int64_t workspace_bytes() const override { return step_.packs_weights ? 0 : p_.panels.bytes(); }

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    const Panels& panels = p_.panels;
    if (!step_.packs_weights)
      panels.pack(call.buffers[right_buffer(step_)], left_type(step_), call.workspace);
    const int64_t down = ceil_div(p_.rows, kBlockRows);
    const int64_t blocks = panels.shape[0] * down;
    if (blocks * panels.across() == 0) return;
    const int64_t shares = std::min(panels.across(), ceil_div(int64_t{2} * site.threads, blocks));
    const int64_t cost = kBlockRows * panels.across() * panels.panel_bytes() / shares / 64;
    run_parallel(site, blocks * shares, cost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = i / shares % down * kBlockRows;
        run_block(call, i / shares / down, row, std::min(kBlockRows, p_.rows - row),
                  panels.across() * (i % shares) / shares,
                  panels.across() * (i % shares + 1) / shares);
      }
    });
  }

  void run_rows(const runtime::Call& call, int64_t first, int64_t count) const override {
    for (int64_t matrix = 0; matrix < p_.panels.shape[0]; ++matrix) {
      for (int64_t row = 0; row < count; row += kBlockRows)
        run_block(call, matrix, first + row, std::min(kBlockRows, count - row), 0,
                  p_.panels.across());
    }
  }

 private:
  static constexpr int64_t kBlockRows = int64_t{8} * kTileRows;

  void run_block(const runtime::Call& call, int64_t matrix, int64_t first_row, int64_t rows,
                 int64_t first_panel, int64_t end_panel) const {
    const Panels& panels = p_.panels;
    const auto* packed = static_cast<const std::int8_t*>(
        step_.packs_weights ? call.buffers[right_buffer(step_)] : call.workspace);
    const int in_word = packed[panels.all_panel_bytes()] == 4 ? 4 : 2;
    const int64_t words = ceil_div(panels.shape[1], in_word);
    const int64_t pitch = 2 * words;
    thread_local std::vector<std::int16_t> storage;
    storage.assign(round_up(rows, kTileRows) * pitch, 0);
    std::int16_t* const left = storage.data();
    for (int64_t row = 0; row < rows; ++row)
      p_.read_row(call.buffers[p_.left_buffer], matrix, first_row + row,
                  {left + row * pitch, in_word});
    if (in_word == 4 && byte_offset(left_type(step_)) != 0) {
      for (std::int16_t& pair : storage) pair = static_cast<std::int16_t>(pair ^ 0x8080);
    }

    const int64_t width = simd::integer_panel_width();
    auto* result = static_cast<std::int32_t*>(call.buffers[step_.epilogue.result]) +
                   matrix * p_.result_step + first_row * p_.result_stride;
    for (int64_t panel = first_panel; panel < end_panel; ++panel) {
      const std::int8_t* weights =
          packed + (matrix * panels.across() + panel) * panels.panel_bytes();
      for (int64_t row = 0; row < rows; row += kTileRows) {
        simd::multiply_integer_tile(
            {in_word, left + row * pitch, words, reinterpret_cast<const std::int32_t*>(weights),
             weights + Panels::start_bytes(), result + row * p_.result_stride + panel * width,
             p_.result_stride, static_cast<int>(std::min<int64_t>(kTileRows, rows - row)),
             static_cast<int>(std::min(width, panels.shape[2] - panel * width))});
      }
    }
  }

  const Step& step_;
  Products p_;
};

template <class Step>
class IntegerKernel : public SimpleKernel<Step, IntegerLaunch<Step>> {
 public:
  using SimpleKernel<Step, IntegerLaunch<Step>>::SimpleKernel;

  std::optional<int> packed_buffer() const override {
    return this->step().packs_weights ? std::optional(right_buffer(this->step())) : std::nullopt;
  }

  runtime::Memory pack(const void* contents) const override {
    const Panels panels = panels_of(this->step(), {});
    runtime::Memory packed = allocate_host(panels.bytes());
    panels.pack(contents, left_type(this->step()), packed.get());
    return packed;
  }
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_integer_step(MatmulStep step) {
  return std::make_unique<IntegerKernel<MatmulStep>>(std::move(step));
}

std::unique_ptr<runtime::Kernel> load_integer_step(ConvolutionStep step) {
  return std::make_unique<IntegerKernel<ConvolutionStep>>(std::move(step));
}

}  // namespace taut::cpu
