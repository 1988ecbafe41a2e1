// Copies streamed weights from pinned host memory, on a stream beside the kernels'.
#include <array>

#include "backends/cuda/run/gpu.h"

namespace taut::cuda {
namespace {

/// A stream for the copies, and the events that order it against the kernels' stream.
class CopyLane {
 public:
  CopyLane() {
    CUstream created = nullptr;
    TAUT_CU(cuStreamCreate, &created, CU_STREAM_NON_BLOCKING);
    stream_.reset(created);
  }

  CUstream stream() const { return stream_.get(); }
  CUevent slot_is_free() { return event(0); }
  CUevent has_arrived(int slot) { return event(1 + slot); }

 private:
  CUevent event(int number) {
    while (length(events_) <= number) {
      CUevent created = nullptr;
      TAUT_CU(cuEventCreate, &created, CU_EVENT_DISABLE_TIMING);
      events_.emplace_back(created, TAUT_IMPORT(driver(), cuEventDestroy));
    }
    return events_[number].get();
  }

  Owned<CUstream> stream_{nullptr, TAUT_IMPORT(driver(), cuStreamDestroy)};
  std::vector<Owned<CUevent>> events_;
};

/// A stream that has joined a capture stays in it until that ends, so captures have their own.
CopyLane& lane_for(const LaunchSite& site) {
  using Lanes = std::array<CopyLane, 2>;
  if (!*site.copy_lanes) *site.copy_lanes = std::make_shared<Lanes>();
  CUstreamCaptureStatus status{};
  TAUT_CU(cuStreamIsCapturing, site.stream, &status);
  return (*static_cast<Lanes*>(
      site.copy_lanes->get()))[status == CU_STREAM_CAPTURE_STATUS_NONE ? 0 : 1];
}

class TransferLaunch : public Launch {
 public:
  explicit TransferLaunch(runtime::WeightTransfer transfer) : transfer_(std::move(transfer)) {}

  void start(const runtime::Call& call, const LaunchSite& site) const override {
    CopyLane& lane = lane_for(site);
    CUevent arrived = lane.has_arrived(transfer_.slot);
    if (transfer_.pieces.empty()) return TAUT_CU(cuStreamWaitEvent, site.stream, arrived, 0);
    TAUT_CU(cuEventRecord, lane.slot_is_free(), site.stream);
    TAUT_CU(cuStreamWaitEvent, lane.stream(), lane.slot_is_free(), 0);
    for (const auto& [from, offset, bytes] : transfer_.pieces) {
      TAUT_CU(cuMemcpyAsync, device_address(call.buffers[0]) + offset, device_address(from), bytes,
              lane.stream());
    }
    TAUT_CU(cuEventRecord, arrived, lane.stream());
  }

  /// The lane cannot be in the captures of both a graph and a body.
  bool fits_conditional_node() const override { return false; }

 private:
  runtime::WeightTransfer transfer_;
};

}  // namespace

std::unique_ptr<runtime::Launch> Gpu::prepare_transfer(
    const runtime::WeightTransfer& transfer) const {
  return std::make_unique<TransferLaunch>(transfer);
}

}  // namespace taut::cuda
