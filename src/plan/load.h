#pragma once

#include "base/input_file.h"
#include "plan/contents.h"

namespace taut::plan {

/// As `read_plan`, with no copy of the whole file in between.
Contents load_plan(const InputFile& file);

}  // namespace taut::plan
