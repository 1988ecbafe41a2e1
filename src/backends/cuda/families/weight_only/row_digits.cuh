// Multiplies 4-bit weights by one row of floats on the integer tensor cores. That takes one
// instruction for each word of weights, where making floats of them takes nine.
//
// The 256 elements that meet one line of weights become 31-bit integers with one scale. A float16
// within 2^-14 of their largest is exact in that form. One row needs only one of an mma's eight
// columns, so the columns take the integers' four signed bytes, or digits, for two blocks of
// weights.
//
// A byte of weights is low + 16 * high. It is multiplied whole by H = x_high / 16, and its low half
// by x_low - H. So the high half is never extracted.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/device/thread_group.cuh"

namespace taut::weight_only {

/// A line is eight units of 16 bytes. kUnits adjacent ones share their scale, and two such runs
/// make a group, which has one set of accumulators. A whole warp calls each function.
template <int kUnits>
class RowDigits {
 public:
  static constexpr int kUnitK = 32, kGroups = 4 / kUnits;
  /// A line of a tile's 16 columns, as ldmatrix loads two units at a time.
  using Words = Lanes<Lanes<u32, 4>, 4>;

  /// Within the line, of the eight elements that this thread brings.
  TAUT_DEVICE static int own_k() {
    const int i = threadIdx.x / 4 % 4;
    return unit_of(i, threadIdx.x / 16 % 2) * kUnitK + threadIdx.x % 4 * 8;
  }

  /// Within the line, of the run whose sums this thread gets in a group.
  TAUT_DEVICE static int summed_k(int group) {
    return unit_of(group * kUnits, threadIdx.x / 2 % 2) * kUnitK;
  }

  TAUT_DEVICE explicit RowDigits(const Lanes<float, 8>& x) {
    constexpr int kLeastExponent = 30, kNotFinite = 255;
    int largest = kLeastExponent << 23;
#pragma unroll
    for (const float element : x.at) largest = ::max(largest, __float_as_int(element) & 0x7fffffff);
    const int exponent = warp_maximum(largest) >> 23;
    const float scale = __int_as_float((127 + 127 + 29 - exponent) << 23);
    // A thread's two columns are the lower or the upper two digits.
    factor_ = exponent == kNotFinite ? infinity() - infinity()
                                     : __int_as_float((exponent - 29 + threadIdx.x % 2 * 16) << 23);

    const auto high = each<4>([&](int i) { return __float2int_rn(x[2 * i + 1] * (scale / 16)); });
    const auto low = each<4>([&](int i) { return __float2int_rn(x[2 * i] * scale) - high[i]; });
    const Lanes<u32, 4> for_bytes = exchange_digits(high), for_lows = exchange_digits(low);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const bool is_own = threadIdx.x / 16 % 2 == i / 4;
      for_bytes_[unit_of(i % 4, i / 4)] = is_own ? for_bytes[i % 4] : 0;
      for_lows_[unit_of(i % 4, i / 4)] = is_own ? for_lows[i % 4] : 0;
    }
#pragma unroll
    for (int group = 0; group < kGroups; ++group)
      totals_[group] =
          products(group, each<4>([](int) { return each<4>([](int) { return 0x11111111U; }); }))[0];
  }

  /// Parts of the group's sums of (weight - zero point) * x, for the upper and the lower column of
  /// a tile. They lack `factor()`.
  TAUT_DEVICE Lanes<float, 2> multiply(int group, const Words& words, Lanes<float, 2> zeros) const {
    const Lanes<float, 2> sums = products(group, words);
    return each<2>([&](int half) { return fmaf(-zeros[half], totals_[group], sums[half]); });
  }

  /// NaN if an element is not finite.
  TAUT_DEVICE float factor() const { return factor_; }

 private:
  /// The i-th of the four units that an mma's first or last four columns take.
  TAUT_DEVICE static constexpr int unit_of(int i, int side) {
    return (i / kUnits * 2 + side) * kUnits + i % kUnits;
  }

  /// Four threads, which are four apart, each bring four integers. Thread d gets digit d of each
  /// one's, as a word.
  TAUT_DEVICE static Lanes<u32, 4> exchange_digits(const Lanes<i32, 4>& integers) {
    constexpr u32 kCarries = 0x00808080;  // which make the lower bytes signed too
    const auto n = each<4>([&](int i) { return (integers[i] + kCarries) ^ kCarries; });
    const auto pairs = each<4>([&](int i) {
      return __byte_perm(n[i / 2 * 2], n[i / 2 * 2 + 1], i % 2 == 0 ? 0x5140 : 0x7362);
    });
    auto words = each<4>([&](int d) {
      return __byte_perm(pairs[d / 2], pairs[2 + d / 2], d % 2 == 0 ? 0x5410 : 0x7632);
    });
#pragma unroll
    for (int bit = 1; bit < 4; bit *= 2) {
      const bool is_set = (threadIdx.x / 4 & bit) != 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if ((i & bit) != 0) continue;
        const u32 other = shuffle_xor(is_set ? words[i] : words[i + bit], 4 * bit);
        words[i] = is_set ? other : words[i];
        words[i + bit] = is_set ? words[i + bit] : other;
      }
    }
    return words;
  }

  TAUT_DEVICE Lanes<float, 2> products(int group, const Words& words) const {
    constexpr u32 kLows = 0x0f0f0f0f;
    i32 sums[4] = {};
#pragma unroll
    for (int unit = 2 * kUnits * group; unit < 2 * kUnits * (group + 1); unit += 2) {
      const Lanes<u32, 4> bytes = words[unit / 2];
      mma<u8>(sums, bytes, for_bytes_[unit], for_bytes_[unit + 1]);
      mma<u8>(sums, each<4>([&](int i) { return bytes[i] & kLows; }), for_lows_[unit],
              for_lows_[unit + 1]);
    }
    return each<2>(
        [&](int half) { return static_cast<float>(sums[2 * half] + 256 * sums[2 * half + 1]); });
  }

  u32 for_bytes_[8], for_lows_[8];  ///< The right operands, by unit.
  float totals_[kGroups];           ///< Of x.
  float factor_;
};

}  // namespace taut::weight_only
