#include "tools/peers/trtexec/tensor_dumps.h"

#include <cctype>
#include <cmath>
#include <filesystem>

#include "base/json.h"
#include "base/tensor.h"
#include "tools/peers/trtexec/io_formats.h"
#include "tools/peers/trtexec/reports.h"
#include "tools/timing/statistics.h"

namespace taut::tools {
namespace {

using TensorList = std::vector<std::pair<std::string, Tensor>>;

constexpr const char* kSummaryFile = "tensor_summary.json";

/// A tensor's name as part of a file's. It cannot lead out of the folder.
std::string file_stem(const std::string& name) {
  constexpr std::size_t kLongest = 150;
  std::string stem = name.substr(0, kLongest);
  const auto is_unsafe = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) == 0 &&
           !contains(std::string_view("._-,"), letter);
  };
  std::ranges::replace_if(stem, is_unsafe, '_');
  return stem;
}

void write_raw(const std::string& path, const Tensor& tensor) {
  write_file(path,
             {{static_cast<const char*>(tensor.data()), static_cast<std::size_t>(tensor.bytes())}});
}

/// For files whose names are known only after a run.
void check_late_destinations(const TrtexecRequest& request, const std::vector<std::string>& paths) {
  FileUse use = request.files();
  use.written = concatenated(std::move(use.written), paths);
  check_destinations(request.options, use);
}

bool was_loaded_from(const TrtexecRequest& request, const std::string& input,
                     const std::string& path) {
  return std::ranges::any_of(request.samples.back().inputs, [&](const NamedFile& file) {
    std::error_code ignored;
    return file.name == input && std::filesystem::equivalent(file.path, path, ignored);
  });
}

Json summarize_tensor(const std::string& name, const Tensor& tensor) {
  Json statistics = Json::object();
  std::vector<double> values = to_reals(tensor.cast(DataType::float64));
  const auto nans = std::erase_if(values, [](double value) { return std::isnan(value); });
  if (!values.empty()) {
    const Statistics all(std::move(values));
    statistics = {{"min", all.min()}, {"max", all.max()}, {"avg", all.mean()}};
  }
  if (nans > 0) statistics["nans"] = nans;
  return {{"name", name},
          {"shape", tensor.shape()},
          {"type", trtexec_type_name(tensor.type())},
          {"statistics", statistics}};
}

void save_in_formats(const TrtexecRequest& request, const TensorList& tensors) {
  const std::map<std::string, std::string> extensions{
      {"raw", "raw"}, {"numpy", "npy"}, {"string", "str"}};
  const bool summarizes = contains(request.debug_formats, "summary");
  const auto files_of = [&](int number) {
    std::map<std::string, std::string> files;
    for (const auto& [kind, extension] : extensions) {
      if (contains(request.debug_formats, kind))
        files[kind] = format("{:04}_{}.{}", number, file_stem(tensors[number].first), extension);
    }
    return files;
  };
  std::vector<std::string> paths{summarizes ? kSummaryFile : ""};
  for (int number = 0; number < length(tensors); ++number) {
    for (const auto& entry : files_of(number)) paths.push_back(entry.second);
  }
  check_late_destinations(request, paths);

  Json summaries = Json::array();
  for (int number = 0; number < length(tensors); ++number) {
    const auto& [name, tensor] = tensors[number];
    for (const auto& [kind, path] : files_of(number)) {
      if (kind == "raw") write_raw(path, tensor);
      if (kind == "numpy") write_file(path, {format_npy(tensor)});
      if (kind == "string")
        write_file(path, {join(to_reals(tensor.cast(DataType::float64)), " "), "\n"});
    }
    if (!summarizes) continue;
    summaries.push_back(summarize_tensor(name, tensor));
    summaries.back()["files"] = files_of(number);
  }
  if (summarizes) write_json(kSummaryFile, {{"tensors", summaries}});
  inform(format("Saved {} debug tensors.", tensors.size()));
}

}  // namespace

void dump_bindings(const TrtexecRequest& request, const Workload& workload, BoundRun& run) {
  if (!request.dumps_bindings) return;
  const auto path_of = [](const std::string& name, std::string_view role, const Tensor& tensor) {
    return format("{}.{}.{}.{}.raw", file_stem(name), role, join(tensor.shape(), "."),
                  trtexec_type_name(tensor.type()));
  };
  TensorList files;
  for (const auto& [name, tensor] : workload.inputs) {
    const std::string path = path_of(name, "input", tensor);
    if (!was_loaded_from(request, name, path)) files.emplace_back(path, tensor);
  }
  for (const auto& [name, tensor] : run.outputs())
    files.emplace_back(path_of(name, "output", tensor), tensor);
  check_late_destinations(request, transformed(files, [](const auto& file) { return file.first; }));
  for (const auto& [path, tensor] : files) {
    write_raw(path, tensor);
    inform(format("Wrote {}", path));
  }
}

void save_debug_tensors(const TrtexecRequest& request, const Workload& workload) {
  if (request.debug_files.empty() && request.debug_formats.empty()) return;
  const std::vector<std::string>& marked = request.build.debug_tensors;
  const bool saves_all =
      !request.debug_formats.empty() && (request.debugs_unfused || marked.empty());
  NamedTensors tensors = workload.inputs;
  std::vector<std::string> order;
  const auto keep = [&](const std::string& name, const Tensor& tensor) {
    if (!saves_all && !contains(marked, name) &&
        std::ranges::count(request.debug_files, name, &NamedFile::name) == 0)
      return;
    if (tensors.insert_or_assign(name, tensor).second) order.push_back(name);
  };
  for (const auto& [name, tensor] : run_once(workload, request.options, keep)) keep(name, tensor);

  for (const NamedFile& file : request.debug_files) {
    if (tensors.contains(file.name)) continue;
    fail(ErrorCode::invalid_argument,
         "--saveDebugTensors names {}, which the engine does not store; build it with --markDebug "
         "for that tensor",
         quote(file.name));
  }
  for (const NamedFile& file : request.debug_files) write_raw(file.path, tensors.at(file.name));
  if (request.debug_formats.empty()) return;
  for (const std::string& name : marked) find_or_add(order, name);
  save_in_formats(request, transformed(order, [&](const std::string& name) {
                    return std::pair(name, tensors.at(name));
                  }));
}

}  // namespace taut::tools
