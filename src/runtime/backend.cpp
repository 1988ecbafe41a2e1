#include "runtime/backend.h"

#include <charconv>
#include <map>
#include <mutex>

#include "base/library.h"
#include "base/log.h"

namespace taut {

const runtime::Backend& runtime::backend_for(Device device) {
  static std::mutex mutex;
  // Never destroyed: the driver may be gone by the time that static objects are.
  static auto& opened = *new std::map<std::string, const Backend*>;
  const std::lock_guard lock(mutex);
  const Backend*& backend = opened[to_string(device)];
  if (backend != nullptr) return *backend;
  return *(backend = with_place(
               [&] { return format("device {} is not available", device); },
               [&] {
                 const Library module =
                     Library::module(device.kind == DeviceKind::cuda ? "cuda_run" : "cpu_run");
                 return module.function<OpenBackend>("taut_open_backend")(device.index);
               }));
}

Allocator runtime::make_allocator(Device device, const Allocator& callers) {
  if (!callers)
    return [&backend = backend_for(device)](int64_t bytes) { return backend.allocate(bytes); };
  return [device, callers](int64_t bytes) -> Memory {
    if (bytes == 0) return nullptr;
    Memory memory = callers(bytes);
    if (!memory) fail(ErrorCode::out_of_memory, "the allocator has no {}", bytes_text(bytes));
    if (!is_aligned(memory.get(), own_alignment(device))) {
      fail(ErrorCode::invalid_argument, "the allocator's memory must be aligned to {} bytes",
           own_alignment(device));
    }
    return memory;
  };
}

std::string to_string(Device device) {
  return device.kind == DeviceKind::cuda ? format("cuda:{}", device.index) : "cpu";
}

Device Device::best() {
  static const Device best = [] {
    try {
      runtime::backend_for(cuda());
      return cuda();
    } catch (const Error& error) {
      log(Severity::verbose, "{}", error.what());
      return cpu();
    }
  }();
  return best;
}

Device Device::parse(std::string_view text) {
  if (text == "auto") return best();
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    int index = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + kPrefix.size(), end, index).ptr == end && index >= 0)
      return cuda(index);
  }
  fail(ErrorCode::invalid_argument, "{} is not a device; use auto, cpu, cuda or cuda:N",
       quote(text));
}

DeviceInfo query_device(Device device) { return runtime::backend_for(device).info(); }

}  // namespace taut
