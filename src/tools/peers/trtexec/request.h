// From trtexec's flags to Taut's options.
#pragma once

#include "tools/commands.h"
#include "tools/destinations.h"
#include "tools/peers/flags.h"

namespace taut::tools {

/// An entry such as "ids:ids.raw", without the name's quotes.
struct NamedFile {
  std::string name, path;
};

struct ProfileShapes {
  std::vector<std::string> min, opt, max;
};

/// What can be settled only once the model has been read. Its lists are as they were typed.
struct BuildRequest {
  std::vector<ProfileShapes> profiles;
  std::vector<std::string> input_formats, output_formats;
  std::vector<std::string> layer_precisions, layer_output_types;
  bool must_obey = false;  ///< Whether a layer's type that the plan cannot have is an error.
  bool permits_int8 = false, permits_fp8 = false;
  std::string calibration_cache;
  std::vector<std::string> debug_tensors;
};

/// The files of one run's inputs, and of the outputs that it should give.
struct Sample {
  std::vector<NamedFile> inputs, references;
};

struct AccuracyRule {
  std::string algorithm = "l0";
  double threshold = 0;  ///< The least loss that fails.
  double absolute = 1e-5, relative = 1e-5;
};

/// What the flags ask for, beyond `options`.
struct TrtexecRequest {
  Options options;
  BuildRequest build;
  std::string refit_from;  ///< A model with weights for the plan.
  std::vector<std::string> shapes;
  std::vector<Sample> samples;  ///< At least one. The last is timed.
  AccuracyRule accuracy;
  bool skips_inference = false, shows_version_only = false;
  bool times_deserializing = false, times_refit = false;
  int averaged_runs = 0;
  bool dumps_profile = false, dumps_layers = false, dumps_outputs = false;
  bool dumps_weights = false, dumps_ranges = false, dumps_bindings = false;
  bool details_layers = false;
  std::string times_path, profile_path, layers_path, outputs_path;
  std::vector<NamedFile> debug_files;
  std::vector<std::string> debug_formats;  ///< That all debug tensors are saved in.
  bool debugs_unfused = false;

  /// The files that the flags name, besides those in `options`.
  FileUse files() const;
};

TrtexecRequest read_trtexec_flags(Flags& flags);

extern const std::string_view kTrtexecHelp;

}  // namespace taut::tools
