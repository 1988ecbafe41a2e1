#include "base/error.h"
#include "tools/console.h"
#include "tools/port_types.h"
#include "tools/subject.h"

namespace taut::tools {
namespace {

NamedTensors read_weights(const std::string& path) {
  NamedTensors weights;
  for (const auto& member : read_npz(path)) {
    weights[member.first] =
        with_place([&] { return format("array {} of {}", quote(member.first), quote(path)); },
                   [&] { return parse_npy(member.second); });
  }
  return weights;
}

}  // namespace

void refit(const Options& options) {
  const std::string& weights = options.weights_path;
  if (weights.empty() && !options.strips_weights)
    fail(ErrorCode::invalid_argument, "refit needs a model, an .npz file or --strip-weights");
  const Stopwatch stopwatch;
  Plan plan = Plan::load(options.file);
  if (weights.ends_with(".npz")) {
    plan = taut::refit(plan, read_weights(weights));
  } else if (!weights.empty()) {
    plan = refit_from_model(plan, weights);
  }
  (options.strips_weights ? strip_weights(plan) : plan).save(options.destination);
  say("{}: {} in {:.2f} s", options.destination, options.strips_weights ? "stripped" : "refitted",
      stopwatch.seconds());
}

}  // namespace taut::tools
