// Which float32 values may take 16 bits.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/decompose.h"
#include "passes/passes.h"

namespace taut::passes {

constexpr float kLargestHalf = 65504;
/// Where a tensor's largest magnitude is below it, most of the tensor is subnormal.
constexpr float kSmallestUsefulHalf = 1.0F / 8192;
/// Beside a constant of this size, what float16 flushes to zero is nothing.
constexpr float kLeastOffset = 1e-3F;

/// Every result of every node, in order.
Values values_of(const Graph& graph);

/// Whether the result has a modest range whatever the operands are.
bool is_bounded(Value value);

/// Of a float32 tensor's finite elements. Infinities keep their meaning in any type.
float largest_magnitude(const Tensor& tensor);

class Ranges {
 public:
  Ranges(const Graph& graph, DataType half);

  /// Whether a contraction may read it in 16 bits.
  bool may_narrow_operand(Value value) const;
  /// Whether its users need more than a contraction or a table of 16 bits would give it.
  bool needs_fp32_operands(Value value) const;
  /// Whether it may be stored in 16 bits for all of its users.
  bool may_narrow_storage(Value value) const { return !hazards_.contains(value); }

  enum Hazard : std::uint8_t {
    kOutOfRange = 1,   ///< It carries a constant that the type cannot hold, such as a mask's.
    kStatistic = 2,    ///< A sum, a square, a quotient or an exponential, which has no known bound.
    kExact = 4,        ///< It feeds an index, an angle, or a comparison of two computed values.
    kTiny = 8,         ///< A constant that would lose most of its digits.
    kReadAsFp32 = 16,  ///< A contraction reads it as float32.
    kKept = 32,        ///< It is marked to stay in float32.
    /// It is part of a signal, or feeds a logarithm or a phase: its smallest elements matter most.
    kSignal = 64,
    kDivisor = 128,  ///< The same, but only as far back as a sum, which is seldom near zero.
  };

 private:
  int hazards(Value value) const;
  void add(Value value, int hazards);
  void spread_forward(Value value);
  void spread_backward(Value value);
  void copy_findings(Value from, Value to);
  void spread_forward_through(ir::Node& composite);
  void spread_backward_through(ir::Node& composite);

  DataType half_;
  std::unordered_map<Value, int> hazards_;
  /// What is small throughout if the inputs are, since no offset or norm lies between.
  std::unordered_set<Value> as_small_as_inputs_;
  /// Of the opaque composites. Their values have hazards as the graph's own do.
  std::unordered_map<const ir::Node*, ir::Decomposition> decompositions_;
};

}  // namespace taut::passes
