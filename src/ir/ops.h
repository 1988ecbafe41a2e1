// The primitive operations of the graph; ir/composite.h describes the others. Each lists its
// attributes once, and that list prints, parses and compares it. The text form is the portable
// section of a plan, so names and lists may not change.
#pragma once

#include <memory>
#include <variant>

#include "ir/collective.h"
#include "ir/composite.h"
#include "ir/custom.h"
#include "ir/function.h"
#include "ir/type.h"

namespace taut::ir {

class Graph;
/// A graph inside an operation. It sees the symbols around it, but values only through its inputs.
using Region = std::shared_ptr<Graph>;
struct Recipe;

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

/// A constant that a refit may replace, so that no result may rest on its present contents.
struct Weight {
  static constexpr std::string_view kName = "weight";
  Tensor tensor;
  std::shared_ptr<const Recipe> recipe = {};  ///< Null unless it was folded from others.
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

/// Operands are scalars or have the result's rank; an axis of constant size 1 is broadcast.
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

/// From float32 to the nearest int8 or uint8, or the even one of two. NaN gives 0. A cast to
/// float8e4m3fn saturates by itself.
struct Saturate {
  static constexpr std::string_view kName = "saturate";
  DataType element = DataType::int8;
  TAUT_FIELDS(element)
};

/// The same bits as another type of the same width.
struct Bitcast {
  static constexpr std::string_view kName = "bitcast";
  DataType element = DataType::float32;
  TAUT_FIELDS(element)
};

/// The operand, which a 16-bit plan must keep in float32.
struct KeepFp32 {
  static constexpr std::string_view kName = "keep_wide";
  std::string reason;
  TAUT_FIELDS(reason)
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

/// Operands after the first are indices into consecutive axes, from `axis` on. They are broadcast
/// to one shape as a map's operands are, and that shape replaces those axes. Negative indices count
/// from the end; one out of range is an error of the run.
struct Gather {
  static constexpr std::string_view kName = "gather";
  int axis = 0;
  TAUT_FIELDS(axis)
};

/// For data [R, W], int64 rows [U] and updates [U, W]: the data, with each update in turn joined to
/// its row. With `copy` it replaces the row. A row out of range is skipped.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  Function combine = Function::copy;
  TAUT_FIELDS(combine)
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

/// Along each row of a matrix: the sum or the product of the elements up to this one.
struct Prefix {
  static constexpr std::string_view kName = "prefix";
  Reduction reduction = Reduction::sum;
  TAUT_FIELDS(reduction)
};

/// Along each row of a matrix: the int64 positions of its elements in order. Equal ones keep their
/// order, and NaN is the largest.
struct Sort {
  static constexpr std::string_view kName = "sort";
  bool descending = false;
  TAUT_FIELDS(descending)
};

struct Collective : Exchange {
  static constexpr std::string_view kName = "collective";
};

// ---- Contractions. They accumulate shorter floats in float32 and 8-bit integers in int32, and
// that is their result's type. One 8-bit operand may be signed and the other unsigned.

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

// ---- Plugins

/// A plugin. Where `aliases[k]` is not -1, result k starts out as a copy of that operand.
struct Custom {
  static constexpr std::string_view kName = "custom";
  PluginUse plugin;
  std::vector<Type> results;
  Axes aliases;
  TAUT_FIELDS(plugin, results, aliases)
};

// ---- What the host does between kernels. A symbol that first appears in a region's input or in a
// result takes its value from the tensor that arrives there.

/// Gives each symbol an element of an int64 vector, which is also the result. A value outside the
/// symbol's range is an error of the run.
struct ReadSizes {
  static constexpr std::string_view kName = "read_sizes";
  Dims symbols;
  TAUT_FIELDS(symbols)
};

/// The same bytes as another type. Nothing else takes or gives the types that are only stored.
struct Retype {
  static constexpr std::string_view kName = "retype";
  Type type;
  TAUT_FIELDS(type)
};

/// An int64 scalar that a context increments at each use. Random numbers are computed from it.
struct RngCounter {
  static constexpr std::string_view kName = "draw";
  TAUT_FIELDS()
};

/// Runs one of the regions on the operands: the first unless the condition is 0.
struct If {
  static constexpr std::string_view kName = "if";
  Dim condition;
  std::vector<Type> results;
  Region then, otherwise;
  TAUT_FIELDS(condition, results, then, otherwise)
};

/// Runs the body `trips` times. Its first `carried` outputs are the next trip's first inputs, and
/// in the end the first results. Its other outputs are stacked, but with `stops_early` the last one
/// is a bool scalar that says whether to go on. Without a trip, a stacked size that the body finds
/// is 0.
struct Loop {
  static constexpr std::string_view kName = "loop";
  Dim trips;
  int carried = 0;
  bool stops_early = false;
  std::vector<Type> results;
  Region body;
  TAUT_FIELDS(trips, carried, stops_early, results, body)
};

// ---- What only a target has

/// The float32 operand, which is about to be rounded to float16. A finite element that would
/// become infinite is an error of the run. Unless it `allows_infinity`, an infinite one may be too,
/// which costs less to find.
struct CheckOverflow {
  static constexpr std::string_view kName = "check_overflow";
  bool allows_infinity = false;
  /// Whether it checks the fusion's operand instead, which an earlier fusion has already rounded.
  bool is_of_operand = false;
  /// The plan's input or output that it guards, if any. Only messages need it, so it is no field,
  /// and fusions that differ in nothing else share their kernels.
  std::string port = {};
  TAUT_FIELDS(allows_infinity, is_of_operand)
};

/// The first operand, a state's storage, with the second written into it from `starts` on. It is
/// done in place. Unless it `overwrites`, nothing reads what was there before.
struct Place {
  static constexpr std::string_view kName = "place";
  Dims starts;
  bool overwrites = false;
  TAUT_FIELDS(starts, overwrites)
};

/// A buffer with no contents yet, which several fusions each fill a part of.
struct Allocate {
  static constexpr std::string_view kName = "allocate";
  Type type;
  TAUT_FIELDS(type)
};

/// Where a fusion stores one output of its region.
struct Destination {
  /// The fusion's operand that is updated in place, or -1 if the output has a buffer of its own.
  int buffer = -1;
  Type type;    ///< The buffer's.
  Dims starts;  ///< The output's offset in the buffer, along each axis.
  /// Whether float32 elements may go through a 16-bit temporary, if that is checked for overflow.
  bool allows_half_temporary = false;
  /// Whether some steps of the fusion's domain fall outside the output, and store nothing.
  bool is_cropped = false;

