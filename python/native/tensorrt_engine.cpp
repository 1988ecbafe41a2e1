// The builds, engines and contexts of taut.tensorrt.
#include <nanobind/stl/shared_ptr.h>

#include <mutex>

#include "native.h"
#include "tensorrt/build.h"
#include "tensorrt/context.h"
#include "tensorrt/device.h"
#include "tensorrt/layers.h"

namespace taut::python {
namespace {

using tensorrt::LoadedPlan;
using tensorrt::Settings;
using tensorrt::TimingCache;
using Address = std::uintptr_t;
using Addresses = std::vector<Address>;

void* pointer(Address address) { return reinterpret_cast<void*>(address); }

void set_calibrator(Settings& self, int algorithm,
                    std::function<std::optional<Addresses>(std::vector<std::string>)> next_batch,
                    const nb::bytes& cache, std::function<void(std::string_view)> write_cache) {
  self.calibrator = {static_cast<nvinfer1::CalibrationAlgoType>(algorithm),
                     [next_batch = std::move(next_batch)](const std::vector<std::string>& names) {
                       const auto batch = next_batch(names);
                       return batch ? std::optional(transformed(*batch, pointer)) : std::nullopt;
                     },
                     [bytes = std::string(view_of(cache))] { return bytes; },
                     std::move(write_cache)};
}

void add_tensorrt_builds(nb::module_& module) {
  using tensorrt::ProgressMonitor;
  nb::class_<TimingCache>(module, "TimingCache")
      .def("__init__", [](TimingCache* self,
                          const nb::bytes& bytes) { new (self) TimingCache(view_of(bytes)); })
      .def("combine", &TimingCache::combine)
      .def("serialize", [](const TimingCache& self) {
        const std::string bytes = self.serialize();
        return nb::bytes(bytes.data(), bytes.size());
      });
  nb::class_<Settings>(module, "Settings")
      .def(nb::init<>())
      .def_rw("flags", &Settings::flags)
      .def_rw("is_strongly_typed", &Settings::is_strongly_typed)
      .def_rw("wants_dla", &Settings::wants_dla)
      .def_rw("optimization_level", &Settings::optimization_level)
      .def_rw("workspace_limit", &Settings::workspace_limit, nb::arg().none())
      .def_rw("profiles", &Settings::profiles)
      .def_rw("calibration_profile", &Settings::calibration_profile, nb::arg().none())
      .def_rw("timing_cache", &Settings::timing_cache)
      .def("set_precision",
           [](Settings& self, const std::string& node, std::string_view type) {
             self.layer_precisions[node] = data_type(type);
           })
      .def("set_calibrator", &set_calibrator)
      .def("set_monitor", [](Settings& self, const decltype(ProgressMonitor::start)& start,
                             const decltype(ProgressMonitor::complete)& complete,
                             const decltype(ProgressMonitor::finish)& finish) {
        self.monitor = {start, complete, finish};
      });
  module.def(
      "build_with_settings",
      [](const Network& network, const Settings& settings, std::string_view device) {
        return tensorrt::build(network, settings, Device::parse(device));
      },
      WithoutGil());
  module.def(
      "current_device", [] { return to_string(tensorrt::current_device()); }, WithoutGil());
  module.def("flag_rules", [] {
    return transformed(tensorrt::flag_rules(), [](const tensorrt::FlagRule& rule) {
      return std::tuple(static_cast<int>(rule.flag), rule.name, static_cast<int>(rule.effect),
                        rule.note);
    });
  });
}

void add_tensorrt_engines(nb::module_& module) {
  nb::class_<LoadedPlan>(module, "LoadedPlan")
      .def("__init__",
           [](LoadedPlan* self, const Plan& plan) {
             const nb::gil_scoped_release released;
             new (self) LoadedPlan(plan, tensorrt::current_device());
           })
      .def("plan", &LoadedPlan::plan)
      .def("tensors", &LoadedPlan::tensors)
      .def("input_count", &LoadedPlan::input_count)
      .def("number_of", &LoadedPlan::number_of)
      .def("profile_count", &LoadedPlan::profile_count)
      .def("shape_range", &LoadedPlan::shape_range)
      .def("memory_bytes", nb::overload_cast<int>(&LoadedPlan::memory_bytes, nb::const_))
      .def("most_memory_bytes", nb::overload_cast<>(&LoadedPlan::memory_bytes, nb::const_))
      .def("streamable_bytes",
           [](const LoadedPlan& self) { return self.streamable_weights().total; })
      .def("staging_bytes",
           [](const LoadedPlan& self) { return self.streamable_weights().staging; })
      .def("automatic_weight_budget", &LoadedPlan::automatic_weight_budget)
      .def("weight_budget", &LoadedPlan::weight_budget)
      .def("set_weight_budget", &LoadedPlan::set_weight_budget)
      .def("is_refittable", &LoadedPlan::is_refittable)
      .def("refit", &LoadedPlan::refit)
      .def("describe_layers", [](const LoadedPlan& self) {
        return json_text(tensorrt::describe_layers(self.program(), true));
      });
}

/// Threads take turns. A callback may use the context, so the lock is recursive. It is taken
/// without the GIL, which its holder's callbacks need.
struct LockedContext {
  tensorrt::AddressedContext context;
  std::recursive_mutex mutex = {};

