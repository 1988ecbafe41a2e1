#include "settings.h"

#include <charconv>
#include <filesystem>
#include <sstream>

#include "api/shape_options.h"
#include "builder/tuning/timing_cache.h"

namespace taut::triton {
namespace {

/// Parameters that tune the inner workings of ONNX Runtime or TensorRT, and change no answer.
constexpr std::string_view kOtherRuntimesTuning[] = {
    "arena_extend_strategy",
    "cudnn_conv_algo_search",
    "do_copy_in_default_stream",
    "enable_mem_arena",
    "enable_mem_pattern",
    "execution_context_allocation_strategy",
    "execution_mode",
    "inter_op_thread_count",
    "memory.enable_memory_arena_shrinkage",
    "session.use_device_allocator_for_initializers",
    "trt_builder_optimization_level",
    "trt_engine_cache_enable",
    "trt_engine_cache_path",
    "trt_engine_cache_prefix",
    "trt_max_partition_iterations",
    "trt_min_subgraph_size",
    "trt_timing_cache_enable",
    "trt_timing_cache_path"};

constexpr std::string_view kNeedingOnnx[] = {"calibration_cache", "io_precision", "node_precision",
                                             "shapes", "weights"};

struct Parameter {
  std::string name, value;

  [[noreturn]] void refuse(std::string_view wanted) const {
    fail(ErrorCode::invalid_argument, "parameter {} is {}; use {}", name, quote(value), wanted);
  }

  template <class Choice>
  Choice choose(const std::vector<std::pair<std::string, Choice>>& choices) const {
    for (const auto& [text, choice] : choices) {
      if (text == value) return choice;
    }
    refuse("one of " + join(transformed(choices, [](const auto& x) { return x.first; }), ", "));
  }

  template <class Choice>
  Choice choose_named(const std::vector<Choice>& choices) const {
    return choose(transformed(choices, [](Choice x) { return std::pair(to_string(x), x); }));
  }

  bool flag() const { return choose<bool>({{"true", true}, {"false", false}}); }

  Precision precision() const {
    using enum Precision;
    return choose_named<Precision>({fp32, tf32, fp16, bf16, int8, fp8});
  }

