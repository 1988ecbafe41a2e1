// What a queue does where work is done when it is enqueued.
#include <chrono>

#include "base/tensor.h"
#include "runtime/backend.h"

namespace taut::runtime {
namespace {

class HostEvent : public Event {
 public:
  void record() override { time_ = std::chrono::steady_clock::now(); }

  double milliseconds_since(const Event& earlier) const override {
    const auto elapsed = time_ - static_cast<const HostEvent&>(earlier).time_;
    return std::chrono::duration<double, std::milli>(elapsed).count();
  }

 private:
  std::chrono::steady_clock::time_point time_;
};

}  // namespace

std::unique_ptr<Event> Queue::create_event() { return std::make_unique<HostEvent>(); }

}  // namespace taut::runtime
