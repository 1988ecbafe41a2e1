#pragma once

#include <taut/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace taut {

/// How the float32 parts of a network are computed. Other types are left as they are.
enum class Precision : std::uint8_t {
  fp32,
  tf32,  ///< Contractions may round their operands to 10 bits of mantissa.
  fp16,  ///< Weights and stored activations take 16 bits; sums and other arithmetic stay fp32.
  bf16,
  /// Matmuls and convolutions with weights take 8-bit operands, and the rest is as in fp16. These
  /// need a `Calibration`, unless the network is quantized already.
  int8,
  fp8,
};

std::string to_string(Precision precision);

/// Sets the precision of some nodes of a 16-bit plan: fp32, or the plan's own, with which Taut
/// neither bounds nor checks them. In an 8-bit plan, fp32 and fp16 keep them from being quantized.
struct PrecisionOverride {
  std::string nodes;  ///< A name, in which `*` and `?` are wildcards.
  Precision precision = Precision::fp32;
};

/// The shapes that one input may take. Kernels are tuned most carefully for `opt`.
struct ShapeRange {
  Shape min = {};
  Shape opt = {};
  Shape max = {};

  /// For an entry of `max`.
  static constexpr std::int64_t kUnbounded = std::int64_t{1} << 62;

  static ShapeRange fixed(const Shape& shape) { return {shape, shape, shape}; }
};

/// An optimisation profile: ranges by input name. A dynamic size that it leaves out is unbounded.
using Profile = std::map<std::string, ShapeRange>;

/// How much of an activation's range its 8 bits span.
enum class CalibrationMethod : std::uint8_t {
  max,         ///< All that was seen.
  percentile,  ///< All but the largest values.
  entropy,     ///< What loses the least information. In fp8 that is all of it.
};

std::string to_string(CalibrationMethod method);

/// Where an 8-bit plan learns the ranges of its activations. A plan in fp16 takes `next_batch`
/// alone, and keeps in float32 what those inputs make too large or too small.
struct Calibration {
  using Batch = std::map<std::string, Tensor>;

  /// Gives typical inputs by name, and at last nothing. A batch may have any number of rows. It
  /// is copied, and all are held until calibration ends.
  std::function<std::optional<Batch>()> next_batch = {};
  CalibrationMethod method = CalibrationMethod::max;
  double percentile = 99.99;
  /// Whether an int8 matmul evens out the ranges of its input's channels, by scaling its weights.
  bool smoothing = true;
  /// A file. With data it is written, and without data it is read in their place.
  std::string cache = {};
  /// Keeps the most sensitive layers in 16 bits, as few as hold each output's relative L2 error
  /// under this on a quarter of the data, which is not calibrated on.
  std::optional<double> max_error = {};
};

/// An output that lives in an input's memory, as a key/value cache or a hidden state does. The two
/// have one type and one shape, except that one axis may grow.
struct State {
  std::string input, output;

  bool operator==(const State&) const = default;
};

/// How hard a build looks for the fastest kernels.
enum class Effort : std::uint8_t {
  quick,  ///< Picks them by rule, and times nothing.
  normal,
  thorough,  ///< Times more candidates, for longer, and at twice as many sizes.
};

std::string to_string(Effort effort);

struct Progress {
  /// "importing", "optimising", "calibrating", "measuring", "compiling", "tuning", "rehearsing" or
  /// "packing".
  std::string_view phase;
  std::int64_t done = 0;
  std::int64_t total = 0;
};

struct BuilderConfig {
  Precision precision = Precision::fp32;
  /// Gives every floating-point input and output this type instead of the network's own.
  std::optional<DataType> io_type = {};
  /// A run's shapes must lie inside one of these. Each has kernels tuned for it.
  std::vector<Profile> profiles = {};
  /// A folder that keeps tuning results and compiled kernels for later builds. Empty: none.
  std::string timing_cache = {};
  /// Builds for these architectures ("cpu", "sm_80", "sm_90", ...) without using a device, so
  /// kernels are picked by rule and not by timing. Empty: build for the builder's device.
  std::vector<std::string> targets = {};
  /// Whether cuBLASLt, cuDNN and oneDNN are candidates. A GPU plan built without them needs only
  /// the driver, but what Taut has no tensor-core kernel for is then far slower.
  bool vendor_libraries = true;
  /// Whether the kernels that only Hopper GPUs run are candidates.
  bool hopper_kernels = true;
  /// The threads that CPU kernels are timed with. 0: one for each core.
  int threads = 0;
  /// Called as the build advances, one call at a time but from any thread. Returning false
  /// cancels the build, which then throws `cancelled`.
  std::function<bool(const Progress&)> progress = {};
  /// Where several name a node, the last counts.
  std::vector<PrecisionOverride> precision_overrides = {};
  Calibration calibration = {};
  /// `int8` or `int4`: packs the weights of matmuls and embedding tables, and leaves the
  /// activations as they are. It needs no data.
  std::optional<DataType> weight_type = {};
  Effort effort = Effort::normal;
  /// The most bytes that cuBLASLt, cuDNN or a plugin may ask for in one step. The libraries never
  /// get more than 64 MiB.
  std::optional<std::int64_t> workspace_limit = {};
  std::vector<State> states = {};
  /// Whether `refit` can replace the weights. The plan then holds them as the network had them too.
  bool refittable = false;
};

}  // namespace taut
