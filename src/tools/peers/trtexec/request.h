// From trtexec's flags to Taut's options.
#pragma once

#include "tools/commands.h"
#include "tools/peers/flags.h"

namespace taut::tools {

/// What the flags ask for, beyond `options`. Shapes and input files are still as they were typed.
struct TrtexecRequest {
  Options options;
  std::string refit_from;  ///< A model with weights for the plan.
  std::vector<std::string> min_shapes, opt_shapes, max_shapes, shapes, input_files;
  bool wants_8_bits = false;
  bool skips_inference = false;
  bool dumps_profile = false, dumps_layers = false, dumps_outputs = false;
  bool details_layers = false;
  std::string times_path, profile_path, layers_path, outputs_path;
};

TrtexecRequest read_trtexec_flags(Flags& flags);

extern const std::string_view kTrtexecHelp;

}  // namespace taut::tools
