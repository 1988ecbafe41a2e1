// The launches that a schedule adds for its branches, loops and states.
#include <cstring>

#include "backends/cpu/run/cpu.h"

namespace taut::cpu {
namespace {

class CopyRowsLaunch : public Launch {
 public:
  explicit CopyRowsLaunch(std::vector<runtime::Copy> copies) : copies_(std::move(copies)) {}

  void run(const runtime::Call& call, const LaunchSite& /*site*/) const override {
    const auto* counter = static_cast<const int64_t*>(call.buffers[0]);
    for (std::size_t i = 0; i < copies_.size(); ++i) {
      const runtime::Copy& copy = copies_[i];
      const auto* from = static_cast<const char*>(call.buffers[1 + 2 * i]);
      auto* to = static_cast<char*>(call.buffers[2 + 2 * i]);
      if (copy.trip_stride != 0) to += *counter * copy.trip_stride;
      for (int64_t row = 0; row < copy.rows; ++row)
        std::memcpy(to + row * copy.to_pitch, from + row * copy.from_pitch, copy.row_bytes);
    }
  }

 private:
  std::vector<runtime::Copy> copies_;
};

class CountLaunch : public Launch {
 public:
  explicit CountLaunch(bool restarts) : restarts_(restarts) {}

  void run(const runtime::Call& call, const LaunchSite& /*site*/) const override {
    int64_t& counter = *static_cast<int64_t*>(call.buffers[runtime::Count::kCounter]);
    counter = restarts_ ? 0 : counter + 1;
  }

 private:
  bool restarts_;
};

}  // namespace

std::unique_ptr<runtime::Launch> make_copy_launch(std::vector<runtime::Copy> copies) {
  return std::make_unique<CopyRowsLaunch>(std::move(copies));
}

std::unique_ptr<runtime::Launch> make_count_launch(runtime::Count count) {
  return std::make_unique<CountLaunch>(count.restarts);
}

}  // namespace taut::cpu
