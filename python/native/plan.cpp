// Plans, and building them.
#include "api/plan_rows.h"
#include "native.h"

namespace taut::python {
namespace {

using Arrays = std::map<std::string, Array>;
using ProgressCallback = std::function<bool(std::string_view, std::int64_t, std::int64_t)>;

void add_choices(nb::module_& module) {
  nb::enum_<Precision>(module, "Precision")
      .value("fp32", Precision::fp32)
      .value("tf32", Precision::tf32)
      .value("fp16", Precision::fp16)
      .value("bf16", Precision::bf16)
      .value("int8", Precision::int8)
      .value("fp8", Precision::fp8);
  nb::enum_<Effort>(module, "Effort")
      .value("quick", Effort::quick)
      .value("normal", Effort::normal)
      .value("thorough", Effort::thorough);
  nb::enum_<CalibrationMethod>(module, "CalibrationMethod")
      .value("max", CalibrationMethod::max)
      .value("percentile", CalibrationMethod::percentile)
      .value("entropy", CalibrationMethod::entropy);
}

void add_config(nb::module_& module) {
  nb::class_<ShapeRange>(module, "ShapeRange")
      .def(nb::init<Shape, Shape, Shape>())
      .def_ro("min", &ShapeRange::min)
      .def_ro("opt", &ShapeRange::opt)
      .def_ro("max", &ShapeRange::max);
  nb::class_<State>(module, "State")
      .def(nb::init<std::string, std::string>())
      .def_ro("input", &State::input)
      .def_ro("output", &State::output);
  nb::class_<PrecisionOverride>(module, "Override").def(nb::init<std::string, Precision>());
  nb::class_<Calibration>(module, "Calibration")
      .def_rw("method", &Calibration::method)
      .def_rw("percentile", &Calibration::percentile)
      .def_rw("smoothing", &Calibration::smoothing)
      .def_rw("max_error", &Calibration::max_error, nb::arg().none())
      .def("set_cache",
           [](Calibration& self, const nb::bytes& path) { self.cache = path_of(path); })
      .def("set_source", [](Calibration& self, std::function<std::optional<Arrays>()> source) {
        self.next_batch = [source = std::move(source)] {
          const std::optional<Arrays> batch = source();
          return batch ? std::optional(tensors_of(*batch)) : std::nullopt;
        };
      });
  nb::class_<BuilderConfig>(module, "Config")
      .def(nb::init<>())
      .def_rw("precision", &BuilderConfig::precision)
      .def_rw("profiles", &BuilderConfig::profiles)
      .def_rw("targets", &BuilderConfig::targets)
      .def_rw("vendor_libraries", &BuilderConfig::vendor_libraries)
      .def_rw("hopper_kernels", &BuilderConfig::hopper_kernels)
      .def_rw("threads", &BuilderConfig::threads)
      .def_rw("precision_overrides", &BuilderConfig::precision_overrides)
      .def_rw("calibration", &BuilderConfig::calibration)
      .def_rw("effort", &BuilderConfig::effort)
      .def_rw("workspace_limit", &BuilderConfig::workspace_limit, nb::arg().none())
      .def_rw("states", &BuilderConfig::states)
      .def_rw("zero_padded_outputs", &BuilderConfig::zero_padded_outputs)
      .def_rw("refittable", &BuilderConfig::refittable)
      .def("set_io_type",
           [](BuilderConfig& self, std::string_view type) { self.io_type = data_type(type); })
      .def("set_weight_type",
           [](BuilderConfig& self, std::string_view type) { self.weight_type = data_type(type); })
      .def("set_timing_cache",
           [](BuilderConfig& self, const nb::bytes& path) { self.timing_cache = path_of(path); })
      .def("set_progress", [](BuilderConfig& self, ProgressCallback report) {
        self.progress = [report = std::move(report)](const Progress& progress) {
          return report(progress.phase, progress.done, progress.total);
        };
      });
}

void add_plan(nb::module_& module) {
  nb::class_<Plan>(module, "Plan")
      .def_static("load",
                  [](const nb::bytes& path) {
                    const std::string name = path_of(path);
                    const nb::gil_scoped_release released;
                    return Plan::load(name);
                  })
      .def_static("deserialize",
                  [](const nb::bytes& plan) {
                    const std::span bytes(static_cast<const std::byte*>(plan.data()), plan.size());
                    const nb::gil_scoped_release released;
                    return Plan::deserialize(bytes);
                  })
      .def("save",
           [](const Plan& self, const nb::bytes& path) {
             const std::string name = path_of(path);
             const nb::gil_scoped_release released;
             self.save(name);
           })
      .def("serialize",
           [](const Plan& self) {
             const std::vector<std::byte> bytes = self.serialize();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("inputs", &Plan::inputs)
      .def("optional_inputs", &Plan::optional_inputs)
      .def("outputs", &Plan::outputs)
      .def("profiles", &Plan::profiles)
      .def("precision", &Plan::precision)
      .def("targets", &Plan::targets)
      .def("states", &Plan::states)
      .def("ranks", &Plan::ranks)
      .def("weights", &Plan::weights)
      .def("is_stripped", &Plan::is_stripped)
      .def("check_row_independence", check_row_independence, WithoutGil())
      .def("strip_weights", &strip_weights, WithoutGil())
      .def("refit_from", nb::overload_cast<const Plan&, const Network&>(&refit), WithoutGil())
      .def(
          "refit",
          [](const Plan& self, const Arrays& weights) { return refit(self, tensors_of(weights)); },
          WithoutGil());
}

}  // namespace

void add_plans(nb::module_& module) {
  add_choices(module);
  add_config(module);
  add_plan(module);
  module.def(
      "build",
      [](std::string_view device, const Network& network, const BuilderConfig& config) {
        return Builder(Device::parse(device)).build(network, config);
      },
      WithoutGil());
  module.def(
      "retarget",
      [](std::string_view device, const Plan& plan, const BuilderConfig& config) {
        return Builder(Device::parse(device)).retarget(plan, config);
      },
      WithoutGil());
  module.def("merge_timing_cache", [](const nb::bytes& from, const nb::bytes& into) {
    return merge_timing_cache(path_of(from), path_of(into));
  });
}

}  // namespace taut::python
