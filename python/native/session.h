#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "native.h"

namespace taut::python {

/// Makes an output from its name, shape and type, and returns it with its address.
using MakeOutput =
    nb::typed<nb::callable, std::pair<nb::object, std::uintptr_t>(
                                nb::str, nb::typed<nb::tuple, int, nb::ellipsis>, nb::str)>;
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
  /// A whole call on memory that is on the engine's device. `expose` turns an object of `kind` into
  /// what `Array::from` takes. Does nothing unless just the plan's inputs are there, fit to bind.
  std::optional<Objects> launch(const Objects& inputs, nb::handle kind, nb::handle expose,
                                const MakeOutput& make, std::uintptr_t stream, bool waits);

  /// With a length, it is a state that grows.
  void bind(const std::string& name, const Array& array, std::optional<std::int64_t> length);
  void unbind();
  /// Both return the outputs that `make` made.
  Objects prepare(const MakeOutput& make);
  Objects enqueue(const MakeOutput& make, std::uintptr_t stream);
  /// An output that lives in the memory of that input.
  Array state(const std::string& output, const std::string& input);
  void set_memory(std::optional<Array> memory);

  std::uintptr_t stream() const {
    return reinterpret_cast<std::uintptr_t>(context_.stream().handle);
  }

 private:
  class Turn {
   public:
    explicit Turn(Session& session);
    ~Turn();

   private:
    Session& session_;
  };

  struct Port {
    TensorInfo info;
    nb::str name, type;
  };

  static std::vector<Port> ports_of(const std::vector<TensorInfo>& infos);
  Context open(const Engine& engine, ContextOptions options);
  void* make_output(const Port& port, const Shape& shape);
  template <class Body>
  Objects making_outputs(const MakeOutput& make, const Body& body);
  void forget();

  std::mutex mutex_;
  std::atomic<std::thread::id> user_;
  Device device_;
  std::vector<Port> inputs_, outputs_;
  std::map<std::string, Array> bound_;
  std::optional<Array> memory_;
  // Of the call in progress.
  nb::handle make_, made_;
  Context context_;  ///< Last, so that it waits for its run before the memory goes.
};

}  // namespace taut::python
