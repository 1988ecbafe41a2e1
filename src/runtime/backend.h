// What a back end implements to run steps.
#pragma once

#include <taut/context.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "plan/program.h"
#include "runtime/control_tree.h"

namespace taut::runtime {

class Group;

/// Device memory, freed with its last copy.
using Memory = std::shared_ptr<void>;

/// Every buffer that Taut allocates starts on a multiple of this.
constexpr int64_t kBufferAlignment = 256;
/// And every buffer that a caller binds, on a multiple of this.
constexpr int64_t kCallerAlignment = 16;

/// A step made ready for one set of sizes. The back end's queue knows how to start it. Layers that
/// are alike share one, each with its own buffers and weights.
class Launch {
 public:
  virtual ~Launch() = default;
  virtual int64_t workspace_bytes() const { return 0; }
  /// Whether it can run beside others of which this is true, and heeds the rest of its Call.
  virtual bool can_overlap() const { return false; }
  /// Whether it heeds `Call::is_reversed`.
  virtual bool can_reverse() const { return false; }
  /// Whether a captured graph holds the address of this buffer of its call for good, as it does for
  /// whatever a library reads or writes.
  virtual bool pins_address(int /*buffer*/) const { return true; }
  /// Whether it may touch this buffer of its call.
  virtual bool uses(int /*buffer*/) const { return true; }
  /// Whether a captured graph can be given this launch in place of one of the same step.
  virtual bool can_replace(const Launch& /*old*/) const { return true; }
  /// Whether it waits for the device, which keeps it out of captured graphs.
  virtual bool waits() const { return false; }
  /// Whether a captured graph can hold it inside a branch or a loop.
  virtual bool fits_conditional_node() const { return true; }
  /// Of a collective, what all ranks must have alike. Otherwise 0.
  virtual std::uint32_t signature() const { return 0; }
};

/// A loaded step. Threads share it, and it outlives its launches.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual std::unique_ptr<Launch> prepare(const Bindings& sizes) const = 0;

  /// The buffer, if any, whose constant contents the step wants in a form of its own.
  virtual std::optional<int> packed_buffer() const { return std::nullopt; }
  /// That form, from the contents in host memory. The step is then given its address instead.
  /// For a GPU it has the contents' size, and the caller copies it to the device.
  virtual Memory pack(const void* /*contents*/) const { return nullptr; }

  /// Does now whatever would otherwise stall the first launch.
  virtual void warm_up() const {}
};

struct Call {
  const Launch* launch = nullptr;
  std::vector<void*> buffers;
  void* workspace = nullptr;
  /// Positive for a step, which reports it for a bad index, and negated for an overflow. It is 0
  /// for a Copy, a Count or a WeightTransfer.
  int tag = 0;
  /// Whether it may run beside the call before it, and beside all that this one may.
  bool is_independent = false;
  std::span<const char> ahead = {};  ///< Weights of a later call, to fetch into the device's cache.
  const char* label = "";            ///< For NVTX.
  /// Whether the next call may start, and load its weights, before this one's operands are ready.
  bool releases_early = false;
  /// Whether it may start at all before the call before it has ended.
  bool may_start_early = true;
  /// Whether it should go through its rows from the last to the first. Its results are the same.
  bool is_reversed = false;
};

/// Calls that replay faster than they launch: a CUDA graph.
class LaunchGraph {
 public:
  virtual ~LaunchGraph() = default;
  virtual void replay(Stream stream) = 0;
  /// Gives the call at `position` other buffers, in place of those that it does not pin, or a
  /// launch that can replace its own.
  virtual void rebind(int position, const Call& call) = 0;
};

/// A point in a queue's work.
class Event {
 public:
  virtual ~Event() = default;
  /// Moves it to the end of the work that is now on the queue's stream.
  virtual void record() = 0;
  /// Waits for the work before it.
  virtual void wait() const {}
  /// It waits too. `earlier` is of the same device.
  virtual double milliseconds_since(const Event& earlier) const = 0;
};

