#include "settings.h"

#include <bit>
#include <charconv>
#include <sstream>

namespace taut::ort {
namespace {

[[noreturn]] void refuse(const std::string& name, const std::string& value,
                         const std::string& wanted) {
  throw Error(ErrorCode::invalid_argument,
              "Taut's option " + name + " is \"" + value + "\"; use " + wanted);
}

template <class Choice>
Choice choose(const std::string& name, const std::string& value,
              std::initializer_list<Choice> choices) {
  std::string names;
  for (const Choice choice : choices) {
    if (to_string(choice) == value) return choice;
    names += (names.empty() ? "one of " : ", ") + to_string(choice);
  }
  refuse(name, value, names);
}

Stream parse_stream(const std::string& name, const std::string& value) {
  std::uintptr_t handle = 0;
  const char* end = value.data() + value.size();
  const auto read = std::from_chars(value.data(), end, handle);
  if (read.ec != std::errc() || read.ptr != end)
    refuse(name, value, "a CUDA stream's handle, in decimal");
  // To ONNX Runtime, null means no stream. The default stream's other handle is CU_STREAM_LEGACY.
  constexpr std::uintptr_t kLegacyStream = 1;
  return {std::bit_cast<void*>(handle == 0 ? kLegacyStream : handle)};
}

void set(Settings& settings, const std::string& name, const std::string& value) {
  BuilderConfig& config = settings.config;
  if (name == "device") {
    settings.device = Device::parse(value);
  } else if (name == "precision") {
    using enum Precision;
    config.precision = choose(name, value, {fp32, tf32, fp16, bf16, int8, fp8});
  } else if (name == "effort") {
    config.effort = choose(name, value, {Effort::quick, Effort::normal, Effort::thorough});
  } else if (name == "timing_cache") {
    config.timing_cache = value;
  } else if (name == "calibration_cache") {
    config.calibration.cache = value;
  } else if (name == "threads") {
    const char* end = value.data() + value.size();
    if (std::from_chars(value.data(), end, config.threads).ptr != end || config.threads < 0)
      refuse(name, value, "a count");
  } else if (name == "user_compute_stream") {
    settings.callers_stream = parse_stream(name, value);
  } else if (name == "exclude") {
    std::istringstream list(value);
    for (std::string item; std::getline(list, item, ',');) settings.excluded.push_back(item);
  } else {
    throw Error(ErrorCode::invalid_argument,
                "Taut has no option \"" + name +
                    "\"; it has device, precision, effort, "
                    "timing_cache, calibration_cache, threads, user_compute_stream and exclude");
  }
}

}  // namespace

Settings read_settings(const OrtSessionOptions* session, const std::string& default_device) {
  constexpr std::string_view kPrefix = "ep.tautexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  Settings settings;
  auto pairs = Ort::KeyValuePairs(entries).GetKeyValuePairs();
  pairs.emplace(std::string(kPrefix) + "device", default_device);
  for (const auto& [key, value] : pairs) {
    if (key.starts_with(kPrefix)) set(settings, key.substr(kPrefix.size()), value);
  }
  settings.context = {pairs["ep.context_enable"] == "1", pairs["ep.context_embed_mode"] == "1",
                      pairs["ep.context_file_path"], pairs["ep.context_node_name_prefix"]};
  return settings;
}

}  // namespace taut::ort
