// An NCCL communicator with a time limit. NCCL's kernels wait for ever, so a thread watches each
// run, and aborts the communicator if one stalls or if the ranks' signatures differ.
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "backends/cuda/run/collective.h"
#include "backends/cuda/run/gpu.h"

namespace taut::cuda {
namespace {

using Clock = std::chrono::steady_clock;

/// One run of a segment.
struct Flight {
  Owned<CUevent> end{nullptr, TAUT_IMPORT(driver(), cuEventDestroy)};
  /// The largest signature of any rank, and the largest complement, once they have come.
  Owned<void*> largest{nullptr, TAUT_IMPORT(driver(), cuMemFreeHost)};
  std::uint32_t signature = 0;
  bool has_end = false;

  volatile std::uint32_t* words() const { return static_cast<std::uint32_t*>(largest.get()); }
  /// Until they come, the words are this rank's own.
  bool disagrees() const { return words()[0] != signature || words()[1] != ~signature; }
};

class NcclGroup : public runtime::Group {
 public:
  NcclGroup(const Gpu& gpu, Nccl::Ranks ranks, bool is_own, double seconds)
      : gpu_(gpu), ranks_(ranks), is_own_(is_own), seconds_(seconds), words_(gpu.allocate(8)) {
    place_.device = Device::cuda();
    check_nccl(nccl().rank_in(ranks, &place_.rank));
    check_nccl(nccl().size_of(ranks, &place_.size));
    check_nccl(nccl().device_of(ranks, &place_.device.index));
    watchdog_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }
  NcclGroup(const NcclGroup&) = delete;
  NcclGroup& operator=(const NcclGroup&) = delete;
  ~NcclGroup() override {
    watchdog_ = {};
    const SetupScope scope(gpu_.context());
    if (is_own_ && failure_.empty()) nccl().destroy(ranks_);
  }

  Place place() const override { return place_; }

  // The caller's capture is replayed without Taut, and so cannot be watched.
  void begin(std::uint32_t signature, Stream stream) override {
    const SetupScope scope(gpu_.context());
    auto* const native = static_cast<CUstream>(stream.handle);
    CUstreamCaptureStatus status{};
    TAUT_CU(cuStreamIsCapturing, native, &status);
    if (status != CU_STREAM_CAPTURE_STATUS_NONE) return;
    check();
    void* const largest = take_off(signature);
    const CUdeviceptr words = device_address(words_.get());
    TAUT_CU(cuMemsetD32Async, words, signature, 1, native);
    TAUT_CU(cuMemsetD32Async, words + 4, ~signature, 1, native);
    start({{Collective::all_reduce, ir::Reduction::max, 0, place_.size}, DataType::uint32, 2},
          words_.get(), words_.get(), stream);
    TAUT_CU(cuMemcpyDtoHAsync, largest, words, 8, native);
  }

  void end(Stream stream) override {
    const SetupScope scope(gpu_.context());
    const std::lock_guard lock(mutex_);
    if (flights_.empty() || flights_.back().has_end) return;
    TAUT_CU(cuEventRecord, flights_.back().end.get(), static_cast<CUstream>(stream.handle));
    flights_.back().has_end = true;
  }

  // No lock is held in the call, which blocks while it first connects, until an abort ends it.
  void start(const runtime::Transfer& transfer, const void* from, void* to,
             Stream stream) override {
    throw_if_failed();
    try {
      enqueue_collective(transfer, from, to, place_.rank, ranks_,
                         static_cast<CUstream>(stream.handle));
    } catch (const Error&) {
      throw_if_failed();
      throw;
    }
  }

  void check() override {
    has_failed();
    throw_if_failed();
  }

 private:
  void throw_if_failed() {
    const std::lock_guard lock(mutex_);
    if (!failure_.empty()) throw Error(ErrorCode::communication_failed, failure_);
  }

  /// Returns where the ranks' signatures go.
  void* take_off(std::uint32_t signature) {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) {
      Flight made;
      CUevent event = nullptr;
      TAUT_CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
      made.end.reset(event);
      void* memory = nullptr;
      TAUT_CU(cuMemHostAlloc, &memory, 8, 0);
      made.largest.reset(memory);
      spare_.push_back(std::move(made));
    }
    if (flights_.empty()) progress_ = Clock::now();
    Flight& flight = flights_.emplace_back(std::move(spare_.back()));
    spare_.pop_back();
    flight.has_end = false;
    flight.words()[0] = flight.signature = signature;
    flight.words()[1] = ~signature;
    return flight.largest.get();
  }

  /// Why the oldest unfinished run cannot succeed, if so. The lock is held.
  std::string retire_flights() {
    for (; !flights_.empty(); flights_.pop_front(), progress_ = Clock::now()) {
      Flight& oldest = flights_.front();
      const bool is_over =
          oldest.has_end && TAUT_CU_TRY(cuEventQuery, oldest.end.get()) == CUDA_SUCCESS;
      if (oldest.disagrees()) return runtime::disagreement_message(place_.rank);
      if (!is_over) {
        const std::chrono::duration<double> waited = Clock::now() - progress_;
        return waited.count() > seconds_ ? runtime::timeout_message(place_.rank, seconds_) : "";
      }
      spare_.push_back(std::move(oldest));
    }
    return {};
  }

  bool has_failed() {
    const SetupScope scope(gpu_.context());
    const std::lock_guard lock(mutex_);
    if (failure_.empty()) failure_ = retire_flights();
    return !failure_.empty();
  }

  /// Only this thread aborts. That ends the kernels at once, but returns only when the graphs that
  /// hold them have been destroyed.
  void watch(const std::stop_token& stop) {
    std::mutex own;
    std::unique_lock lock(own);
    std::condition_variable_any alarm;
    try {
      while (!has_failed()) {
        if (stop.stop_requested()) return;
        alarm.wait_for(lock, stop, std::chrono::milliseconds(50), [] { return false; });
      }
      const SetupScope scope(gpu_.context());
      nccl().abort(ranks_);
    } catch (const Error&) {
      return;  // the device has failed, which the runs report
    }
  }

  const Gpu& gpu_;
  Nccl::Ranks ranks_;
  bool is_own_;
  double seconds_;
  runtime::Memory words_;
  Place place_;

  std::mutex mutex_;
  std::deque<Flight> flights_;
  std::vector<Flight> spare_;
  Clock::time_point progress_;  ///< When the oldest flight became that.
  std::string failure_;
  std::jthread watchdog_;
};

}  // namespace

std::shared_ptr<runtime::Group> Gpu::create_group(const std::shared_ptr<runtime::Group>& hosts,
                                                  double timeout_seconds) const {
  const SetupScope scope(context_);
  const runtime::Group::Place place = hosts->place();
  Nccl::Id id{};
  if (place.rank == 0) check_nccl(nccl().make_id(&id));
  hosts->start({{Collective::broadcast, {}, 0, place.size}, DataType::uint8, sizeof id}, &id, &id,
               {});
  Nccl::Ranks ranks = nullptr;
  check_nccl(nccl().join(&ranks, place.size, id, place.rank));
  return std::make_shared<NcclGroup>(*this, ranks, true, timeout_seconds);
}

std::shared_ptr<runtime::Group> Gpu::adopt_group(void* handle, double timeout_seconds) const {
  return std::make_shared<NcclGroup>(*this, handle, false, timeout_seconds);
}

}  // namespace taut::cuda
