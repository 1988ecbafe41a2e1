#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "base/fork.h"
#include "interruption.h"
#include "library.h"

namespace taut::python {

using Objects = nb::typed<nb::dict, nb::str, nb::any>;

/// A context, and the Python objects whose memory it uses. Threads take turns at it.
class Session {
 public:
  Session(const Engine& engine, ContextOptions options);

  /// Calls `body(context)` in this thread's turn, without the GIL.
  template <class Body>
  auto use(const Body& body) {
    const Turn turn(*this);
    const nb::gil_scoped_release released;
    return body(context_);
  }

  std::map<std::string, Array> run(const std::map<std::string, Array>& inputs);
  /// A whole call on memory that is on the engine's device. It does nothing unless just the plan's
  /// inputs are there, of the library's kind and fit to bind. Optional ones may be left out.
  /// With `waits`, this call waits even if the library's others do not.
  std::optional<Objects> launch(const Objects& inputs, const Library& library, bool waits);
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
  class Turn {
   public:
    /// What a launch has bound is kept only for other launches.
    explicit Turn(Session& session, bool launches = false);
    ~Turn();

   private:
    Session& session_;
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
  std::optional<Objects> launch_in_turn(const Objects& inputs, bool waits);
  template <class Body>
  Objects making_outputs(const MakeOutput& make, const Body& body);
  void forget();
  /// Whether a thread that this process lacks was having its turn at a fork.
  bool is_abandoned();

  std::timed_mutex mutex_;
  int used_at_ = fork_depth();  ///< The `fork_depth` of the last turn.
  std::atomic<std::thread::id> user_;
  Device device_;
  std::vector<Port> inputs_, outputs_;
  std::map<std::string, Array> bound_;
  std::optional<Array> memory_;
  std::optional<Library> library_;
  bool has_launched_ = false, knows_output_shapes_ = false;
  TensorView view_;  ///< Reused, so that a launch allocates nothing for it.
  // Of the call in progress.
  nb::handle make_, made_;
  Context context_;  ///< Last, so that it waits for its run before the memory goes.
};

}  // namespace taut::python
