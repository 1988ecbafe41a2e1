#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace taut {

enum class DeviceKind : std::uint8_t { cpu, cuda };

struct Device {
  DeviceKind kind = DeviceKind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {DeviceKind::cuda, index}; }
  /// Returns the first usable GPU, or else the CPU, and warns about each GPU that it skips. Under
  /// `mpirun` it considers only the rank's own GPU, which is then also what "cuda" means.
  static Device best();
  /// Parses "auto", "cpu", "cuda" or "cuda:N".
  static Device parse(std::string_view text);

  bool operator==(const Device&) const = default;
};

std::string to_string(Device device);

struct DeviceInfo {
  std::string name;               ///< Such as "NVIDIA H200".
  std::string architecture;       ///< A plan's target: "cpu", "sm_90", ...
  std::int64_t memory_bytes = 0;  ///< The total, not the free memory.
  int processors = 0;             ///< A GPU's SMs, or the cores that this process may use.
  /// Whether the hardware multiplies matrices faster in this type than in fp32.
  bool fast_fp16 = false;
  bool fast_bf16 = false;
  bool fast_int8 = false;
  bool fast_fp8 = false;
};

/// Throws `device_unavailable`, with the reason, if the device cannot be used.
DeviceInfo query_device(Device device);

/// Counts the GPUs, usable or not. It starts NVIDIA's driver, but opens no GPU. It returns 0 if
/// there is no driver, and throws if there is one that cannot be used.
int count_gpus();

/// A `cudaStream_t` or `CUstream` of the device's primary context. The CPU ignores it.
struct Stream {
  void* handle = nullptr;
};

/// Returns memory on the engine's device, or null if there is not enough. It must be aligned to 256
/// bytes on a GPU and 64 on the CPU. Taut releases the pointer once the device has finished with
/// it. Any thread may call the allocator.
using Allocator = std::function<std::shared_ptr<void>(std::int64_t bytes)>;

/// Memory on a device, for programs that have no allocator of their own. Copies of a
/// `DeviceBuffer` share the memory.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(Device device, std::int64_t bytes);

  Device device() const { return device_; }
  void* data() const { return memory_.get(); }
  std::int64_t bytes() const { return bytes_; }

  /// These copy the buffer's first `bytes` bytes, and return when the copy is complete. They do not
  /// wait for work that is enqueued on a stream.
  void upload(const void* host, std::int64_t bytes);
  void download(void* host, std::int64_t bytes) const;

 private:
  Device device_;
  std::int64_t bytes_ = 0;
  std::shared_ptr<void> memory_;
};

}  // namespace taut
