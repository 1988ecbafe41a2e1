// The scalar functions that `map` applies, and what each one means.
#pragma once

#include <taut/tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace taut::ir {

// clang-format off
enum class Function : std::uint8_t {
  copy, negate, abs, sign, floor, ceil, round, sqrt, rsqrt, exp, log, sin, cos, tanh, erf,
  asin, acos, atan, sinh, cosh, asinh, acosh, atanh,
  relu, sigmoid, silu, gelu, gelu_tanh, is_nan,
  add, subtract, multiply, divide, remainder, power, min, max,
  equal, less, less_equal, bit_and, bit_or, bit_xor,
  select,
};
// clang-format on

/// A function's meaning in the widest type of each family. One that is null is not defined there.
/// `select` has none: it takes a bool, and moves elements of any type.
struct FunctionRow {
  std::string_view name;
  int arity = 1;
  bool gives_bool = false;
  double (*real)(double, double) = nullptr;
  std::int64_t (*integer)(std::int64_t, std::int64_t) = nullptr;  ///< For bool too.
  std::uint64_t (*natural)(std::uint64_t, std::uint64_t) = nullptr;
};

const FunctionRow& row(Function function);
std::optional<Function> parse_function(std::string_view name);
std::string to_string(Function function);

enum class Reduction : std::uint8_t { sum, mean, product, min, max };

std::optional<Reduction> parse_reduction(std::string_view name);
std::string to_string(Reduction reduction);
/// The function that joins two partial results. A mean is a sum until it is divided.
Function combiner(Reduction reduction);
/// The result over no elements, as a scalar.
Tensor identity(Reduction reduction, DataType type);

}  // namespace taut::ir
