// Loads and stores of a vector's first lanes, which touch no memory past them.

// Highway includes this header once for each instruction set.
#if defined(TAUT_SIMD_PARTIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAUT_SIMD_PARTIAL_INL_H
#undef TAUT_SIMD_PARTIAL_INL_H
#else
#define TAUT_SIMD_PARTIAL_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Floats>
HWY_INLINE hn::Vec<Floats> load_first(Floats tag, const float* from, std::int64_t count,
                                      float filler = 0) {
#if HWY_MEM_OPS_MIGHT_FAULT
  float lanes[hn::MaxLanes(Floats())];
  std::ranges::fill(lanes, filler);
  std::copy_n(from, count, lanes);
  return hn::LoadU(tag, lanes);
#else
  const auto mask = hn::FirstN(tag, count);
  return hn::IfThenElse(mask, hn::MaskedLoad(mask, tag, from), hn::Set(tag, filler));
#endif
}

template <class Floats>
HWY_INLINE void store_first(hn::Vec<Floats> values, Floats tag, float* to, std::int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  float lanes[hn::MaxLanes(Floats())];
  hn::StoreU(values, tag, lanes);
  std::copy_n(lanes, count, to);
#else
  hn::BlendedStore(values, hn::FirstN(tag, count), tag, to);
#endif
}

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
