// The one rule for what a command may write: nothing that it reads, and nothing twice. Only a plan
// may be replaced by the plan that is made from it.
#pragma once

#include "tools/commands.h"

namespace taut::tools {

/// Paths as they were typed. Empty ones are passed over.
struct FileUse {
  std::vector<std::string> read = {}, written = {};
};

/// Throws unless all that the options name, and `more`, keeps the rule and can be written. Each
/// command calls it before any work.
void check_destinations(const Options& options, const FileUse& more = {});

}  // namespace taut::tools
