#pragma once

#include <taut/config.h>

#include <map>
#include <set>

#include "onnx/model.h"
#include "shape/dim.h"

namespace taut::onnx {

/// Turns the inputs' declared sizes into numbers and symbols, as the profiles bound them.
class InputShapes {
 public:
  InputShapes() = default;
  /// Checks the profiles against the inputs.
  InputShapes(const std::vector<Input>& inputs, std::vector<Profile> profiles);

  Dims shape_of(const Input& input);

 private:
  /// Over all profiles, if each of them bounds the axis.
  std::optional<SizeRange> profile_range(const std::string& input, int axis) const;
  Dim symbol(const std::string& label, SizeRange range);

  std::vector<Profile> profiles_;
  /// For a named size that a profile bounds on one input, and leaves out on another.
  std::map<std::string, SizeRange> named_ranges_;
  std::map<std::string, std::vector<std::pair<SizeRange, Dim>>> symbols_;
  std::set<std::string> identifiers_;
};

}  // namespace taut::onnx
