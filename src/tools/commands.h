// The sub-commands of `taut`, one file each, and their options as they were typed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace taut::tools {

struct CalibrationOptions {
  std::string data;
  std::string method;
  std::optional<double> percentile;
  bool no_smoothing = false;
  std::string cache;
  std::optional<double> max_error;
};

struct BuildOptions {
  std::string device = "auto";
  std::string precision;  ///< Empty unless it was given.
  std::string io_precision;
  std::string weights;
  CalibrationOptions calibration;
  std::vector<std::string> node_precisions;
  std::vector<std::string> shapes;
  std::vector<std::string> states;
  std::vector<std::string> targets;
  std::string effort;
  std::optional<std::int64_t> workspace_limit;
  bool refittable = false;
  std::string timing_cache;
  bool no_timing_cache = false;
  bool no_vendor_libraries = false;
  bool no_hopper_kernels = false;
  int threads = 0;
};

struct InputOptions {
  std::string bundle;  ///< An .npz file or a folder.
  std::vector<std::string> single;
  unsigned seed = 0;
};

struct Options {
  std::string file;  ///< A model or a plan.
  std::vector<std::string> plugins;
  BuildOptions build;
  InputOptions inputs;
  std::string plan_path;
  bool strips_weights = false;
  std::string weights_path;
  std::vector<std::string> caches;
  bool nvtx = false;
  std::string outputs;
  std::string json;
  bool profile = false;
  bool graph = false;
  bool operators = false;
};

void build(const Options& options);
void refit(const Options& options);
void merge_caches(const Options& options);
void run(const Options& options);
void bench(const Options& options);
void inspect(const Options& options);
void devices();

}  // namespace taut::tools
