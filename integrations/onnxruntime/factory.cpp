// What ONNX Runtime opens the library for. To it, Taut is a provider on the CPU, whichever device
// the work is done on, and so tensors pass through host memory.
#include <algorithm>
#include <cstdlib>

#include "provider.h"

namespace taut::ort {
namespace {

OrtStatus* offer_devices(OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                         std::size_t count, OrtEpDevice** offers, std::size_t room,
                         std::size_t* offer_count) noexcept {
  *offer_count = 0;
  for (const OrtHardwareDevice* device : std::span(devices, count)) {
    if (room == 0 || Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU)
      continue;
    *offer_count = 1;
    return Ort::GetEpApi().CreateEpDevice(self, device, nullptr, nullptr, offers);
  }
  return nullptr;
}

template <class Thing>
OrtStatus* none(Thing** thing) {
  *thing = nullptr;
  return nullptr;
}

OrtEpFactory make_factory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = kOldestApi;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Taut"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return 0U; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return TAUT_VERSION; };
  factory.GetSupportedDevices = offer_devices;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, std::size_t,
                        const OrtSessionOptions* session, const OrtLogger* logger,
                        OrtEp** made) noexcept {
    return guarded(
        [&] { *made = std::make_unique<Provider>(read_settings(session), logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** made) noexcept { return none(made); };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** made) noexcept {
    return none(made);
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  factory.CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*,
                                         const OrtKeyValuePairs*,
                                         OrtSyncStreamImpl** made) noexcept { return none(made); };
  return factory;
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
  const auto newest = std::strtoul(release.substr(release.find('.') + 1).data(), nullptr, 10);
  api_version = std::clamp<std::uint32_t>(newest, kOldestApi, ORT_API_VERSION);
  const OrtApi* api =
      newest < kOldestApi && release.starts_with("1.") ? nullptr : base->GetApi(api_version);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "Taut needs ONNX Runtime 1.23 or later");
  Ort::InitApi(api);
  return guarded([&] {
    *count = std::min<std::size_t>(room, 1);
    if (room > 0) *factories = new OrtEpFactory(make_factory());
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
