// A plan in memory, and its file.
#pragma once

#include <taut/config.h>

#include <string>
#include <vector>

#include "base/file.h"
#include "plan/program.h"

namespace taut::plan {

constexpr std::uint32_t kFormatVersion = 1;

struct Target {
  std::string architecture;
  std::uint32_t interface_version = kInterfaceVersion;
  std::string program;  ///< An encoded `Program`.
  /// The few constants that only this target has. Their numbers follow the portable weights'.
  std::vector<Tensor> weights;

  bool is_current() const { return interface_version == kInterfaceVersion; }
};

struct Contents {
  std::string producer;
  Precision precision = Precision::fp32;
  std::vector<Profile> profiles;
  std::vector<TensorInfo> inputs, outputs;
  /// The portable form: a graph as text, with constants folded but nothing fused, and its weights.
  std::string graph;
  std::vector<Tensor> weights;
  std::vector<Target> targets;
  std::vector<std::string> notes = {};  ///< What calibration decided, for people to read.
};

/// Verifies every checksum. The weights point into `file`.
Contents read_plan(const SharedBytes& file);

/// Calls `sink` once, with the pieces of the file in order.
void write_plan(const Contents& contents,
                const std::function<void(const std::vector<std::string_view>&)>& sink);

}  // namespace taut::plan
