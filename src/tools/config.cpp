// From the options as they were typed to a builder's configuration.
#include "tools/config.h"

#include <charconv>

#include "api/shape_options.h"
#include "base/error.h"
#include "base/lists.h"
#include "builder/tuning/timing_cache.h"
#include "tools/calibration_files.h"

namespace taut::tools {
namespace {

Precision parse_precision(const std::string& text) {
  for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::fp16,
                                    Precision::bf16, Precision::int8, Precision::fp8}) {
    if (text == to_string(precision)) return precision;
  }
  fail(ErrorCode::invalid_argument,
       "precision {} is not available; use fp32, tf32, fp16, bf16, int8 or fp8", quote(text));
}

DataType parse_io_type(const std::string& text) {
  if (text == "fp16") return DataType::float16;
  if (text == "bf16") return DataType::bfloat16;
  if (text != "fp32")
    fail(ErrorCode::invalid_argument, "--io-precision is {}; use fp16, bf16 or fp32", quote(text));
  return DataType::float32;
}

DataType parse_weight_type(const std::string& text) {
  if (text != "int8" && text != "int4")
    fail(ErrorCode::invalid_argument, "--weights is {}; use int8 or int4", quote(text));
  return text == "int8" ? DataType::int8 : DataType::int4;
}

Effort parse_effort(const std::string& text) {
  for (const Effort effort : {Effort::quick, Effort::normal, Effort::thorough}) {
    if (text == to_string(effort)) return effort;
  }
  fail(ErrorCode::invalid_argument, "--effort is {}; use quick, normal or thorough", quote(text));
}

State parse_state(const std::string& argument) {
  const std::size_t equals = argument.find('=');
  if (equals == std::string::npos)
    fail(ErrorCode::invalid_argument, "--state {} must look like present=past", quote(argument));
  return {argument.substr(equals + 1), argument.substr(0, equals)};
}

std::pair<std::string, ShapeRange> parse_range(std::string_view argument) {
  const std::size_t equals = argument.rfind('=');
  const std::optional<ShapeRange> range = parse_shape_range(argument.substr(equals + 1));
  if (equals == std::string_view::npos || !range) {
    fail(ErrorCode::invalid_argument,
         "--shape {} must look like NAME=1x3x224x224 or NAME=1x1..8x128..32x512", quote(argument));
  }
  return {std::string(argument.substr(0, equals)), *range};
}

std::vector<Profile> parse_profiles(const std::vector<std::string>& arguments) {
  std::map<unsigned, Profile> numbered;
  for (std::string_view argument : arguments) {
    unsigned number = 0;
    const std::size_t at = argument.find('@', argument.rfind('='));
    const char* end = argument.data() + argument.size();
    if (at != std::string_view::npos) {
      const auto read = std::from_chars(argument.data() + at + 1, end, number);
      if (read.ec == std::errc() && read.ptr == end) argument = argument.substr(0, at);
    }
    const auto range = parse_range(argument);
    if (!numbered[number].insert(range).second) {
      fail(ErrorCode::invalid_argument,
           "--shape is given twice for {}; end one with @{} for another profile",
           quote(range.first), numbered.size());
    }
  }
  std::vector<Profile> profiles;
  for (const auto& [number, profile] : numbered) {
    if (number != profiles.size())
      fail(ErrorCode::invalid_argument, "--shape is given for profile {}, but not for {}", number,
           profiles.size());
    profiles.push_back(profile);
  }
  return profiles.empty() ? std::vector<Profile>(1) : profiles;
}

}  // namespace

BuilderConfig make_config(const BuildOptions& options) {
  BuilderConfig config{.targets = options.targets,
                       .vendor_libraries = !options.no_vendor_libraries,
                       .hopper_kernels = !options.no_hopper_kernels,
                       .threads = options.threads,
                       .workspace_limit = options.workspace_limit,
                       .states = transformed(options.states, parse_state),
                       .refittable = options.refittable,
                       .zero_padded_outputs = options.zero_padded_outputs};
  if (!options.effort.empty()) config.effort = parse_effort(options.effort);
  if (!options.precision.empty()) config.precision = parse_precision(options.precision);
  if (!options.io_precision.empty()) config.io_type = parse_io_type(options.io_precision);
  if (!options.weights.empty()) config.weight_type = parse_weight_type(options.weights);
  config.calibration = make_calibration(options.calibration);
  if (!options.no_timing_cache)
    config.timing_cache =
        options.timing_cache.empty() ? builder::default_timing_cache() : options.timing_cache;
  for (const std::string& argument : options.node_precisions) {
    const std::size_t equals = argument.rfind('=');
    if (equals == std::string::npos)
      fail(ErrorCode::invalid_argument, "--node-precision {} must look like '/encoder/*=fp32'",
           quote(argument));
    config.precision_overrides.push_back(
        {argument.substr(0, equals), parse_precision(argument.substr(equals + 1))});
  }
  config.profiles = parse_profiles(options.shapes);
  return config;
}

}  // namespace taut::tools
