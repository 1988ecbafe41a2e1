// What a queue does where work is done when it is enqueued.
#include <chrono>

#include "base/tensor.h"
#include "runtime/backend.h"

namespace taut::runtime {
namespace {

class HostMoment : public Moment {
 public:
  void record() override { time_ = std::chrono::steady_clock::now(); }

  double milliseconds_since(const Moment& earlier) const override {
    const auto elapsed = time_ - static_cast<const HostMoment&>(earlier).time_;
    return std::chrono::duration<double, std::milli>(elapsed).count();
  }

 private:
  std::chrono::steady_clock::time_point time_;
};

}  // namespace

std::unique_ptr<Moment> Queue::create_moment() { return std::make_unique<HostMoment>(); }
Memory Queue::allocate_pinned(int64_t bytes) { return allocate_host(bytes); }

}  // namespace taut::runtime
