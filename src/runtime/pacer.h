#pragma once

#include <chrono>

#include "runtime/backend.h"
#include "runtime/interruption.h"

namespace taut::runtime {

/// Keeps a loop from enqueueing much more than the device has done, which could not be taken back.
/// It waits after ever more trips, for as long as they take little time.
class Pacer {
 public:
  void after_trip(Queue& queue, Stream stream) {
    constexpr auto kLongestLead = std::chrono::milliseconds(50);
    if (++trips_ < trips_between_waits_) return;
    queue.follow(stream);
    queue.wait();
    const auto now = std::chrono::steady_clock::now();
    trips_between_waits_ = now - last_wait_ < kLongestLead ? 2 * trips_ : ceil_div(trips_, 2);
    trips_ = 0;
    last_wait_ = now;
  }

 private:
  int64_t trips_ = 0, trips_between_waits_ = 2;
  std::chrono::steady_clock::time_point last_wait_ = std::chrono::steady_clock::now();
};

/// After a schedule whose loops may make that many trips. The caller might otherwise wait for the
/// stream in a way that nothing can interrupt.
inline void watch_long_loops(int64_t most_trips, Queue& queue, Stream stream) {
  constexpr int64_t kMostUnwatchedTrips = 4096;
  if (most_trips <= kMostUnwatchedTrips || !Interrupter::is_present()) return;
  queue.follow(stream);
  queue.wait_interruptibly();
}

}  // namespace taut::runtime
