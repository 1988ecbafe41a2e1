// Ctrl-C, during work that runs without the GIL.
#pragma once

#include <chrono>

#include "native.h"
#include "runtime/interruption.h"

namespace taut::python {

/// Lets Python's signal handlers run during a loop, and stops it if one raises.
class SignalWatch : public runtime::Interrupter {
 public:
  /// Only the main thread runs handlers. It needs the GIL.
  static bool suits_this_thread();
  /// Raises in Python what a handler has raised on this thread, if one has.
  static bool raise_pending();

 private:
  bool wants_to_stop() override;

  std::optional<std::chrono::steady_clock::time_point> due_;
};

void add_cancellation(nb::module_& module);

}  // namespace taut::python
