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

/// How the float32 parts of a network are computed. Tensors of other types keep their types.
enum class Precision : std::uint8_t {
  fp32,
  tf32,  ///< Matmuls and convolutions may round their operands to 10 bits of mantissa.
  fp16,  ///< Weights and stored activations have 16 bits. Accumulators stay float32.
  bf16,
  /// In `int8` and `fp8`, matmuls and convolutions with weights take 8-bit operands, and the rest
  /// is as in `fp16`. Both need a `Calibration`, unless the network is already quantized.
  int8,
  fp8,
};

std::string to_string(Precision precision);

/// Sets the precision of the nodes with matching names. In a 16-bit plan, `fp32` keeps them in
/// float32. The plan's own precision forces them to 16 bits, with no range analysis and no overflow
/// check. In an 8-bit plan, `fp32` and `fp16` keep them from being quantized.
struct PrecisionOverride {
  std::string nodes;  ///< A node name, in which `*` and `?` are wildcards.
  Precision precision = Precision::fp32;
};

/// The shapes that one input may take. Kernels are tuned most carefully for `opt`.
struct ShapeRange {
  Shape min = {};
  Shape opt = {};
  Shape max = {};

  /// As an entry of `max`, means that the dimension has no upper bound.
  static constexpr std::int64_t kUnbounded = std::int64_t{1} << 62;

  static ShapeRange fixed(const Shape& shape) { return {shape, shape, shape}; }
};

/// An optimization profile: a range of shapes for each input name. A dynamic dimension that the
/// profile does not cover is unbounded.
using Profile = std::map<std::string, ShapeRange>;

/// How calibration chooses the range that an activation's 8-bit values cover.
enum class CalibrationMethod : std::uint8_t {
  max,         ///< Covers every value seen.
  percentile,  ///< Clips the values beyond `Calibration::percentile`.
  entropy,     ///< Clips where the least information is lost. In fp8 it is the same as `max`.
};

std::string to_string(CalibrationMethod method);

/// How an 8-bit plan measures the ranges of its activations. An `fp16` plan uses only `next_batch`:
/// it keeps a tensor in float32 if those inputs make it too large or too small for float16.
struct Calibration {
  using Batch = std::map<std::string, Tensor>;

  /// Returns the next batch of typical inputs by name, or `std::nullopt` after the last. A batch
  /// may have any number of samples. Taut copies each batch, and holds them all until calibration
  /// ends.
  std::function<std::optional<Batch>()> next_batch = {};
  CalibrationMethod method = CalibrationMethod::max;
  double percentile = 99.99;
  /// Whether an int8 matmul evens out the ranges of its input channels by rescaling its weights,
  /// much as SmoothQuant does.
  bool smoothing = true;
  /// The path of a calibration cache. If `next_batch` is set, the measured ranges are saved there.
  /// Otherwise they are loaded from there.
  std::string cache = {};
  /// An error budget. Taut keeps the most sensitive layers in 16 bits, using as few as bring each
  /// output's relative L2 error under this value. It measures the error on a quarter of the data,
  /// which it holds back from calibration.
  std::optional<double> max_error = {};
};

/// An output that shares an input's memory and is updated in place, such as a key/value cache. The
/// two have the same type and shape, except that one axis may grow. If a branch or a loop uses a
/// state that grows, or its length depends on data, each run copies the whole of it.
struct State {
  std::string input, output;

  bool operator==(const State&) const = default;
};

/// How much time a build spends on autotuning.
enum class Effort : std::uint8_t {
  quick,  ///< Chooses kernels by heuristics, and times nothing.
  normal,
  thorough,  ///< Times more candidates, for longer, and at twice as many shapes.
};

std::string to_string(Effort effort);

struct Progress {
  /// "importing", "optimising", "calibrating", "measuring", "compiling", "tuning", "refining" or
  /// "packing".
  std::string_view phase;
  std::int64_t done = 0;
  std::int64_t total = 0;
};

struct BuilderConfig {
  Precision precision = Precision::fp32;
  /// Gives every floating-point input and output this type instead of the network's.
  std::optional<DataType> io_type = {};
  /// A run's shapes must fit one of these profiles. Each profile gets its own tuned kernels.
  std::vector<Profile> profiles = {};
  /// A folder that keeps tuning results and compiled kernels for later builds. If it is empty, no
  /// cache is used.
  std::string timing_cache = {};
  /// Builds for these architectures ("cpu", "sm_80", "sm_90", ...) without using a device, so
  /// kernels are chosen by heuristics and not by timing. If it is empty, the build is for the
  /// builder's device.
  std::vector<std::string> targets = {};
  /// Whether the plan may use cuBLASLt, cuDNN and oneDNN. Without them a GPU plan needs only the
  /// driver, but layers for which Taut has no tensor-core kernel are far slower.
  bool vendor_libraries = true;
  /// Whether the plan may use the kernels that run only on Hopper GPUs.
  bool hopper_kernels = true;
  /// The number of threads that CPU kernels are timed with. 0 means one for each core.
  int threads = 0;
  /// Called as the build advances. Calls never overlap, but may come from any thread. Return false
  /// to cancel the build, which then throws `cancelled`.
  std::function<bool(const Progress&)> progress = {};
  /// If several overrides match a node, the last one counts.
  std::vector<PrecisionOverride> precision_overrides = {};
  Calibration calibration = {};
  /// `int8` or `int4`, for weight-only quantization of matmuls and embedding tables. Activations
  /// stay in floating point, so no calibration data is needed.
  std::optional<DataType> weight_type = {};
  Effort effort = Effort::normal;
  /// The most scratch memory, in bytes, that cuBLASLt, cuDNN or a plugin may use in one step. The
  /// two libraries never get more than 64 MiB.
  std::optional<std::int64_t> workspace_limit = {};
  std::vector<State> states = {};
  /// Whether `refit` can replace the weights. The plan then also stores the original weights.
  bool refittable = false;
  /// Whether an output that has a row for each token is 0 where the attention mask hides the token.
  /// The plan then need not compute the padding.
  bool zero_padded_outputs = false;
};

}  // namespace taut
