// The sub-commands of `taut`, one file each, and their options as they were typed.
#pragma once

#include <taut/engine.h>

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

/// Changes to a model's outputs.
struct Marks {
  std::vector<std::string> marked;
  bool marks_all = false;
  std::vector<std::string> unmarked;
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
  Marks marks;
  int ranks = 0;
  std::vector<std::string> targets;
  bool is_preview = false;  ///< Whether to choose the targets' kernels, but compile none.
  std::string effort;
  std::optional<std::int64_t> workspace_limit;
  bool refittable = false;
  bool zero_padded_outputs = false;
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

/// How long queries are sent for. Both the duration and the iterations are minimums.
struct LoadOptions {
  double warm_up_milliseconds = 50;
  double duration_seconds = 0.5;
  int iterations = 10;  ///< On each stream.
  int streams = 1;
  bool transfers = false;
  std::vector<double> percentiles = {90, 95, 99};
  double delay_milliseconds = 0;  ///< Before the warm-up.
  double idle_milliseconds = 0;   ///< Between the timed queries of a stream.
};

struct Tolerances {
  std::optional<double> absolute, relative, l2, cosine;
};

struct CompareOptions {
  std::string against;
  std::string against_precision;
  Tolerances tolerances;
  bool layers = false;
  bool fix = false;
};

struct Options {
  std::string file;  ///< A model or a plan.
  std::vector<std::string> plugins;
  BuildOptions build;
  InputOptions inputs;
  LoadOptions load;
  std::optional<int> used_profile;  ///< Of the plan. Without it, the shapes choose one.
  CompareOptions compare;
  std::string destination;  ///< The plan or the model to write.
  bool strips_weights = false;
  std::string weights_path;
  std::vector<std::string> caches;
  WeightBudget weight_budget;
  bool nvtx = false;
  bool no_cuda_graphs = false;
  std::vector<std::string> watched;
  bool watches_all = false;
  /// Whether a model in fp16 takes its ranges from the inputs. A plan that is built for other
  /// inputs too is measured and compared without them.
  bool calibrates_on_inputs = false;
  std::string outputs;
  std::string json, trace, html;
  bool profile = false;
  bool graph = false;
  bool operators = false;
  bool partition = false;
};

void build(const Options& options);
void refit(const Options& options);
void merge_caches(const Options& options);
void run(const Options& options);
void bench(const Options& options);
void inspect(const Options& options);
void devices();
/// Whether every kernel passes.
bool check_device(const BuildOptions& options);
/// Whether the two sides agree.
bool compare(const Options& options);
void reduce(const Options& options);

/// Becomes a Python process, which reads the arguments.
[[noreturn]] void serve(const std::vector<std::string>& arguments);

// These take the command lines of other tools, and tell whether any accuracy test passes.
bool trtexec(const std::vector<std::string>& arguments);
bool benchmark(const std::vector<std::string>& arguments);

}  // namespace taut::tools
