#include "runtime/backend.h"

#include <map>
#include <mutex>

#include "base/fork.h"
#include "base/library.h"
#include "runtime/gpus.h"

namespace taut {

const runtime::Backend& runtime::backend_for(Device device) {
  const ForkGuard guard;
  static std::mutex mutex;
  // Never destroyed: the driver may be gone by the time that static objects are.
  static auto& opened = *new std::map<std::string, const Backend*>;
  const std::lock_guard lock(mutex);
  const Backend*& backend = opened[to_string(device)];
  const bool is_lost = device.kind == DeviceKind::cuda && is_cuda_lost_to_fork();
  if (backend != nullptr && !is_lost) return *backend;
  return *(backend = with_place(
               [&] { return format("device {} is not available", device); },
               [&] {
                 if (is_lost) fail_for_forked_cuda();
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

DeviceInfo query_device(Device device) { return runtime::backend_for(device).info(); }

}  // namespace taut