  template <class Body>
  auto use(const Body& body) {
    const nb::gil_scoped_release released;
    const std::lock_guard lock(mutex);
    return body(context);
  }
};

template <class Result, class Class, class... Arguments>
auto in_turn(Result (Class::*method)(Arguments...)) {
  return [method](LockedContext& self, Arguments... arguments) {
    return self.use([&](auto& context) { return (context.*method)(arguments...); });
  };
}

/// The same, for a method whose first parameter is a tensor's number. This takes its name.
template <class Result, class Class, class... Arguments>
auto by_name(Result (Class::*method)(int, Arguments...)) {
  return [method](LockedContext& self, std::string_view name, Arguments... arguments) {
    return self.use([&](auto& context) {
      return (context.*method)(context.plan().number_of(name), arguments...);
    });
  };
}

void set_output_callbacks(LockedContext& self, std::string_view name,
                          std::optional<std::function<Address(Address, int64_t, Address)>> allocate,
                          std::function<void(const Shape&)> notify) {
  std::optional<tensorrt::OutputCallbacks> callbacks;
  if (allocate) {
    callbacks = {[allocate = *std::move(allocate)](void* current, int64_t bytes, Stream stream) {
                   return pointer(allocate(reinterpret_cast<Address>(current), bytes,
                                           reinterpret_cast<Address>(stream.handle)));
                 },
                 std::move(notify)};
  }
  by_name (&tensorrt::AddressedContext::set_output_callbacks)(self, name, callbacks);
}

void add_tensorrt_contexts(nb::module_& module) {
  using namespace nb::literals;
  using Own = tensorrt::AddressedContext;
  nb::class_<LockedContext>(module, "AddressedContext")
      .def("__init__",
           [](LockedContext* self, std::shared_ptr<LoadedPlan> plan) {
             new (self) LockedContext{Own(std::move(plan))};
           })
      .def("profile", [](LockedContext& self) { return self.use(std::mem_fn(&Own::profile)); })
      .def("set_profile", in_turn(&Own::set_profile))
      .def("set_input_shape", by_name(&Own::set_input_shape))
      .def("missing_shapes",
           [](LockedContext& self) { return self.use(std::mem_fn(&Own::missing_shapes)); })
      .def("infer_shapes", in_turn(&Own::infer_shapes))
      .def("shape", by_name(&Own::shape))
      .def("max_output_bytes", by_name(&Own::max_output_bytes))
      .def("address",
           [](LockedContext& self, std::string_view name) {
             return reinterpret_cast<Address>(
                 self.use([&](Own& own) { return own.address(own.plan().number_of(name)); }));
           })
      .def("set_address",
           [](LockedContext& self, std::string_view name, Address address) {
             by_name (&Own::set_address)(self, name, pointer(address));
           })
      .def("set_output_callbacks", &set_output_callbacks, "name"_a, "allocate"_a.none(), "notify"_a)
      .def("needed_memory_bytes", in_turn(&Own::needed_memory_bytes))
      .def("set_memory",
           [](LockedContext& self, Address memory, int64_t bytes) {
             self.use([&](Own& own) { own.set_memory(pointer(memory), bytes); });
           })
      .def(
          "set_profiler",
          [](LockedContext& self, const std::optional<Own::Profiler>& profiler) {
            self.use([&](Own& own) { own.set_profiler(profiler.value_or(nullptr)); });
          },
          "profiler"_a.none())
      .def("set_waits_for_faults", in_turn(&Own::set_waits_for_faults))
      .def("enqueue",
           [](LockedContext& self, Address stream) {
             self.use([&](Own& own) { own.enqueue({pointer(stream)}); });
           })
      .def("execute", [](LockedContext& self, const Addresses& addresses) {
        self.use([&](Own& own) { own.execute(transformed(addresses, pointer)); });
      });
}

}  // namespace

void add_tensorrt(nb::module_& module) {
  add_tensorrt_graphs(module);
  add_tensorrt_builds(module);
  add_tensorrt_engines(module);
  add_tensorrt_contexts(module);
}

}  // namespace taut::python
