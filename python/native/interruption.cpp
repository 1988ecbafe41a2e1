#include "interruption.h"

#include <atomic>
#include <utility>

#include "base/fork.h"

namespace taut::python {
namespace {

/// The run ends with an `Error`, after which a context tidies up. This takes its place in Python.
thread_local std::exception_ptr pending;

/// Stops the loops of work that runs on another thread than the one that waits for it.
class Cancellation {
 public:
  void cancel() { is_cancelled_ = true; }

  nb::object run(const nb::callable& work) const {
    const Watch watch(is_cancelled_);
    return work();
  }

 private:
  class Watch : public runtime::Interrupter {
   public:
    explicit Watch(const std::atomic<bool>& flag) : flag_(flag) {}

   private:
    bool wants_to_stop() override { return flag_; }

    const std::atomic<bool>& flag_;
  };

  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace

bool SignalWatch::suits_this_thread() {
  thread_local int known_at = -1;  // the thread that forks becomes the main one
  thread_local bool is_main = false;
  if (known_at == fork_depth()) return is_main;
  const nb::module_ threading = nb::module_::import_("threading");
  is_main = threading.attr("main_thread")().attr("ident").equal(threading.attr("get_ident")());
  known_at = fork_depth();
  return is_main;
}

bool SignalWatch::wants_to_stop() {
  // Taking the GIL from a busy thread takes 5 ms.
  constexpr auto kInterval = std::chrono::milliseconds(100);
  const auto now = std::chrono::steady_clock::now();
  if (!due_) due_ = now + kInterval;
  if (now < *due_) return false;
  due_.reset();
  const nb::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() == 0) return false;
  pending = std::make_exception_ptr(nb::python_error());
  return true;
}

bool SignalWatch::raise_pending() {
  if (!pending) return false;
  try {
    std::rethrow_exception(std::exchange(pending, nullptr));
  } catch (nb::python_error& error) {
    error.restore();
  }
  return true;
}

void add_cancellation(nb::module_& module) {
  nb::class_<Cancellation>(module, "Cancellation")
      .def(nb::init<>())
      .def("cancel", &Cancellation::cancel)
      .def("run", &Cancellation::run,
           nb::sig("def run(self, work: typing.Callable[[], object], /) -> typing.Any"));
}

}  // namespace taut::python
