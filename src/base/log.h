#pragma once

#include <taut/logger.h>

#include "base/format.h"

namespace taut {

void write_log(Severity severity, std::string_view message);

template <class... Arguments>
void log(Severity severity, Pattern<Arguments...> pattern, const Arguments&... arguments) {
  write_log(severity, taut::format(pattern, arguments...));
}

}  // namespace taut
