// Small graphs that between them reach every kernel, on odd, empty and strided shapes. Each kernel
// family registers its own, in the *_test.cpp files of its folder in src/backends/cuda/families.
// They run on the CPU too.
#pragma once

#include <taut/config.h>

namespace taut::tests {

using Targets = std::vector<std::string>;

/// The architectures that differ most.
inline const Targets kGpus{"sm_75", "sm_80", "sm_90", "sm_120"};
inline const Targets kFromAmpere{"sm_80", "sm_90", "sm_120"};
inline const Targets kWithoutWgmma{"sm_75", "sm_80", "sm_120"};
inline const Targets kFromHopper{"sm_90", "sm_120"};
inline const Targets kHopper{"sm_90"};
inline const Targets kCpu{"cpu"};
inline const Targets kAllTargets{"cpu", "sm_75", "sm_80", "sm_90", "sm_120"};

/// What a kernel family must answer for at least one of a case's fusions and sizes.
struct ExpectedAnswer {
  std::string family;
  std::string reason;  ///< Empty if it must give a candidate other than a reference.
  Targets targets;
  std::vector<Precision> precisions;  ///< Empty for all of the case's.
};

ExpectedAnswer takes(std::string family, Targets targets, std::vector<Precision> precisions = {});
ExpectedAnswer declines(std::string family, std::string reason, Targets targets,
                        std::vector<Precision> precisions = {});

struct Case {
  std::string name;
  std::string graph;  ///< For `parse_graph`. Each size is run at its minimum, optimum and maximum.
  std::vector<Precision> precisions = {Precision::fp32, Precision::fp16};
  std::optional<DataType> weight_type = {};
  std::vector<ExpectedAnswer> families = {};  ///< A registered case must name at least one.
  /// Whether the CPU decomposes it into a loop, so that only its whole plan can be tested there.
  bool is_loop_on_cpu = false;
};

// These two return true, so that they can initialize a constant.
bool register_cases(const std::vector<Case>& cases);
/// Each has one output, "y". Their whole plans are allowed the error of quantization.
bool register_quantized_cases(const std::vector<Case>& cases);

const std::vector<Case>& unquantized_cases();
const std::vector<Case>& quantized_cases();

}  // namespace taut::tests
