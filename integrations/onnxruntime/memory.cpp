#include "memory.h"

#include <bit>

namespace taut::ort {
namespace {

/// Four sizes to each power of two, so that tensors whose shapes vary share a few blocks.
std::int64_t size_class(std::int64_t bytes) {
  constexpr std::int64_t kSmallestStep = 512;
  const auto step = std::max<std::int64_t>(
      static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(bytes) / 4), kSmallestStep);
  return (bytes + step - 1) / step * step;
}

}  // namespace

Ort::MemoryInfo memory_info(Device device) {
  if (device.kind == DeviceKind::cpu)
    return Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  OrtMemoryInfo* made = nullptr;
  Ort::ThrowOnError(Ort::GetApi().CreateMemoryInfo_V2(
      "Cuda", OrtMemoryInfoDeviceType_GPU, kNvidiaVendor, device.index, OrtDeviceMemoryType_DEFAULT,
      0, OrtDeviceAllocator, &made));
  return Ort::MemoryInfo(made);
}

GpuAllocator::GpuAllocator(Device device)
    : OrtAllocator{}, device_(device), info_(memory_info(device)) {
  version = kOldestApi;
  Alloc = [](OrtAllocator* self, std::size_t bytes) noexcept -> void* {
    constexpr std::size_t kLargest = std::size_t{1} << 62;
    try {
      if (bytes == 0 || bytes > kLargest) return nullptr;
      return static_cast<GpuAllocator*>(self)->allocate(
          size_class(static_cast<std::int64_t>(bytes)));
    } catch (const std::exception&) {
      return nullptr;  // the only way to fail here; whatever then uses the tensor reports it
    }
  };
  Reserve = Alloc;
  Free = [](OrtAllocator* self, void* data) noexcept {
    static_cast<GpuAllocator*>(self)->free(data);
  };
  Info = [](const OrtAllocator* self) noexcept -> const OrtMemoryInfo* {
    return static_cast<const GpuAllocator*>(self)->info_;
  };
}

void* GpuAllocator::allocate(std::int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  DeviceBuffer block;
  // The lowest address, so that runs alike get the same ones, and need not update their CUDA graph.
  const auto found = cached_.lower_bound({bytes, nullptr});
  if (found != cached_.end() && found->first.first == bytes) {
    block = std::move(cached_.extract(found).mapped());
  } else {
    try {
      block = DeviceBuffer(device_, bytes);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      cached_.clear();
      block = DeviceBuffer(device_, bytes);
    }
  }
  return lent_.emplace(block.data(), block).first->first;
}

void GpuAllocator::free(void* data) {
  const std::scoped_lock lock(mutex_);
  if (const auto block = lent_.extract(data))
    cached_.emplace(std::pair(block.mapped().bytes(), data), block.mapped());
}

}  // namespace taut::ort
