#include "plan/program.h"

namespace taut {

std::string to_string(Precision precision) {
  // clang-format off
  switch (precision) {
    case Precision::fp32: return "fp32";
    case Precision::tf32: return "tf32";
    case Precision::fp16: return "fp16";
    case Precision::bf16: return "bf16";
    case Precision::int8: return "int8";
    case Precision::fp8: return "fp8";
  }
  // clang-format on
  fail(ErrorCode::invalid_argument, "{} is not a precision", static_cast<int>(precision));
}

std::string to_string(CalibrationMethod method) {
  // clang-format off
  switch (method) {
    case CalibrationMethod::max: return "max";
    case CalibrationMethod::percentile: return "percentile";
    case CalibrationMethod::entropy: return "entropy";
  }
  // clang-format on
  fail(ErrorCode::invalid_argument, "{} is not a calibration method", static_cast<int>(method));
}

std::string to_string(Effort effort) {
  // clang-format off
  switch (effort) {
    case Effort::quick: return "quick";
    case Effort::normal: return "normal";
    case Effort::thorough: return "thorough";
  }
  // clang-format on
  fail(ErrorCode::invalid_argument, "{} is not a level of effort", static_cast<int>(effort));
}

bool plan::Program::has_growing_states() const {
  return std::ranges::any_of(states, [](const State& state) { return state.axis >= 0; });
}

std::vector<plan::Port> plan::Program::stored_outputs() const {
  std::vector<Port> stored = outputs;
  if (device_sizes.empty()) return stored;
  for (int i = 0; i < length(stored); ++i) {
    if (stored[i].type.count() != device_sizes.capacities[i])
      stored[i].type.shape = {device_sizes.capacities[i]};
  }
  stored.push_back({"device sizes", {DataType::int64, {length(device_sizes.symbols)}}});
  return stored;
}

int plan::Program::task_that_overflowed(int reporter) const {
  const int buffer = tasks.at(reporter).checked_buffer;
  for (int task = reporter - 1; buffer >= 0 && task >= 0; --task) {
    if (contains(tasks[task].writes, buffer)) return task;
  }
  return reporter;
}

int plan::Routine::variant_for(const Bindings& sizes, int profile) const {
  if (variants.size() == 1) return 0;
  const int64_t amount = evaluate(work, sizes);
  const std::vector<ShapeBucket>& choices = buckets.at(profile);
  return std::find_if(choices.begin(), choices.end() - 1,
                      [&](const ShapeBucket& bucket) { return amount <= bucket.most_work; })
      ->variant;
}

std::optional<int> plan::Routine::fallback_after(int variant) const {
  auto next = std::ranges::find(fallbacks, variant);
  next = next == fallbacks.end() ? fallbacks.begin() : next + 1;
  return next != fallbacks.end() ? std::optional(*next) : std::nullopt;
}

TensorInfo plan::describe(const std::string& name, const ir::Type& type) {
  return {name, type.element,
          transformed(type.shape, [](Dim size) { return size.constant().value_or(-1); }),
          transformed(type.shape, [](Dim size) { return to_string(size); })};
}

std::vector<std::string> plan::describe_kernels(const Routine& routine) {
  std::vector<std::string> kernels;
  std::vector<std::string> families;  // each is mentioned once
  for (int number = 0; const Variant& variant : routine.variants) {
    if (contains(routine.fallbacks, number++)) continue;
    find_or_add(kernels, format("{}: {}", variant.family, variant.name));
    find_or_add(families, variant.family);
  }
  std::vector<std::string> lines{"by " + join(kernels, " | ")};
  for (const Variant& variant : routine.variants) {
    for (const DeclinedFamily& declined : variant.declined) {
      if (contains(families, declined.family)) continue;
      families.push_back(declined.family);
      lines.push_back(format("not by {}: {}", declined.family, declined.reason));
    }
  }
  return lines;
}

}  // namespace taut
