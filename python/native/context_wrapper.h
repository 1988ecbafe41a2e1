#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "array_access.h"
#include "base/fork.h"
#include "interruption.h"

namespace taut::python {

using Objects = nb::typed<nb::dict, nb::str, nb::any>;

/// A context with a lock, and the Python objects whose memory it uses.
class ContextWrapper {
 public:
  ContextWrapper(const Engine& engine, ContextOptions options);

  /// Calls `body(context)` with the lock, and without the GIL.
  template <class Body>
  auto use(const Body& body) {
    const Lock lock(*this);
    const nb::gil_scoped_release released;
    return body(context_);
  }

  std::map<std::string, Array> run(const std::map<std::string, Array>& inputs);
  /// The fast path: binds, makes the outputs and runs. It returns nothing unless `inputs` are
  /// exactly the plan's, less any optional ones, and all are bindable arrays of that library.
  /// It waits if a kernel could report a fault, and with `waits` in any case.
  std::optional<Objects> launch(const Objects& inputs, const ArrayAccess& access, bool waits);
  /// The same, for the library of the last one.
  std::optional<Objects> relaunch(const Objects& inputs);

  /// With a length, it is a state that grows.
  void bind(const std::string& name, const Array& array, std::optional<std::int64_t> length);
  void unbind();
  /// Both return the outputs that `make` made.
  Objects prepare(const MakeOutput& make);
  Objects enqueue(const MakeOutput& make, std::uintptr_t stream, bool waits);
  /// An output that lives in the memory of that input.
  Array state(const std::string& output, const std::string& input);
  void synchronize();
  void set_memory(std::optional<Array> memory);

  std::uintptr_t stream() const {
    return reinterpret_cast<std::uintptr_t>(context_.stream().handle);
  }

 private:
  class Lock {
   public:
    /// What a launch has bound is kept only for other launches.
    explicit Lock(ContextWrapper& wrapper, bool launches = false);
    ~Lock();

   private:
    ContextWrapper& wrapper_;
    std::unique_lock<std::timed_mutex> lock_;
    std::optional<SignalWatch> signals_;
  };

  struct Port {
    TensorInfo info;
    nb::str name, type;
    bool is_optional = false;
    /// What launches have bound. Nothing keeps that memory alive, so each checks every port.
    std::optional<TensorView> launched = {};
    /// For an output: its shape for the inputs that are launched, or null if only a run tells.
    Shape shape = {};
    nb::object sizes = {};
  };

  static std::vector<Port> ports_of(const std::vector<TensorInfo>& infos);
  Context open(const Engine& engine, ContextOptions options);
  void* make_output(const Port& port, nb::handle sizes);
  void rebind(Port& port, const TensorView& view);
  void find_output_shapes();
  static bool is_left_out(const Port& port, const Objects& inputs) {
    return port.is_optional && !inputs.contains(port.name);
  }
  std::optional<Objects> launch_locked(const Objects& inputs, bool waits);
  template <class Body>
  Objects making_outputs(const MakeOutput& make, const Body& body);
  void unbind_all();
  /// Whether a thread that this process lacks held the lock at a fork.
  bool is_abandoned();

  std::timed_mutex mutex_;
  int used_at_ = fork_depth();  ///< The `fork_depth` at which it was last locked.
  std::atomic<std::thread::id> owner_;
  Device device_;
  std::vector<Port> inputs_, outputs_;
  std::map<std::string, Array> bound_;
  std::optional<Array> memory_;
  std::optional<ArrayAccess> access_;
  bool has_launched_ = false, knows_output_shapes_ = false;
  TensorView view_;  ///< Reused, so that a launch allocates nothing for it.
  // Of the call in progress.
  nb::handle make_, made_;
  Context context_;  ///< Last, so that it waits for its run before the memory goes.
};

}  // namespace taut::python
