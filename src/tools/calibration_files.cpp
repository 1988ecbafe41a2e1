#include "tools/calibration_files.h"

#include <filesystem>

#include "base/error.h"
#include "base/lists.h"
#include "tools/tensor_files.h"

namespace taut::tools {
namespace {

namespace fs = std::filesystem;

CalibrationMethod parse_method(const std::string& text) {
  for (const auto method :
       {CalibrationMethod::max, CalibrationMethod::percentile, CalibrationMethod::entropy}) {
    if (text == to_string(method)) return method;
  }
  fail(ErrorCode::invalid_argument, "--calibration-method is {}; use max, percentile or entropy",
       quote(text));
}

std::vector<std::string> list_archives(const std::string& path) {
  std::error_code problem;
  if (!fs::is_directory(path, problem)) return {path};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, problem)) {
    if (entry.path().extension() == ".npz" && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  }
  if (problem) fail(ErrorCode::io, "cannot read {}: {}", quote(path), problem.message());
  if (files.empty())
    fail(ErrorCode::invalid_argument, "the folder {} has no .npz file to calibrate on",
         quote(path));
  std::ranges::sort(files);
  return files;
}

}  // namespace

Calibration make_calibration(const CalibrationOptions& options) {
  Calibration calibration{
      .smoothing = !options.no_smoothing, .cache = options.cache, .max_error = options.max_error};
  if (options.percentile) {
    calibration.method = CalibrationMethod::percentile;
    calibration.percentile = *options.percentile;
  }
  if (!options.method.empty()) calibration.method = parse_method(options.method);
  if (options.percentile && calibration.method != CalibrationMethod::percentile)
    fail(ErrorCode::invalid_argument, "the method {} takes no percentile", calibration.method);
  if (options.data.empty() && (!options.method.empty() || options.percentile))
    fail(ErrorCode::invalid_argument, "a calibration method needs data: give --calibrate DIR");
  return calibration;
}

std::vector<NamedTensors> read_batches(const std::string& path,
                                       const std::vector<TensorInfo>& inputs,
                                       const std::vector<TensorInfo>& optional) {
  return transformed(list_archives(path), [&](const std::string& file) {
    NamedTensors batch = read_inputs({file, {}}, inputs, optional);
    with_place([&] { return quote(file); },
               [&] { convert_inputs(batch, concatenated(inputs, optional), Severity::verbose); });
    return batch;
  });
}

ShapeRange range_with(const Shape& example, const std::vector<NamedTensors>& batches,
                      const std::string& input) {
  ShapeRange range = ShapeRange::fixed(example);
  for (const NamedTensors& batch : batches) {
    if (!batch.contains(input)) continue;
    const Shape& shape = batch.at(input).shape();
    for (int axis = 1; shape.size() == example.size() && axis < length(shape); ++axis) {
      range.min[axis] = std::min(range.min[axis], shape[axis]);
      range.max[axis] = std::max(range.max[axis], shape[axis]);
    }
  }
  return range;
}

}  // namespace taut::tools