/// What one context launches through. One thread uses it at a time.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual void run(std::span<const Call> calls, Stream stream) = 0;
  /// In the stream's order, between any two of host and device memory. With `waits`, it is done
  /// when this returns.
  virtual void copy(void* to, const void* from, int64_t bytes, Stream stream, bool waits) = 0;
  /// The first tag that a call has reported since this was last asked, or 0.
  virtual int take_fault() = 0;
  /// The milliseconds that the work which `enqueue` puts on `stream()` takes.
  virtual double time(const std::function<void()>& enqueue) = 0;

  // The rest matters only where work is asynchronous.
  virtual Stream stream() const { return {}; }
  /// Holds `stream()` back until the work that is now on another stream is done.
  virtual void follow(Stream /*other*/) {}
  /// The other way round.
  virtual void lead(Stream /*other*/) {}
  /// Holds another stream back until the work that was last followed is done. It costs less than
  /// `lead`, and next to nothing if that work is on the same stream.
  virtual void resume(Stream /*other*/) {}
  /// Waits for `stream()`.
  virtual void wait() {}
  /// The same, but it asks the thread's Interrupter meanwhile. If that wants to stop, this ends the
  /// loops that the device runs, waits for the rest, and throws.
  virtual void wait_interruptibly() { wait(); }
  virtual bool is_capturing(Stream /*stream*/) const { return false; }
  /// Null if the back end has no such thing, or a call waits.
  std::unique_ptr<LaunchGraph> capture(std::span<const Call> calls) {
    return capture_tree(calls, {{.end = length(calls)}});
  }
  /// The same, with conditional nodes for the tree's branches and loops.
  virtual std::unique_ptr<LaunchGraph> capture_tree(std::span<const Call> /*calls*/,
                                                    const ControlTree& /*tree*/) {
    return nullptr;
  }
  /// Adds those nodes to the graph that the stream is capturing.
  virtual void add_to_capture(std::span<const Call> /*calls*/, const ControlTree& /*tree*/,
                              Stream /*stream*/) {}
  virtual std::unique_ptr<Event> create_event();
  /// Enqueues work that leaves nothing useful in the device's cache.
  virtual void evict_cache() {}

  /// The ranks that its collectives reach, or null.
  Group* group() const { return group_.get(); }
  void set_group(std::shared_ptr<Group> group) { group_ = std::move(group); }

 private:
  std::shared_ptr<Group> group_;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;
  /// Whether code built for `architecture` runs here.
  virtual bool runs(const std::string& architecture) const = 0;

  virtual Memory allocate(int64_t bytes) const = 0;
  /// Host memory that kernels can address, and that a queue copies at full speed, without waiting.
  virtual Memory allocate_pinned(int64_t bytes) const { return allocate(bytes); }
  /// Whether kernels use this host memory as fast as the device's own, so that it needs no copy.
  virtual bool shares(const void* /*host*/) const { return true; }
  virtual int64_t free_bytes() const { return kUnbounded; }
  /// Between any two of host and device memory. It is done when this returns.
  virtual void copy(void* to, const void* from, int64_t bytes) const = 0;

  virtual std::unique_ptr<Kernel> load(const plan::Step& step) const = 0;
  virtual std::unique_ptr<Launch> prepare_copies(std::vector<Copy> copies) const = 0;
  virtual std::unique_ptr<Launch> prepare_count(Count count) const = 0;
  /// Only for a device with memory of its own.
  virtual std::unique_ptr<Launch> prepare_transfer(const WeightTransfer& /*transfer*/) const {
    return nullptr;
  }
  virtual std::unique_ptr<Queue> create_queue(const ContextOptions& options) const = 0;

  /// The ranks of `hosts`, which is on the CPU, for collectives on this device.
  virtual std::shared_ptr<Group> create_group(const std::shared_ptr<Group>& hosts,
                                              double /*timeout_seconds*/) const {
    return hosts;
  }
  /// From the caller's `ncclComm_t`.
  virtual std::shared_ptr<Group> adopt_group(void* handle, double timeout_seconds) const;
};

/// Opens the device's module on first use. A back end lasts as long as the process.
const Backend& backend_for(Device device);

/// A module "KIND_run" exports a function of this type, named taut_open_backend.
using OpenBackend = Backend*(int device_index);

/// What kernels may assume of memory that is not a caller's input or output.
inline int64_t own_alignment(Device device) {
  return device.kind == DeviceKind::cuda ? kBufferAlignment : 64;
}

inline bool is_aligned(const void* address, int64_t alignment) {
  return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

/// The caller's allocator, with what it gives checked, or else the back end's. It never gives null
/// for more than 0 bytes.
Allocator make_allocator(Device device, const Allocator& callers);

inline void* offset_by(void* base, int64_t bytes) { return static_cast<char*>(base) + bytes; }

}  // namespace taut::runtime
