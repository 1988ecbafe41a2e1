#pragma once

#include "settings.h"

namespace taut::triton {

/// The file of one version of a model: a plan, or an ONNX model to build one from.
class Source {
 public:
  /// The configuration and the settings must outlive it.
  Source(const std::string& folder, const Json& config, const Settings& settings);

  /// The inputs that the plan will have.
  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;
  /// The most rows that the plan's profiles or the `shapes` parameter allow, if they set a limit.
  std::optional<int64_t> row_limit() const;

  /// A `max_batch` of 0 means that axis 0 is like any other.
  Plan plan(int64_t max_batch, Device device);

 private:
  std::vector<Profile> profiles_for(int64_t max_batch) const;

  const Json& config_;
  const Settings& settings_;
  std::optional<Network> network_;
  std::optional<Plan> plan_;  ///< Only one that does not depend on `max_batch`.
};

}  // namespace taut::triton
