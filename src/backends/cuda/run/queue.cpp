// Streams and events.
#include <array>
#include <cstring>
#include <thread>
#include <utility>

#include "backends/cuda/run/graph.h"
#include "runtime/interruption.h"

namespace taut::cuda {
namespace {

double elapsed_milliseconds(CUevent start, CUevent stop) {
  // The header gives this name to a version that came with CUDA 12.8, and has the same arguments.
  static auto* const elapsed = driver().function<decltype(cuEventElapsedTime)>(
      driver_version() >= 12080 ? "cuEventElapsedTime_v2" : "cuEventElapsedTime");
  if (runtime::is_cuda_lost_to_fork()) runtime::fail_for_forked_cuda();
  float milliseconds = 0;
  check(elapsed(&milliseconds, start, stop), "cuEventElapsedTime");
  return milliseconds;
}

using runtime::Call;

class CudaEvent : public runtime::Event {
 public:
  CudaEvent(const Gpu& gpu, CUstream stream) : gpu_(gpu), stream_(stream) {
    const SetupScope scope(gpu.context());
    CUevent created = nullptr;
    TAUT_CU(cuEventCreate, &created, CU_EVENT_DEFAULT);
    event_.reset(created);
  }

  void record() override {
    const ContextScope scope(gpu_.context());
    TAUT_CU(cuEventRecord, event_.get(), stream_);
  }

  void wait() const override {
    const ContextScope scope(gpu_.context());
    TAUT_CU(cuEventSynchronize, event_.get());
  }

  double milliseconds_since(const Event& earlier) const override {
    const ContextScope scope(gpu_.context());
    wait();
    return elapsed_milliseconds(static_cast<const CudaEvent&>(earlier).event_.get(), event_.get());
  }

