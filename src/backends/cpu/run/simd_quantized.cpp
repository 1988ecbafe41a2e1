// Conversions to and from quantized elements, and arithmetic on accumulators.
#include <algorithm>
#include <functional>

#include "backends/cpu/run/simd.h"
#include "base/element.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_quantized.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Integers = hn::ScalableTag<std::int32_t>;
using Floats = hn::ScalableTag<float>;

constexpr std::int64_t kLanes = hn::MaxLanes(Integers());

/// Returns how many it has done, which leaves less than a vector.
template <class Quantized>
std::int64_t round_vectors(const float* from, Quantized* to, std::int64_t count) {
  const hn::Rebind<Quantized, Integers> quantized;
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto x = hn::LoadU(Floats(), from + i);
    const auto small = hn::Min(hn::Max(x, hn::Set(Floats(), -256)), hn::Set(Floats(), 256));
    hn::StoreU(hn::DemoteTo(quantized, hn::NearestInt(hn::IfThenZeroElse(hn::IsNaN(x), small))),
               quantized, to + i);
  }
  return i;
}

void round_and_saturate_here(const float* from, void* to, DataType type, std::int64_t count) {
  std::int64_t done = 0;
  if (type == DataType::int8) done = round_vectors(from, static_cast<std::int8_t*>(to), count);
  if (type == DataType::uint8) done = round_vectors(from, static_cast<std::uint8_t*>(to), count);
  if (done < count) saturate(from + done, static_cast<char*>(to) + done, type, count - done);
}

/// Of float16 or bfloat16. Returns how many it has done. Where the processor does not convert
/// float16, Highway loses infinities, so there it does none.
template <class Half>
std::int64_t promote_halves(const void* from, float* to, std::int64_t count) {
  constexpr bool kConvertsFloat16 =
      (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON);
  std::int64_t i = 0;
  if constexpr (kConvertsFloat16 || !std::is_same_v<Half, hwy::float16_t>) {
    for (; i + kLanes <= count; i += kLanes) {
      const auto halves = hn::LoadU(hn::Rebind<Half, Floats>(), static_cast<const Half*>(from) + i);
      hn::StoreU(hn::PromoteTo(Floats(), halves), Floats(), to + i);
    }
  }
  return i;
}

void convert_to_floats_here(const void* from, DataType type, float* to, std::int64_t count) {
  const auto copy = [&]<class T>(const T* HWY_RESTRICT typed) {
    for (std::int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(typed[i]);
  };
  if (type == DataType::float32) return copy(static_cast<const float*>(from));
  if (type == DataType::int32) return copy(static_cast<const std::int32_t*>(from));
  if (type == DataType::uint8) return copy(static_cast<const std::uint8_t*>(from));
  if (type == DataType::int8) return copy(static_cast<const std::int8_t*>(from));
  std::int64_t done = 0;
  if (type == DataType::float16) done = promote_halves<hwy::float16_t>(from, to, count);
  if (type == DataType::bfloat16) done = promote_halves<hwy::bfloat16_t>(from, to, count);
  convert(static_cast<const char*>(from) + 2 * done, type, to + done, DataType::float32,
          count - done);
}

void scale_accumulators_here(const std::int32_t* accumulators, const float* scales,
                             const float* shifts, const float* factors, const float* zeros,
                             float* HWY_RESTRICT result, std::int64_t count) {
  constexpr float kMagic = 0x1.8p23F;  // adding it rounds whatever will not saturate
  const auto fill = [&](const auto& steps) {
    if (zeros == nullptr) {
      for (std::int64_t i = 0; i < count; ++i) result[i] = steps(i);
    } else {
      for (std::int64_t i = 0; i < count; ++i) result[i] = steps(i) + kMagic - kMagic + zeros[i];
    }
  };
  const auto scaled = [&](std::int64_t i) {
    return static_cast<float>(accumulators[i]) * scales[i] + shifts[i];
  };
  if (factors == nullptr) return fill(scaled);
  fill([&](std::int64_t i) { return result[i] * factors[i] + scaled(i); });
}

void split_bytes_here(const std::uint8_t* HWY_RESTRICT bytes, std::uint8_t* HWY_RESTRICT halves,
                      std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    halves[2 * i] = bytes[i] & 15;
    halves[2 * i + 1] = bytes[i] >> 4;
  }
}

template <class Quantized>
void dequantize_block(const Quantized* quantized, std::int64_t count, float scale, float zero,
                      float* result) {
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto whole =
        hn::PromoteTo(Integers(), hn::LoadU(hn::Rebind<Quantized, Integers>(), quantized + i));
    const auto steps = hn::Sub(hn::ConvertTo(Floats(), whole), hn::Set(Floats(), zero));
    hn::StoreU(hn::Mul(steps, hn::Set(Floats(), scale)), Floats(), result + i);
  }
  for (; i < count; ++i) result[i] = (static_cast<float>(quantized[i]) - zero) * scale;
}

void dequantize_row_here(const void* quantized, DataType type, std::int64_t count,
                         std::int64_t block, const float* scales, const float* zeros,
                         float* result) {
  const auto* bytes = static_cast<const std::uint8_t*>(quantized);
  for (std::int64_t first = 0; first < count; first += block, ++scales, ++zeros) {
    const std::int64_t own = std::min(block, count - first);
    if (type == DataType::uint8) {
      dequantize_block(bytes + first, own, *scales, *zeros, result + first);
    } else if (type == DataType::int8) {
      dequantize_block(static_cast<const std::int8_t*>(quantized) + first, own, *scales, *zeros,
                       result + first);
    } else {
      for (std::int64_t i = first; i < first + own; ++i)
        result[i] = (float8_to_float(bytes[i]) - *zeros) * *scales;
    }
  }
}

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(round_and_saturate_here);
HWY_EXPORT(convert_to_floats_here);
HWY_EXPORT(scale_accumulators_here);
HWY_EXPORT(split_bytes_here);
HWY_EXPORT(dequantize_row_here);

void round_and_saturate(const float* from, void* to, DataType type, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(round_and_saturate_here)(from, to, type, count);
}
void convert_to_floats(const void* from, DataType type, float* to, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(convert_to_floats_here)(from, type, to, count);
}
void scale_accumulators(const std::int32_t* accumulators, const float* scales, const float* shifts,
                        const float* factors, const float* zeros, float* result,
                        std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(scale_accumulators_here)
  (accumulators, scales, shifts, factors, zeros, result, count);
}
void split_bytes(const std::uint8_t* bytes, std::uint8_t* halves, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(split_bytes_here)(bytes, halves, count);
}
void dequantize_row(const void* quantized, DataType type, std::int64_t count, std::int64_t block,
                    const float* scales, const float* zeros, float* result) {
  HWY_DYNAMIC_DISPATCH(dequantize_row_here)(quantized, type, count, block, scales, zeros, result);
}

}  // namespace taut::cpu::simd
#endif