  bool is_in_place() const { return buffer >= 0; }
  TAUT_FIELDS(buffer, type, starts, allows_half_temporary, is_cropped)
};

/// Nodes that run as one kernel, with at most one anchor: a contraction, attention, a window
/// reduction, or reductions over the same axes. The kernel loops over `domain`, which is the shape
/// of the anchor's result, or of a reduction's operand. Each step gives the element `indices[k]`
/// of the region's output k, written in `index_variables(domain)`.
///
/// It is in destination-passing style. The operands are the region's inputs, and then the buffers
/// that it updates in place. Result k is the whole buffer of `destinations[k]`, after all stores.
struct Fusion {
  static constexpr std::string_view kName = "fusion";
  Dims domain;
  std::vector<Dims> indices;
  std::vector<Destination> destinations;
  Region region;
  TAUT_FIELDS(domain, indices, destinations, region)
};

}  // namespace op

using Op =
    std::variant<op::Input, op::Constant, op::Iota, op::Sizes, op::Map, op::Cast, op::Saturate,
                 op::Bitcast, op::KeepFp32, op::Reshape, op::Transpose, op::Broadcast, op::Slice,
                 op::Pad, op::Concat, op::Gather, op::Scatter, op::Reduce, op::WindowReduce,
                 op::Prefix, op::Sort, op::Dot, op::Conv, op::Composite, op::ReadSizes, op::Retype,
                 op::RngCounter, op::If, op::Loop, op::Fusion, op::Allocate, op::Weight, op::Custom,
                 op::Place, op::Collective, op::CheckOverflow>;

/// How a weight follows from constants and other weights, which are the recipes without operands.
struct Recipe {
  Op operation;
  std::vector<std::shared_ptr<const Recipe>> operands = {};
};

/// Whether it is done between kernels. Passes leave these alone.
bool is_for_host(const Op& operation);
/// Those of an `if` or a loop.
std::vector<Graph*> regions_of(const Op& operation);

/// For a map, the name of its function, and for a composite its own.
std::string_view name(const Op& operation);

/// The result types. Throws, with the rule that was broken, if the operands do not fit.
std::vector<Type> infer_types(const Op& operation, const std::vector<Type>& operands);

}  // namespace taut::ir