 private:
  const Gpu& gpu_;
  CUstream stream_;
  Owned<CUevent> event_{nullptr, TAUT_IMPORT(driver(), cuEventDestroy)};
};

class Queue : public runtime::Queue {
 public:
  Queue(const Gpu& gpu, bool marks_ranges) : gpu_(gpu), marks_ranges_(marks_ranges) {
    const SetupScope scope(gpu.context());
    for (Owned<CUstream>* stream : {&stream_, &capture_stream_}) {
      CUstream created = nullptr;
      TAUT_CU(cuStreamCreate, &created, CU_STREAM_NON_BLOCKING);
      stream->reset(created);
    }
    for (Owned<CUevent>* event : {&start_, &stop_, &followed_, &led_}) {
      CUevent created = nullptr;
      TAUT_CU(cuEventCreate, &created,
              event == &start_ || event == &stop_ ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
      event->reset(created);
    }
    // In host memory that the GPU can write, so that looking at it costs no copy.
    void* word = nullptr;
    TAUT_CU(cuMemHostAlloc, &word, (LaunchSite::kFaultWords + 1) * sizeof(int),
            CU_MEMHOSTALLOC_DEVICEMAP);
    fault_.reset(word);
    std::fill_n(fault(), LaunchSite::kFaultWords + 1, 0);
  }

  void run(std::span<const Call> calls, Stream stream) override {
    const SetupScope scope(gpu_.context());
    const LaunchSite site = site_on(native(stream));
    const NvtxRange whole(marks_ranges_, NvtxRange::kRun);
    for (const Call& call : calls) {
      const NvtxRange range(marks_ranges_, call.label);
      launch_of(call).start(call, site);
    }
  }

  std::unique_ptr<runtime::LaunchGraph> capture_tree(std::span<const Call> calls,
                                                     const runtime::ControlTree& tree) override {
    if (std::ranges::any_of(calls, &runtime::Launch::waits, &Call::launch)) return nullptr;
    const SetupScope scope(gpu_.context());
    return capture_graph(gpu_, calls, tree, site_on(capture_stream_.get()), marks_ranges_);
  }

  void add_to_capture(std::span<const Call> calls, const runtime::ControlTree& tree,
                      Stream stream) override {
    const SetupScope scope(gpu_.context());
    const NvtxRange whole(marks_ranges_, NvtxRange::kRun);
    add_nodes(gpu_, calls, tree, site_on(native(stream)), marks_ranges_);
  }

  void copy(void* to, const void* from, int64_t bytes, Stream stream, bool waits) override {
    if (bytes == 0) return;
    const ContextScope scope(gpu_.context());
    TAUT_CU(cuMemcpyAsync, device_address(to), device_address(from), bytes, native(stream));
    if (waits) TAUT_CU(cuStreamSynchronize, native(stream));
  }

  int take_fault() override {
    static constexpr std::array<int, LaunchSite::kFaultWords> kNone{};
    if (std::memcmp(fault(), kNone.data(), sizeof kNone) == 0) return 0;
    int first = 0;
    for (int& word : std::span(fault(), LaunchSite::kFaultWords)) {
      if (word == 0) continue;  // a kernel may be writing it, so a 0 is not written back
      const int tag = std::exchange(word, 0);
      if (first == 0 || std::abs(tag) < std::abs(first)) first = tag;
    }
    return first;
  }

  Stream stream() const override { return {stream_.get()}; }

  void follow(Stream other) override { order(native(other), stream_.get(), followed_.get()); }
  void lead(Stream other) override { order(stream_.get(), native(other), led_.get()); }

  void resume(Stream other) override {
    if (native(other) == stream_.get()) return;
    const ContextScope scope(gpu_.context());
    TAUT_CU(cuStreamWaitEvent, native(other), followed_.get(), 0);
  }

  void wait() override {
    const SetupScope scope(gpu_.context());
    TAUT_CU(cuStreamSynchronize, stream_.get());
  }

  void wait_interruptibly() override {
    if (!runtime::Interrupter::is_present()) return wait();
    try {
      while (is_busy()) {
        runtime::Interrupter::check();
        std::this_thread::yield();
      }
    } catch (...) {
      volatile int& stop = fault()[LaunchSite::kFaultWords];
      stop = 1;
      wait();
      stop = 0;
      take_fault();  // the later kernels ran on unfinished results
      throw;
    }
    wait();  // which reports any failure
  }

  bool is_capturing(Stream stream) const override {
    const ContextScope scope(gpu_.context());
    CUstreamCaptureStatus status{};
    TAUT_CU(cuStreamIsCapturing, native(stream), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  double time(const std::function<void()>& enqueue) override {
    const ContextScope scope(gpu_.context());
    TAUT_CU(cuEventRecord, start_.get(), stream_.get());
    enqueue();
    TAUT_CU(cuEventRecord, stop_.get(), stream_.get());
    TAUT_CU(cuEventSynchronize, stop_.get());
    return elapsed_milliseconds(start_.get(), stop_.get());
  }

  std::unique_ptr<runtime::Event> create_event() override {
    return std::make_unique<CudaEvent>(gpu_, stream_.get());
  }

  void evict_cache() override {
    const ContextScope scope(gpu_.context());
    const int64_t bytes = 2 * int64_t{gpu_.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)};
    if (!eviction_buffer_) eviction_buffer_ = gpu_.allocate(bytes);
    TAUT_CU(cuMemsetD32Async, device_address(eviction_buffer_.get()), 0x5a5a5a5a, bytes / 4,
            stream_.get());
  }

 private:
  int* fault() const { return static_cast<int*>(fault_.get()); }

  LaunchSite site_on(CUstream stream) { return {stream, fault(), &cudnn_, &copy_lanes_, group()}; }

  bool is_busy() const {
    const SetupScope scope(gpu_.context());
    return TAUT_CU_TRY(cuStreamQuery, stream_.get()) == CUDA_ERROR_NOT_READY;
  }

  void order(CUstream first, CUstream second, CUevent event) const {
    if (first == second) return;
    const ContextScope scope(gpu_.context());
    TAUT_CU(cuEventRecord, event, first);
    TAUT_CU(cuStreamWaitEvent, second, event, 0);
  }

  const Gpu& gpu_;
  bool marks_ranges_;
  Owned<CUstream> stream_{nullptr, TAUT_IMPORT(driver(), cuStreamDestroy)};
  /// Apart from `stream_`, which the caller may be using meanwhile.
  Owned<CUstream> capture_stream_{nullptr, TAUT_IMPORT(driver(), cuStreamDestroy)};
  Owned<CUevent> start_{nullptr, TAUT_IMPORT(driver(), cuEventDestroy)};
  Owned<CUevent> stop_{nullptr, TAUT_IMPORT(driver(), cuEventDestroy)};
  Owned<CUevent> followed_{nullptr, TAUT_IMPORT(driver(), cuEventDestroy)};
  Owned<CUevent> led_{nullptr, TAUT_IMPORT(driver(), cuEventDestroy)};
  Owned<void*> fault_{nullptr, TAUT_IMPORT(driver(), cuMemFreeHost)};
  runtime::Memory eviction_buffer_;
  std::shared_ptr<void> cudnn_, copy_lanes_;
};

}  // namespace

std::unique_ptr<runtime::Queue> make_queue(const Gpu& gpu, bool marks_ranges) {
  return std::make_unique<Queue>(gpu, marks_ranges);
}

}  // namespace taut::cuda
