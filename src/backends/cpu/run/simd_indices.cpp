// Computing indices, and checking them. These are plain loops, which the compiler vectorises for
// each instruction set.
#include <functional>

#include "backends/cpu/run/simd.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_indices.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

using std::int64_t;
using std::uint64_t;

template <class T>
bool apply_as(ir::Function function, const void* a, const void* b, void* result, int64_t count) {
  using Wrapping = std::make_unsigned_t<T>;
  const auto each = [=](const auto& body) {
    for (int64_t i = 0; i < count; ++i)
      static_cast<T*>(result)[i] =
          static_cast<T>(body(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]));
    return true;
  };
  // clang-format off
  switch (function) {
    case ir::Function::add: return each(std::plus<Wrapping>());
    case ir::Function::subtract: return each(std::minus<Wrapping>());
    case ir::Function::multiply: return each(std::multiplies<Wrapping>());
    case ir::Function::min: return each([](T x, T y) { return x < y ? x : y; });
    case ir::Function::max: return each([](T x, T y) { return x > y ? x : y; });
    default: return false;
  }
  // clang-format on
}

bool apply_to_integers_here(ir::Function function, DataType type, const void* a, const void* b,
                            void* result, int64_t count) {
  return type == DataType::int32 ? apply_as<std::int32_t>(function, a, b, result, count)
                                 : apply_as<int64_t>(function, a, b, result, count);
}

void count_up_here(int64_t start, int64_t step, int64_t* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] = start + i * step;
}

void add_multiples_here(const int64_t* indices, int64_t factor, int64_t* totals, int64_t count) {
  for (int64_t i = 0; i < count; ++i) totals[i] += indices[i] * factor;
}

bool check_indices_here(const int64_t* given, int64_t extent, int64_t* checked, int64_t count) {
  int64_t invalid = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = given[i] + (given[i] < 0 ? extent : 0);
    const bool is_valid = static_cast<uint64_t>(index) < static_cast<uint64_t>(extent);
    checked[i] = is_valid ? index : 0;
    invalid += is_valid ? 0 : 1;
  }
  return invalid == 0;
}

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(apply_to_integers_here);
HWY_EXPORT(count_up_here);
HWY_EXPORT(add_multiples_here);
HWY_EXPORT(check_indices_here);

bool apply_to_integers(ir::Function function, DataType type, const void* a, const void* b,
                       void* result, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(apply_to_integers_here)(function, type, a, b, result, count);
}
void count_up(std::int64_t start, std::int64_t step, std::int64_t* values, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(count_up_here)(start, step, values, count);
}
void add_multiples(const std::int64_t* indices, std::int64_t factor, std::int64_t* totals,
                   std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(add_multiples_here)(indices, factor, totals, count);
}
bool check_indices(const std::int64_t* given, std::int64_t extent, std::int64_t* checked,
                   std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(check_indices_here)(given, extent, checked, count);
}

}  // namespace taut::cpu::simd
#endif
