#include "config.h"

namespace taut::nvinfer {
namespace {

class BlobCache final : public nvinfer1::ITimingCache {
 public:
  explicit BlobCache(std::string_view bytes) : cache(bytes) {}

  nvinfer1::IHostMemory* serialize() const noexcept override {
    return new (std::nothrow) HostMemory(cache.serialize());
  }
  bool combine(const ITimingCache& other, bool /*ignores_mismatch*/) noexcept override {
    cache.combine(static_cast<const BlobCache&>(other).cache);
    return true;
  }
  bool reset() noexcept override {
    cache = tensorrt::TimingCache();
    return true;
  }

  mutable tensorrt::TimingCache cache;  ///< A build adds to a cache that it is given as const.
};

tensorrt::Calibrator calls_of(nvinfer1::IInt8Calibrator& calibrator) {
  const auto next_batch = [&calibrator](const std::vector<std::string>& names) {
    auto texts = transformed(names, [](const std::string& name) { return name.c_str(); });
    std::vector<void*> addresses(names.size());
    const bool has_batch = calibrator.getBatch(addresses.data(), texts.data(), length(names));
    return has_batch ? std::optional(addresses) : std::nullopt;
  };
  const auto read_cache = [&calibrator] {
    std::size_t size = 0;
    const void* bytes = calibrator.readCalibrationCache(size);
    return std::string(bytes_of(bytes, size));
  };
  return {calibrator.getAlgorithm(), next_batch, read_cache, [&calibrator](std::string_view bytes) {
            calibrator.writeCalibrationCache(bytes.data(), bytes.size());
          }};
}

tensorrt::ProgressMonitor calls_of(nvinfer1::IProgressMonitor& monitor) {
  return {[&monitor](const std::string& phase, int64_t steps) {
            monitor.phaseStart(phase.c_str(), nullptr, static_cast<int32_t>(steps));
          },
          [&monitor](const std::string& phase, int64_t step) {
            return monitor.stepComplete(phase.c_str(), static_cast<int32_t>(step));
          },
          [&monitor](const std::string& phase) { monitor.phaseFinish(phase.c_str()); }};
}

}  // namespace

bool OptimizationProfile::setDimensions(const char* input, nvinfer1::OptProfileSelector which,
                                        const nvinfer1::Dims& shape) noexcept {
  return reporter_->succeeds(__func__, [&] {
    const Shape sizes = to_shape(shape);
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }))
      fail(ErrorCode::invalid_argument, "a profile cannot have shape {}", shape_text(sizes));
    shapes_[std::string(text_of(input))].at(static_cast<int>(which)) = sizes;
  });
}

nvinfer1::Dims OptimizationProfile::getDimensions(
    const char* input, nvinfer1::OptProfileSelector which) const noexcept {
  return reporter_->attempt(__func__, kNoDims, [&] {
    const auto found = shapes_.find(std::string(text_of(input)));
    if (found == shapes_.end()) return kNoDims;
    const std::optional<Shape>& shape = found->second.at(static_cast<int>(which));
    return shape ? dims_of(*shape) : kNoDims;
  });
}

bool OptimizationProfile::isValid() const noexcept {
  return reporter_->succeeds(__func__, [&] { ranges(); });
}

Profile OptimizationProfile::ranges() const {
  const auto is_within = [](const Shape& low, const Shape& high) {
    return std::ranges::equal(low, high, std::less_equal());
  };
  Profile profile;
  for (const auto& entry : shapes_) {
    const std::optional<Shape> min = entry.second[0], opt = entry.second[1], max = entry.second[2];
    if (!min || !opt || !max || !is_within(*min, *opt) || !is_within(*opt, *max)) {
      fail(ErrorCode::invalid_argument,
           "input {} needs shapes that ascend from kMIN to kOPT to kMAX", quote(entry.first));
    }
    profile[entry.first] = {*min, *opt, *max};
  }
  return profile;
}

int32_t Config::addOptimizationProfile(const nvinfer1::IOptimizationProfile* profile) noexcept {
  if (profile == nullptr || !profile->isValid()) return -1;
  profiles_.push_back(static_cast<const OptimizationProfile*>(profile));
  return length(profiles_) - 1;
}

nvinfer1::ITimingCache* Config::createTimingCache(const void* bytes,
                                                  std::size_t size) const noexcept {
  return reporter_->attempt<nvinfer1::ITimingCache*>(__func__, nullptr, [&] {
    return std::make_unique<BlobCache>(bytes_of(bytes, size)).release();
  });
}

tensorrt::Settings Config::settings() const {
  tensorrt::Settings settings = settings_;
  settings.profiles =
      transformed(profiles_, [](const OptimizationProfile* profile) { return profile->ranges(); });
  if (const auto limit = limits_.find(nvinfer1::MemoryPoolType::kWORKSPACE); limit != limits_.end())
    settings.workspace_limit = std::min<std::size_t>(limit->second, ShapeRange::kUnbounded);
  if (calibration_profile_ != nullptr)
    settings.calibration_profile = calibration_profile_->ranges();
  if (calibrator_ != nullptr) settings.calibrator = calls_of(*calibrator_);
  if (monitor_ != nullptr) settings.monitor = calls_of(*monitor_);
  if (cache_ != nullptr) settings.timing_cache = &static_cast<const BlobCache*>(cache_)->cache;
  return settings;
}

}  // namespace taut::nvinfer
