#include "runtime/backend.h"

namespace taut {
namespace {

void expect_within(std::int64_t bytes, std::int64_t size) {
  if (bytes < 0 || bytes > size)
    fail(ErrorCode::invalid_argument, "cannot copy {} bytes of a buffer that has {}", bytes, size);
}

}  // namespace

DeviceBuffer::DeviceBuffer(Device device, std::int64_t bytes) : device_(device), bytes_(bytes) {
  if (bytes < 0) fail(ErrorCode::invalid_argument, "a buffer cannot have {} bytes", bytes);
  memory_ = runtime::backend_for(device).allocate(bytes);
}

void DeviceBuffer::upload(const void* host, std::int64_t bytes) {
  expect_within(bytes, bytes_);
  runtime::backend_for(device_).copy(data(), host, bytes);
}

void DeviceBuffer::download(void* host, std::int64_t bytes) const {
  expect_within(bytes, bytes_);
  runtime::backend_for(device_).copy(host, data(), bytes);
}

}  // namespace taut
