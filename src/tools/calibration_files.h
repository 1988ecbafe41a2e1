// The calibration options of the command line.
#pragma once

#include <taut/config.h>

#include "tools/arrays.h"
#include "tools/commands.h"

namespace taut::tools {

/// All but the data.
Calibration make_calibration(const CalibrationOptions& options);

/// From an .npz file, or from those in a folder in the order of their names. One batch each.
std::vector<NamedTensors> read_batches(const std::string& path,
                                       const std::vector<TensorInfo>& inputs,
                                       const std::vector<TensorInfo>& optional);

/// Around an example's shape, wide enough for the batches too. Their rows can be dealt anew.
ShapeRange range_with(const Shape& example, const std::vector<NamedTensors>& batches,
                      const std::string& input);

}  // namespace taut::tools
