// The operations of the graph. Each lists its attributes once, and that list prints, parses and
// compares it. The text form is the portable section of a plan, so names and lists may not change.
#pragma once

#include <memory>
#include <variant>

#include "ir/function.h"
#include "ir/type.h"

namespace taut::ir {

class Graph;

namespace op {

// ---- Sources

struct Input {
  static constexpr std::string_view kName = "input";
  std::string name;
  Type type;
  TAUT_FIELDS(name, type)
};

struct Constant {
  static constexpr std::string_view kName = "constant";
  Tensor tensor;
  TAUT_FIELDS(tensor)
};

/// The int64 vector 0, 1, 2, ...
struct Iota {
  static constexpr std::string_view kName = "iota";
  Dim count;
  TAUT_FIELDS(count)
};

/// A small integer tensor whose contents are expressions of sizes.
struct Sizes {
  static constexpr std::string_view kName = "dims";
  DataType element = DataType::int64;
  Shape shape;
  Dims values;
  TAUT_FIELDS(element, shape, values)
};

// ---- Elementwise

/// Operands are scalars or have the result's rank; an axis of constant size 1 is repeated.
struct Map {
  static constexpr std::string_view kName = "map";
  Function function = Function::copy;
  TAUT_FIELDS(function)
};

struct Cast {
  static constexpr std::string_view kName = "cast";
  DataType element = DataType::float32;
  TAUT_FIELDS(element)
};

// ---- Views

struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Dims shape;
  TAUT_FIELDS(shape)
};

/// Axis i of the result is axis `order[i]` of the operand.
struct Transpose {
  static constexpr std::string_view kName = "transpose";
  Axes order;
  TAUT_FIELDS(order)
};

/// The operand is a scalar or has the result's rank. A size that differs is 1 or equal at run time.
struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  Dims shape;
  TAUT_FIELDS(shape)
};

struct Slice {
  static constexpr std::string_view kName = "slice";
  Dims starts;
  Shape steps;
  Dims shape;
  TAUT_FIELDS(starts, steps, shape)
};

// ---- Movement

/// The second operand is the scalar to fill with. A negative amount crops.
struct Pad {
  static constexpr std::string_view kName = "pad";
  Dims before, after;
  TAUT_FIELDS(before, after)
};

struct Concat {
  static constexpr std::string_view kName = "concat";
  int axis = 0;
  TAUT_FIELDS(axis)
};

/// Operands after the first are indices into consecutive axes, from `axis` on. They are repeated
/// to one shape as a map's operands are, and that shape replaces those axes. Negative indices count
/// from the end; one out of range is an error of the run.
struct Gather {
  static constexpr std::string_view kName = "gather";
  int axis = 0;
  TAUT_FIELDS(axis)
};

// ---- Reductions

/// The reduced axes, in ascending order, stay with size 1.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  Reduction reduction = Reduction::sum;
  Axes axes;
  TAUT_FIELDS(reduction, axes)
};

/// Padding counts as the reduction's identity.
struct WindowReduce {
  static constexpr std::string_view kName = "window_reduce";
  Reduction reduction = Reduction::max;
  Window window;
  TAUT_FIELDS(reduction, window)
};

// ---- Contractions. They sum 16-bit floats in float32, and that is their result's type.

/// [batch..., M, K] times [batch..., K, N], or [rows..., K] times [K, N].
struct Dot {
  static constexpr std::string_view kName = "dot";
  TAUT_FIELDS()
};

/// [batch, channels, spatial...] and [filters, channels / groups, window...].
struct Conv {
  static constexpr std::string_view kName = "conv";
  Window window;
  int64_t groups = 1;
  TAUT_FIELDS(window, groups)
};

// ---- Composites. Each is defined by its decomposition.

/// softmax(scale * Q K^T + bias) V, for Q [B, H, S, D], K [B, G, T, D], V [B, G, T, E] and an
/// optional bias of the result's type that repeats to [B, H, S, T]. Each of the G heads serves H /
/// G adjacent heads of Q. Under `causal`, query i sees the keys up to i + T - S. A row whose scores
/// are all minus infinity gives zeros.
struct Attention {
  static constexpr std::string_view kName = "attention";
  double scale = 1;
  bool causal = false;
  TAUT_FIELDS(scale, causal)
};

struct Softmax {
  static constexpr std::string_view kName = "softmax";
  Axes axes;
  TAUT_FIELDS(axes)
};

/// x / sqrt(mean(x^2) + epsilon), after the mean is taken from x if `centered`.
struct Normalize {
  static constexpr std::string_view kName = "normalize";
  Axes axes;
  double epsilon = 0;
  bool centered = true;
  TAUT_FIELDS(axes, epsilon, centered)
};

/// Nodes that run as one kernel, with at most one anchor: a contraction, attention, a window
/// reduction, or reductions over the same axes. The kernel loops over `domain`, which is the shape
/// of the anchor's result, or of a reduction's operand. Each step gives the element `indices[k]`
/// of result k, written in `index_variables(domain)`.
struct Fusion {
  static constexpr std::string_view kName = "fusion";
  Dims domain;
  std::vector<Dims> indices;
  std::shared_ptr<const Graph> region;
  TAUT_FIELDS(domain, indices, region)
};

/// One buffer, of which several fusions each write a part. A part stands as a value of the whole
/// shape, padded with NaN, and each element is taken from the operand that has a number there.
struct Overlay {
  static constexpr std::string_view kName = "overlay";
  TAUT_FIELDS()
};

}  // namespace op

using Op = std::variant<op::Input, op::Constant, op::Iota, op::Sizes, op::Map, op::Cast,
                        op::Reshape, op::Transpose, op::Broadcast, op::Slice, op::Pad, op::Concat,
                        op::Gather, op::Reduce, op::WindowReduce, op::Dot, op::Conv, op::Attention,
                        op::Softmax, op::Normalize, op::Fusion, op::Overlay>;

/// For a map, the name of its function.
std::string_view name(const Op& operation);

/// The result types. Throws, with the rule that was broken, if the operands do not fit.
std::vector<Type> infer_types(const Op& operation, const std::vector<Type>& operands);

}  // namespace taut::ir
