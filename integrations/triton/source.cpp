#include "source.h"

#include <filesystem>

#include "base/input_file.h"
#include "ports.h"

namespace taut::triton {
namespace {

namespace fs = std::filesystem;

/// What a dynamic size other than the batch is tuned for, as in a build with no profile.
constexpr int64_t kTypicalSize = 128;

bool is_plan_file(const fs::path& path) {
  return InputFile(path).read_start().view.starts_with(kPlanMagic);
}

/// The server derives `named` from a `platform` too, so one of the usual names is only a
/// preference.
fs::path find_model_file(const fs::path& folder, const std::string& named) {
  std::vector<std::string> names = {"model.taut", "model.plan", "model.onnx"};
  if (contains(names, named)) {
    std::stable_partition(names.begin(), names.end(),
                          [&](const std::string& name) { return name == named; });
  } else if (!named.empty()) {
    names = {named};
  }
  std::optional<fs::path> foreign_plan;
  for (const std::string& name : names) {
    fs::path path = fs::is_directory(folder / name) ? folder / name / "model.onnx" : folder / name;
    if (!fs::exists(path)) continue;
    if (path.extension() != ".plan" || is_plan_file(path)) return path;
    foreign_plan = path;
  }
  if (foreign_plan) {
    fail(ErrorCode::invalid_plan,
         "{} is not a Taut plan, and Taut cannot run TensorRT's; put the ONNX model in its folder, "
         "as model.onnx",
         quote(foreign_plan->string()));
  }
  fail(ErrorCode::io, "{} has no {}", quote(folder.string()), join(names, " or "));
}

void expect_servable(const Plan& plan, const Settings& settings) {
  if (!plan.states().empty()) {
    fail(ErrorCode::unsupported,
         "the plan has states, which cannot last from one request to the next; build it without");
  }
  if (plan.ranks() > 1)
    fail(ErrorCode::unsupported, "the plan is for {} ranks, but an instance is one", plan.ranks());
  if (settings.has_precision && settings.builder.precision != plan.precision()) {
    fail(ErrorCode::invalid_argument,
         "the plan was built in {}, so its precision cannot be {}; serve the ONNX model instead",
         plan.precision(), settings.builder.precision);
  }
  if (!settings.needing_onnx.empty()) {
    fail(ErrorCode::invalid_argument,
         "parameter {} cannot change a plan; serve the ONNX model instead",
         settings.needing_onnx[0]);
  }
}

/// The input's shape, with the sizes that its entry fixes. Entries that disagree are reported
/// later.
Shape narrowed_shape(const TensorInfo& input, const Json* entry, bool is_batched) {
  std::optional<Shape> declared = entry != nullptr ? declared_shape(*entry) : std::nullopt;
  if (!declared) return input.shape;
  if (is_batched) declared->insert(declared->begin(), -1);
  if (input.sizes == std::vector<std::string>{"..."}) return *declared;
  if (!shapes_agree(*declared, input.shape)) return input.shape;
  for (int axis = 0; axis < length(input.shape); ++axis)
    (*declared)[axis] = std::max((*declared)[axis], input.shape[axis]);
  return *declared;
}

ShapeRange range_of(const Shape& shape, int64_t usual_batch, int64_t max_batch) {
  ShapeRange range = ShapeRange::fixed(shape);
  for (int axis = 0; axis < length(shape); ++axis) {
    if (shape[axis] >= 0) continue;
    const bool is_batch = axis == 0 && max_batch > 0;
    range.min[axis] = is_batch ? 1 : 0;
    range.opt[axis] = is_batch ? usual_batch : axis == 0 ? 1 : kTypicalSize;
    range.max[axis] = is_batch ? max_batch : ShapeRange::kUnbounded;
  }
  return range;
}

}  // namespace

Source::Source(const std::string& folder, const Json& config, const Settings& settings)
    : config_(config), settings_(settings) {
  const fs::path path = find_model_file(folder, config.value("default_model_filename", ""));
  if (path.extension() == ".taut" || is_plan_file(path)) {
    expect_servable(plan_.emplace(Plan::load(path)), settings);
    return;
  }
  network_ = parse_onnx(path.string());
  const auto name_of = [](const Json& entry) { return entry.value("name", ""); };
  const std::vector<std::string> listed = transformed(field(config, "/output"), name_of);
  if (!listed.empty()) network_->set_outputs(listed);
}

std::vector<TensorInfo> Source::inputs() const {
  if (plan_) return plan_->inputs();
  std::vector<TensorInfo> all = network_->inputs();
  for (const TensorInfo& input : network_->optional_inputs()) {
    const auto names_it = [&](const Profile& profile) { return profile.contains(input.name); };
    if (find_entry(field(config_, "/input"), input.name) != nullptr ||
        std::ranges::any_of(settings_.builder.profiles, names_it))
      all.push_back(input);
  }
  return all;
}

std::vector<TensorInfo> Source::outputs() const {
  return plan_ ? plan_->outputs() : network_->outputs();
}

std::optional<int64_t> Source::row_limit() const {
  const std::vector<TensorInfo> tensors = inputs();
  int64_t most = 0;
  for (const Profile& profile : plan_ ? plan_->profiles() : settings_.builder.profiles) {
    int64_t rows = ShapeRange::kUnbounded;
    for (const TensorInfo& input : tensors) {
      const auto range = profile.find(input.name);
      if (has_rows(input) && range != profile.end() && !range->second.max.empty())
        rows = std::min(rows, range->second.max[0]);
    }
    most = std::max(most, rows);
  }
  return most > 0 && std::in_range<int32_t>(most) ? std::optional(most) : std::nullopt;
}

std::vector<Profile> Source::profiles_for(int64_t max_batch) const {
  int64_t usual_batch = 0;
  for (const Json& size : field(config_, "/dynamic_batching/preferred_batch_size"))
    usual_batch = std::max(usual_batch, size.get<int64_t>());
  if (usual_batch == 0 || usual_batch > max_batch) usual_batch = max_batch;

  const bool has_shapes = !settings_.builder.profiles.empty();
  std::vector<Profile> profiles = has_shapes ? settings_.builder.profiles : std::vector<Profile>(1);
  const std::vector<TensorInfo> optional = network_->optional_inputs();
  for (const TensorInfo& input : inputs()) {
    // An input with a default becomes a constant unless a profile names it.
    if (has_shapes && !has_tensor(optional, input.name)) continue;
    const Json* entry = find_entry(field(config_, "/input"), input.name);
    const bool has_dims = entry != nullptr && declared_shape(*entry);
    if (!has_dims && contains(input.sizes, "...")) continue;  // the builder asks for its rank
    const Shape shape = narrowed_shape(input, entry, max_batch > 0);
    for (Profile& profile : profiles)
      profile.emplace(input.name, range_of(shape, usual_batch, max_batch));
  }
  return profiles;
}

Plan Source::plan(int64_t max_batch, Device device) {
  if (plan_) return *plan_;
  BuilderConfig builder = settings_.builder;
  builder.profiles = profiles_for(max_batch);
  Plan built = Builder(device).build(*network_, builder);
  if (!settings_.builder.profiles.empty() && built.optional_inputs().empty()) plan_ = built;
  return built;
}

}  // namespace taut::triton