  /// Reads "a=1 b=2".
  std::vector<Parameter> assignments(std::string_view example) const {
    std::vector<Parameter> all;
    std::istringstream words(value);
    for (std::string word; words >> word;) {
      const std::size_t equals = word.rfind('=');
      if (equals == std::string::npos) refuse(example);
      all.push_back({word.substr(0, equals), word.substr(equals + 1)});
    }
    return all;
  }
};

Profile parse_profile(const Parameter& shapes) {
  constexpr std::string_view kExample = "the form NAME=1x3x224x224 or NAME=1x1..8x128..32x512";
  Profile profile;
  for (const auto& [input, text] : shapes.assignments(kExample)) {
    const std::optional<ShapeRange> range = parse_shape_range(text);
    if (!range) shapes.refuse(kExample);
    if (profile.contains(input)) shapes.refuse("a semicolon between profiles");
    profile[input] = *range;
  }
  return profile;
}

void apply(const Parameter& parameter, const std::filesystem::path& folder, Settings& settings) {
  const auto& [name, value] = parameter;
  BuilderConfig& builder = settings.builder;
  if (contains(std::span(kNeedingOnnx), name)) settings.needing_onnx.push_back(name);
  if (name == "precision") {
    builder.precision = parameter.precision();
    settings.has_precision = true;
  } else if (name == "precision_mode") {
    builder.precision =
        parameter.choose<Precision>({{"FP32", Precision::fp32}, {"FP16", Precision::fp16}});
    settings.has_precision = true;
  } else if (name == "io_precision") {
    using enum DataType;
    builder.io_type =
        parameter.choose<DataType>({{"fp32", float32}, {"fp16", float16}, {"bf16", bfloat16}});
  } else if (name == "node_precision") {
    for (const auto& [nodes, text] : parameter.assignments("the form /encoder/*=fp32"))
      builder.precision_overrides.push_back({nodes, Parameter{name, text}.precision()});
  } else if (name == "weights") {
    builder.weight_type = parameter.choose_named<DataType>({DataType::int8, DataType::int4});
  } else if (name == "calibration_cache") {
    builder.calibration.cache = folder / value;
  } else if (name == "shapes") {
    for (const std::string& text : split(value, ";"))
      builder.profiles.push_back(parse_profile({name, text}));
  } else if (name == "effort") {
    using enum Effort;
    builder.effort = parameter.choose_named<Effort>({quick, normal, thorough});
  } else if (name == "timing_cache") {
    builder.timing_cache = value.empty() ? "" : folder / value;
  } else if (name == "workspace_limit" || name == "max_workspace_size_bytes") {
    builder.workspace_limit = parse_count("parameter " + name, value);
  } else if (name == "vendor_libraries") {
    builder.vendor_libraries = parameter.flag();
  } else if (name == "threads" || name == "intra_op_thread_count") {
    const int64_t threads = parse_count("parameter " + name, value);
    if (!std::in_range<int>(threads)) parameter.refuse("a smaller number");
    builder.threads = static_cast<int>(threads);
  } else if (name == "cuda_graphs") {
    settings.cuda_graphs = parameter.flag();
  } else if (name == "assume_independent_rows") {
    settings.assumes_independent_rows = parameter.flag();
  } else if (contains(std::span(kOtherRuntimesTuning), name)) {
    log(Severity::warning, "parameter {} tunes another runtime, and has no effect in Taut", name);
  } else if (name != "TRITON_BATCH_STRATEGY_PATH") {  // the server reads that one
    fail(ErrorCode::invalid_argument,
         "Taut has no parameter {}; it has precision, io_precision, node_precision, weights, "
         "calibration_cache, shapes, effort, timing_cache, workspace_limit, vendor_libraries, "
         "threads, cuda_graphs and assume_independent_rows",
         quote(name));
  }
}

/// The parameters of ONNX Runtime's TensorRT accelerator, whose job Taut takes over.
std::vector<Parameter> accelerator_parameters(const Json& config) {
  std::vector<Parameter> all;
  for (const Json& accelerators : field(config, "/optimization/execution_accelerators")) {
    for (const Json& accelerator : accelerators) {
      const std::string name = accelerator.value("name", "");
      if (name == "tensorrt") {
        for (const auto& item : field(accelerator, "/parameters").items())
          all.push_back({item.key(), item.value()});
      } else if (name == "cuda" || name == "openvino" || name == "gpu_io") {
        log(Severity::warning, "execution accelerator {} has no effect in Taut", quote(name));
      } else {
        fail(ErrorCode::unsupported, "Taut has no execution accelerator {}", quote(name));
      }
    }
  }
  return all;
}

}  // namespace

Settings read_settings(const Json& config, const std::string& folder) {
  Settings settings;
  settings.builder.timing_cache = builder::default_timing_cache();
  for (const Parameter& parameter : accelerator_parameters(config))
    apply(parameter, folder, settings);
  for (const auto& item : field(config, "/parameters").items())
    apply({item.key(), item.value().value("string_value", "")}, folder, settings);
  return settings;
}

int64_t parse_count(std::string_view name, std::string_view text) {
  int64_t count = 0;
  const char* end = text.data() + text.size();
  const auto read = std::from_chars(text.data(), end, count);
  if (read.ec != std::errc() || read.ptr != end || count < 0)
    fail(ErrorCode::invalid_argument, "{} is {}; use a whole number", name, quote(text));
  return count;
}

std::vector<std::string> split(std::string_view text, std::string_view separator) {
  std::vector<std::string> pieces;
  for (std::size_t at = 0; at <= text.size();) {
    const std::size_t end = std::min(text.find(separator, at), text.size());
    pieces.emplace_back(text.substr(at, end - at));
    at = end + separator.size();
  }
  return pieces;
}

}  // namespace taut::triton
