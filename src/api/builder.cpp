#include <taut/builder.h>

#include "api/network_state.h"
#include "builder/pipeline.h"
#include "calibration/calibrate.h"
#include "plan/access.h"

namespace taut {
namespace {

void check(const BuilderConfig& config) {
  to_string(config.precision);  // throws on a value that is none of the enumerators
  if (config.threads < 0)
    fail(ErrorCode::invalid_argument, "kernels cannot be timed with {} threads", config.threads);
  if (config.io_type && !is_real(*config.io_type)) {
    fail(ErrorCode::invalid_argument, "io_type must be a floating-point type, but is {}",
         *config.io_type);
  }
}

}  // namespace

Plan Builder::build(const Network& network, const BuilderConfig& config) const {
  check(config);
  calibration::check_options(config);
  if (config.target.empty()) query_device(device_);  // fails before any work is done
  builder::ProgressReporter progress(config.progress);
  progress.begin("importing", 1);
  auto graph = onnx::Importer(network.state_->model, config.profiles).finish();
  progress.advance();

  std::vector<std::string> notes;
  builder::optimize(*graph, config, progress, [&](ir::Graph& optimized) {
    if (builder::is_8_bit(config.precision))
      notes = calibration::calibrate(optimized, device_, config, progress);
  });
  plan::Contents contents = builder::make_portable(*graph, config);
  contents.notes = std::move(notes);
  graph.reset();
  builder::add_target(contents, device_, config, progress);
  return PlanAccess::make(std::move(contents));
}

Plan Builder::retarget(const Plan& plan, const BuilderConfig& config) const {
  check(config);
  builder::ProgressReporter progress(config.progress);
  plan::Contents contents = PlanAccess::contents(plan);
  builder::add_target(contents, device_, config, progress);
  return PlanAccess::make(std::move(contents));
}

}  // namespace taut
