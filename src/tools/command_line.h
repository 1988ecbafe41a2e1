#pragma once

namespace taut::tools {

enum ExitStatus : unsigned char { kDone, kDiffers, kRefused, kFault };

/// Carries out one of Taut's own sub-commands.
ExitStatus dispatch(int argc, char** argv);

}  // namespace taut::tools
