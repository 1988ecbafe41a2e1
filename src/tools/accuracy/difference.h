// How far a tensor is from what it should be.
#pragma once

#include <taut/config.h>

#include "plan/program.h"
#include "tools/commands.h"

namespace taut::tools {

struct Difference {
  std::string mismatch = {};  ///< Why the two cannot be compared, if so.
  int64_t count = 0;
  /// Elements that are infinite or NaN on either side, and not the same on both. The measures
  /// leave them out.
  int64_t not_finite = 0;
  /// Elements beyond both the absolute and the relative tolerance. With neither, unequal integers.
  int64_t beyond = 0;
  double absolute = 0, relative = 0;  ///< The largest of any element.
  double l2 = 0;                      ///< Relative to the expected tensor's, unless that is 0.
  double cosine = 1;
  double magnitude = 0;  ///< The largest that was expected.
  bool agrees = true;
};

/// Inside a network, `forgives_masks` lets any hugely negative number stand for another: 16-bit
/// plans shrink an attention mask's constant, which changes no softmax.
Difference measure(const Tensor& got, const Tensor& expected, const Tolerances& tolerances,
                   bool forgives_masks);

/// The relative L2 error that rounding explains, given the narrowest type that it computes in.
double usual_error(const plan::Program& program, Precision precision);

/// Throws on a value that no tolerance can have.
void check(const Tolerances& tolerances);
bool is_given(const Tolerances& tolerances);
/// Such as "relative L2 <= 0.01".
std::string to_string(const Tolerances& tolerances);

}  // namespace taut::tools
