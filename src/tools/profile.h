#pragma once

#include "runtime/execution.h"

namespace taut::tools {

/// Times each step of the bound run by itself, and prints them grouped by routine, slowest first.
void print_profile(const runtime::Executable& executable, runtime::Execution& execution);

}  // namespace taut::tools
