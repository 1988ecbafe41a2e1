// The flags of trtexec that Taut does not carry out.
#pragma once

#include "tools/peers/flags.h"

namespace taut::tools {

/// Those that would change the results, or that ask for a file, a report or a guarantee that Taut
/// cannot give.
void refuse_unsupported_flags(Flags& flags);

/// Those without which the command still does what was asked.
void note_ignored_flags(Flags& flags);

}  // namespace taut::tools
