// What belongs to the whole process: errors, logging, devices and plugins.
#include <taut/plugin.h>

#include <deque>
#include <mutex>
#include <utility>

#include "base/fork.h"
#include "interruption.h"

namespace taut::python {
namespace {

using LogMessage = std::pair<int, std::string>;

/// Messages wait here for Python to fetch them. A logger that took the GIL could wait for a thread
/// that holds it and is itself about to log.
class LogQueue {
 public:
  void add(Severity severity, std::string_view message) {
    constexpr std::size_t kMost = 10000;
    const ForkGuard guard;
    const std::lock_guard lock(mutex_);
    if (messages_.size() == kMost) messages_.pop_front();
    messages_.emplace_back(static_cast<int>(severity), message);
  }

  std::deque<LogMessage> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(messages_, {});
  }

 private:
  std::mutex mutex_;
  std::deque<LogMessage> messages_;
};

void raise_in_python(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (SignalWatch::raise_pending()) return;
    const nb::object made =
        nb::module_::import_("taut._errors")
            .attr("from_code")(static_cast<int>(error.code()), lenient(error.what()));
    PyErr_SetObject(made.type().ptr(), made.ptr());
  }
}

void add_devices(nb::module_& module) {
  module.def(
      "parse_device", [](std::string_view text) { return to_string(Device::parse(text)); },
      WithoutGil());
  module.def(
      "query_device",
      [](std::string_view device) {
        const DeviceInfo info = query_device(Device::parse(device));
        return std::tuple(info.name, info.architecture, info.memory_bytes, info.processors,
                          info.fast_fp16, info.fast_bf16, info.fast_int8, info.fast_fp8);
      },
      WithoutGil());
}

void add_process(nb::module_& module) {
  nb::set_leak_warnings(false);  // daemon threads may hold engines to the end
  nb::register_exception_translator(raise_in_python);

  static LogQueue& messages = *new LogQueue;  // threads may log while static objects are destroyed
  set_logger([](Severity severity, std::string_view message) { messages.add(severity, message); });
  module.def("take_log_messages", [] {
    std::vector<std::pair<int, nb::str>> taken;
    for (const auto& [severity, text] : messages.take())
      taken.emplace_back(severity, lenient(text));
    return taken;
  });

  module.def("version", [] { return std::string(version()); });
  module.def("load_plugins", [](const nb::bytes& path) { return load_plugins(path_of(path)); });
  module.def("register_elementwise",
             [](const std::string& name, const std::string& source, int version) {
               register_plugin(plugin::define_elementwise(name.c_str(), source.c_str(), version));
             });
}

}  // namespace
}  // namespace taut::python

NB_MODULE(_native, module) {
  using namespace taut::python;
  add_process(module);
  add_devices(module);
  add_arrays(module);
  add_networks(module);
  add_partitions(module);
  add_communicators(module);
  add_plans(module);
  add_contexts(module);
  add_generators(module);
  add_tensorrt(module);
  add_cancellation(module);
}
