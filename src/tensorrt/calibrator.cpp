#include "tensorrt/calibrator.h"

#include "base/file.h"
#include "base/log.h"
#include "runtime/staging.h"

namespace taut::tensorrt {
namespace {

constexpr std::string_view kCacheFile = "calibration.json";

/// It has a scale for each tensor, where Taut needs a range for each channel.
bool is_tensorrts(std::string_view cache) { return cache.starts_with("TRT-"); }

CalibrationMethod method_for(nvinfer1::CalibrationAlgoType algorithm) {
  using enum nvinfer1::CalibrationAlgoType;
  if (algorithm == kMINMAX_CALIBRATION) return CalibrationMethod::max;
  return algorithm == kLEGACY_CALIBRATION ? CalibrationMethod::percentile
                                          : CalibrationMethod::entropy;
}

/// Whatever an input's type, its batches are float32 unless it holds indices or flags.
DataType batch_type(DataType type) {
  const bool is_kept =
      type == DataType::int32 || type == DataType::int64 || type == DataType::boolean;
  return is_kept ? type : DataType::float32;
}

}  // namespace

CalibrationSource::CalibrationSource(const Calibrator& calibrator, std::vector<TensorInfo> inputs,
                                     const Profile& profile, Device device)
    : calibrator_(calibrator),
      inputs_(std::move(inputs)),
      device_(device),
      cache_(calibrator.read_cache()) {
  for (TensorInfo& input : inputs_) {
    if (profile.contains(input.name)) input.shape = profile.at(input.name).opt;
    if (contains(input.shape, -1)) {
      fail(ErrorCode::invalid_argument, "the calibration profile has no shape for input {}",
           quote(input.name));
    }
  }
}

Calibration CalibrationSource::calibration() {
  Calibration calibration{.method = method_for(calibrator_.algorithm),
                          .cache = folder_.file(kCacheFile)};
  if (!cache_.empty() && !is_tensorrts(cache_)) {
    write_file(calibration.cache, {cache_});
    return calibration;
  }
  if (!cache_.empty()) {
    log(Severity::warning,
        "the calibration cache is TensorRT's, so it stays as it is, and Taut reads the batches");
  }
  calibration.next_batch = [this] { return next_batch(); };
  return calibration;
}

std::optional<Calibration::Batch> CalibrationSource::next_batch() {
  const auto names = transformed(inputs_, [](const TensorInfo& input) { return input.name; });
  const auto addresses = calibrator_.next_batch(names);
  if (!addresses && !has_had_batch_) {
    fail(ErrorCode::invalid_argument, "the calibrator has given no batch, and {}",
         cache_.empty() ? "no cache" : "Taut cannot use a cache of TensorRT's");
  }
  if (!addresses) return std::nullopt;
  if (addresses->size() != names.size() || contains(*addresses, nullptr)) {
    fail(ErrorCode::invalid_argument, "the calibrator must give an address for each of {}",
         join(transformed(names, quote), ", "));
  }
  has_had_batch_ = true;
  Calibration::Batch batch;
  for (int i = 0; i < length(inputs_); ++i) {
    const TensorInfo& input = inputs_[i];
    const TensorView given{(*addresses)[i], batch_type(input.type), input.shape, device_};
    batch[input.name] = runtime::download(given).cast(input.type);
  }
  return batch;
}

void CalibrationSource::save() const {
  if (cache_.empty()) calibrator_.write_cache(read_file(folder_.file(kCacheFile)).view);
}

}  // namespace taut::tensorrt
