#include "streams.h"

#include <mutex>

namespace taut::ort {
namespace {

/// Calls `enqueue` with a stream that follows `earlier` and that no other thread has, and waits.
template <class Enqueue>
void run_after(Device gpu, Stream earlier, const Enqueue& enqueue) {
  static std::mutex mutex;
  // Never destroyed: at exit, the driver may be gone first.
  static auto& idle = *new std::multimap<int, DeviceStream>;
  std::unique_lock lock(mutex);
  const auto taken = idle.extract(gpu.index);
  lock.unlock();
  const DeviceStream stream = taken ? taken.mapped() : DeviceStream(gpu);
  stream.follow(earlier);
  enqueue(stream);
  stream.synchronize();
  lock.lock();
  idle.emplace(gpu.index, stream);
}

void copy_tensor(Ort::ConstValue from, Ort::UnownedValue to, OrtSyncStream* stream) {
  const auto bytes = static_cast<std::int64_t>(from.GetTensorSizeInBytes());
  if (std::cmp_not_equal(to.GetTensorSizeInBytes(), bytes)) {
    throw Error(ErrorCode::invalid_argument, "cannot copy a tensor of " + std::to_string(bytes) +
                                                 " bytes to one of " +
                                                 std::to_string(to.GetTensorSizeInBytes()));
  }
  if (bytes == 0) return;
  const Device source = device_of(from), destination = device_of(to);
  expect_memory(from.GetTensorRawData(), bytes, source);
  expect_memory(to.GetTensorRawData(), bytes, destination);
  // With no stream it follows the default one, as `cudaMemcpy` does.
  const Stream earlier{stream != nullptr ? Ort::GetApi().SyncStream_GetHandle(stream) : nullptr};
  run_after(source.kind == DeviceKind::cuda ? source : destination, earlier,
            [&](const DeviceStream& own) {
              own.copy(to.GetTensorMutableRawData(), from.GetTensorRawData(), bytes);
            });
}

/// It waits when it is activated, so those who wait for it need not.
struct Notification : OrtSyncNotificationImpl {
  explicit Notification(const SyncStream& stream) : OrtSyncNotificationImpl{}, stream(stream) {
    ort_version_supported = kOldestApi;
    Release = [](OrtSyncNotificationImpl* self) noexcept {
      delete static_cast<Notification*>(self);
    };
    Activate = [](OrtSyncNotificationImpl* self) noexcept {
      return guarded([&] { static_cast<Notification*>(self)->stream.flush(); });
    };
    WaitOnDevice = [](OrtSyncNotificationImpl*, OrtSyncStream*) noexcept -> OrtStatus* {
      return nullptr;
    };
    WaitOnHost = [](OrtSyncNotificationImpl*) noexcept -> OrtStatus* { return nullptr; };
  }

  const SyncStream& stream;
};

}  // namespace

void wait_for(Device device, Stream stream) {
  if (device.kind == DeviceKind::cuda) run_after(device, stream, [](const DeviceStream&) {});
}

void expect_memory(const void* data, std::int64_t bytes, Device device) {
  if (data != nullptr || bytes == 0) return;
  query_device(device);  // it throws the reason if the device cannot be used at all
  throw Error(ErrorCode::out_of_memory, to_string(device) + " has no room for a tensor of " +
                                            std::to_string(bytes) + " bytes");
}

SyncStream::SyncStream(Device device, std::optional<Stream> callers, bool is_shared)
    : OrtSyncStreamImpl{}, device_(device), is_shared_(is_shared) {
  if (callers) {
    stream_ = *callers;
  } else if (is_shared) {
    stream_ = own_.emplace(device);
  }
  ort_version_supported = kOldestApi;
  Release = [](OrtSyncStreamImpl* self) noexcept { delete static_cast<SyncStream*>(self); };
  GetHandle = [](OrtSyncStreamImpl* self) noexcept {
    return static_cast<SyncStream*>(self)->stream_.handle;
  };
  CreateNotification = [](OrtSyncStreamImpl* self, OrtSyncNotificationImpl** made) noexcept {
    return guarded(
        [&] { *made = std::make_unique<Notification>(*static_cast<SyncStream*>(self)).release(); });
  };
  Flush = [](OrtSyncStreamImpl* self) noexcept {
    return guarded([&] { static_cast<SyncStream*>(self)->flush(); });
  };
  OnSessionRunEnd = [](OrtSyncStreamImpl*) noexcept -> OrtStatus* { return nullptr; };
}

void SyncStream::flush() const {
  if (is_shared_) own_ ? own_->synchronize() : wait_for(device_, stream_);
}

DataTransfer::DataTransfer() : OrtDataTransferImpl{} {
  ort_version_supported = kOldestApi;
  Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<DataTransfer*>(self); };
  CanCopy = [](const OrtDataTransferImpl*, const OrtMemoryDevice* from,
               const OrtMemoryDevice* to) noexcept {
    const std::optional<Device> source = device_of(from), destination = device_of(to);
    return source && destination &&
           (source->kind == DeviceKind::cuda || destination->kind == DeviceKind::cuda);
  };
  CopyTensors = [](OrtDataTransferImpl*, const OrtValue** from, OrtValue** to,
                   OrtSyncStream** streams, std::size_t count) noexcept {
    return guarded([&] {
      for (std::size_t i = 0; i < count; ++i) {
        copy_tensor(Ort::ConstValue(from[i]), Ort::UnownedValue(to[i]),
                    streams != nullptr ? streams[i] : nullptr);
      }
    });
  };
}

}  // namespace taut::ort
