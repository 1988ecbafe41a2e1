// What ONNX Runtime opens the library for. It offers each GPU and the CPU as a device.
#include <algorithm>
#include <cstdlib>

#include "memory.h"
#include "provider.h"
#include "streams.h"

namespace taut::ort {
namespace {

constexpr const char* kDeviceKey = "device";

/// The GPUs that a session's tensors can be on. Taut runs on others too, through host memory.
int count_offered_gpus() {
  if (ORT_API_VERSION < 24 || newest_api < kDeviceMemoryApi) return 0;
  // Its kernels would be handed Taut's streams and memory, and take them for their own.
  if (std::ranges::count(Ort::GetAvailableProviders(), "CUDAExecutionProvider") > 0) return 0;
  try {
    return count_gpus();
  } catch (const Error&) {
    return 0;  // a session that wants a GPU says what is wrong
  }
}

using Hardware = std::shared_ptr<OrtHardwareDevice>;

/// ONNX Runtime's own list of GPUs does not follow CUDA's numbers, or CUDA_VISIBLE_DEVICES.
Hardware describe_gpu([[maybe_unused]] int index) {
#if ORT_API_VERSION >= 24
  OrtHardwareDevice* made = nullptr;
  Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(OrtHardwareDeviceType_GPU, kNvidiaVendor,
                                                         index, "NVIDIA", nullptr, &made));
  return {made, Ort::GetEpApi().ReleaseHardwareDevice};
#else
  return nullptr;
#endif
}

class Factory : public OrtEpFactory {
 public:
  Factory();

 private:
  struct Gpu {
    Hardware hardware;
    Ort::MemoryInfo memory;
  };

  static Factory& of(OrtEpFactory* self) { return *static_cast<Factory*>(self); }

  OrtEpDevice* offer(const OrtHardwareDevice* hardware, Device device);
  void offer_all(std::span<const OrtHardwareDevice* const> found, std::span<OrtEpDevice*> offers);
  Settings settings_for(std::span<const OrtKeyValuePairs* const> chosen,
                        const OrtSessionOptions* session) const;

  std::vector<Gpu> gpus_;
  std::size_t offer_count_ = 0;
};

OrtEpDevice* Factory::offer(const OrtHardwareDevice* hardware, Device device) {
  Ort::KeyValuePairs metadata;
  metadata.Add(kDeviceKey, to_string(device).c_str());
  OrtEpDevice* made = nullptr;
  Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(this, hardware, metadata, nullptr, &made));
  if (device.kind == DeviceKind::cuda)
    Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(made, gpus_[device.index].memory));
  return made;
}

void Factory::offer_all(std::span<const OrtHardwareDevice* const> found,
                        std::span<OrtEpDevice*> offers) {
  offer_count_ = 0;
  for (int index = 0; index < std::ssize(gpus_) && offer_count_ < offers.size(); ++index)
    offers[offer_count_++] = offer(gpus_[index].hardware.get(), Device::cuda(index));
  const auto cpu =
      std::ranges::find(found, OrtHardwareDeviceType_CPU, Ort::GetApi().HardwareDevice_Type);
  if (cpu != found.end() && offer_count_ < offers.size())
    offers[offer_count_++] = offer(*cpu, Device::cpu());
}

Settings Factory::settings_for(std::span<const OrtKeyValuePairs* const> chosen,
                               const OrtSessionOptions* session) const {
  std::vector<std::string> names;
  for (const OrtKeyValuePairs* metadata : chosen)
    names.emplace_back(Ort::ConstKeyValuePairs(metadata).GetValue(kDeviceKey));
  Settings settings = read_settings(session, names.size() < offer_count_ ? names.at(0) : "auto");
  // The session has an allocator only for the devices that it was given.
  if (std::ranges::count(names, to_string(settings.device)) > 0)
    settings.tensor_device = settings.device;
  return settings;
}

Factory::Factory() : OrtEpFactory{} {
  for (int index = 0, count = count_offered_gpus(); index < count; ++index)
    gpus_.push_back({describe_gpu(index), memory_info(Device::cuda(index))});

  ort_version_supported = kOldestApi;
  GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  GetVendor = [](const OrtEpFactory*) noexcept { return "Taut"; };
  GetVendorId = [](const OrtEpFactory*) noexcept { return 0U; };
  GetVersion = [](const OrtEpFactory*) noexcept { return TAUT_VERSION; };
  GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* found,
                           std::size_t count, OrtEpDevice** offers, std::size_t room,
                           std::size_t* offer_count) noexcept {
    return guarded([&] {
      of(self).offer_all({found, count}, {offers, room});
      *offer_count = of(self).offer_count_;
    });
  };
  CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*,
                const OrtKeyValuePairs* const* chosen, std::size_t count,
                const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** made) noexcept {
    return guarded([&] {
      *made = std::make_unique<Provider>(of(self).settings_for({chosen, count}, session), logger)
                  .release();
    });
  };
  ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                       OrtAllocator** made) noexcept {
    return guarded([&] {
      *made =
          std::make_unique<GpuAllocator>(Device::cuda(Ort::ConstMemoryInfo(memory).GetDeviceId()))
              .release();
    });
  };
  ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
    delete static_cast<GpuAllocator*>(allocator);
  };
  CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** made) noexcept {
    return guarded([&] {
      *made = of(self).gpus_.empty() ? nullptr : std::make_unique<DataTransfer>().release();
    });
  };
  IsStreamAware = [](const OrtEpFactory* self) noexcept {
    return !static_cast<const Factory*>(self)->gpus_.empty();
  };
  CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice* memory,
                                 const OrtKeyValuePairs*, OrtSyncStreamImpl** made) noexcept {
    return guarded([&] {
      *made =
          std::make_unique<SyncStream>(device_of(memory).value(), std::nullopt, /*is_shared=*/true)
              .release();
    });
  };
}

}  // namespace
}  // namespace taut::ort

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        std::size_t room, std::size_t* count) {
  using namespace taut::ort;
  // Release 1.N has version N of the interface.
  const std::string_view release = base->GetVersionString();
  newest_api = std::strtoul(release.substr(release.find('.') + 1).data(), nullptr, 10);
  api_version = std::clamp<std::uint32_t>(newest_api, kOldestApi, ORT_API_VERSION);
  const OrtApi* api =
      newest_api < kOldestApi && release.starts_with("1.") ? nullptr : base->GetApi(api_version);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "Taut needs ONNX Runtime 1.23 or later");
  Ort::InitApi(api);
  return guarded([&] {
    *count = std::min<std::size_t>(room, 1);
    if (room > 0) *factories = new Factory;
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<taut::ort::Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
