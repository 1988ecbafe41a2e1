// Engines and contexts.
#include "context_wrapper.h"

namespace taut::python {
namespace {

/// Returns an array of so many bytes.
using MakeBytes = std::optional<std::function<Array(std::int64_t)>>;
using Report =
    std::function<void(int, std::string_view, std::vector<std::string>, std::string_view, double)>;

Allocator allocator_of(MakeBytes make) {
  if (!make) return {};
  return [make = *std::move(make)](std::int64_t bytes) {
    const Array array = make(bytes);
    return std::shared_ptr<void>(array.owner, array.view.data);
  };
}

/// A method of `Context`, as one of `ContextWrapper`.
template <class Result, class... Arguments>
auto locked(Result (Context::*method)(Arguments...)) {
  return [method](ContextWrapper& self, Arguments... arguments) {
    return self.use([&](Context& context) { return (context.*method)(arguments...); });
  };
}

void set_profiler(ContextWrapper& self, std::optional<Report> report) {
  Profiler profiler;
  if (report) {
    profiler = [report = *std::move(report)](const StepTime& time) {
      report(time.step, time.operations, {time.nodes.begin(), time.nodes.end()}, time.kernel,
             time.milliseconds);
    };
  }
  self.use([&](Context& context) { context.set_profiler(profiler); });
}

void set_watcher(ContextWrapper& self, std::optional<std::function<void(std::string, Array)>> show,
                 const std::vector<std::string>& names) {
  Watcher watcher;
  if (show) {
    watcher = [show = *std::move(show)](const std::string& name, const Tensor& value) {
      show(name, Array(value));
    };
  }
  self.use([&](Context& context) { context.set_watcher(watcher, names); });
}

}  // namespace

void add_contexts(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Engine>(module, "Engine")
      .def(
          "__init__",
          [](Engine* self, const Plan& plan, std::string_view device, MakeBytes allocator,
             std::string_view weight_budget) {
            const EngineOptions options{
                allocator_of(std::move(allocator)),
                weight_budget.empty() ? WeightBudget() : WeightBudget::parse(weight_budget)};
            const nb::gil_scoped_release released;
            new (self) Engine(plan, Device::parse(device), options);
          },
          "plan"_a, "device"_a, "allocator"_a.none(), "weight_budget"_a)
      .def("weight_memory",
           [](const Engine& self) {
             const auto [total, resident, staging] = self.weight_memory();
             return std::tuple(total, resident, staging);
           })
      .def("watchable_tensors", &Engine::watchable_tensors)
      .def("needed_memory_bytes", &Engine::needed_memory_bytes, WithoutGil());

  nb::class_<ArrayAccess>(module, "ArrayAccess")
      .def(nb::init<nb::object, nb::object, MakeOutput, FindStream, bool>(), "array_type"_a,
           "to_dlpack"_a.none(), "make"_a, "stream"_a, "waits"_a);

  nb::class_<ContextWrapper>(module, "Context")
      .def(
          "__init__",
          [](ContextWrapper* self, const Engine& engine, int threads, bool cuda_graphs, bool nvtx,
             MakeBytes allocator) {
            new (self) ContextWrapper(engine, {.threads = threads,
                                               .cuda_graphs = cuda_graphs,
                                               .allocator = allocator_of(std::move(allocator)),
                                               .nvtx = nvtx});
          },
          "engine"_a, "threads"_a, "cuda_graphs"_a, "nvtx"_a, "allocator"_a.none())
      .def("run", &ContextWrapper::run)
      .def("launch", &ContextWrapper::launch)
      .def("relaunch", &ContextWrapper::relaunch)
      .def("bind", &ContextWrapper::bind, "name"_a, "array"_a, "length"_a.none())
      .def("unbind", &ContextWrapper::unbind)
      .def("prepare", &ContextWrapper::prepare)
      .def("enqueue", &ContextWrapper::enqueue)
      .def("state", &ContextWrapper::state)
      .def("set_memory", &ContextWrapper::set_memory, "memory"_a.none())
      .def("set_profiler", &set_profiler, "report"_a.none())
      .def("set_watcher", &set_watcher, "show"_a.none(), "names"_a)
      .def("stream", &ContextWrapper::stream)
      .def("output_shape", locked(&Context::output_shape))
      .def("set_profile", locked(&Context::set_profile), "number"_a.none())
      .def("set_communicator", locked(&Context::set_communicator))
      .def("profile", locked(&Context::profile))
      .def("synchronize", &ContextWrapper::synchronize)
      .def("check", locked(&Context::check))
      .def("needed_memory_bytes", locked(&Context::needed_memory_bytes))
      .def("fit_memory", locked(&Context::fit_memory))
      .def("memory_bytes", [](ContextWrapper& self) {
        return self.use([](const Context& context) { return context.memory_bytes(); });
      });
}

}  // namespace taut::python
