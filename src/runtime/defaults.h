#pragma once

#include "plan/contents.h"
#include "runtime/backend.h"

namespace taut::runtime {

/// Throws if the input is one whose default was folded into the plan, and says how to keep it.
void expect_not_folded(const std::vector<TensorInfo>& folded, const std::string& input);

/// The values of a plan's optional inputs, on a device.
class Defaults {
 public:
  Defaults() = default;
  Defaults(const plan::Contents& contents, Device device, const Allocator& allocator);

  /// Null unless the input is optional.
  const TensorView* find(const std::string& input) const;
  const std::vector<TensorInfo>& folded() const { return folded_; }

 private:
  std::map<std::string, TensorView> views_;
  std::vector<Memory> memory_;
  std::vector<TensorInfo> folded_;
};

}  // namespace taut::runtime
