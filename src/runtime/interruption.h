// Stopping a run whose length has no bound. Only a script's run is stopped.
#pragma once

namespace taut::runtime {

/// While one exists, the scripts that its thread runs ask it between steps whether to stop.
class Interrupter {
 public:
  Interrupter();
  Interrupter(const Interrupter&) = delete;
  Interrupter& operator=(const Interrupter&) = delete;
  virtual ~Interrupter();

  /// Whether this thread has one.
  static bool is_present();
  /// Throws `cancelled` if one of this thread's wants to stop.
  static void check();

 private:
  virtual bool wants_to_stop() = 0;

  Interrupter* outer_;
};

/// While one exists, a device that runs steps on this thread calls `check` between them.
class InterruptibleSteps {
 public:
  InterruptibleSteps();
  InterruptibleSteps(const InterruptibleSteps&) = delete;
  InterruptibleSteps& operator=(const InterruptibleSteps&) = delete;
  ~InterruptibleSteps();

  static void check();

 private:
  bool were_interruptible_;
};

}  // namespace taut::runtime
