#include "runtime/gpus.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "base/fork.h"
#include "base/library.h"
#include "base/log.h"
#include "runtime/backend.h"

namespace taut {
namespace runtime {
namespace {

std::atomic<int> cuda_fork_depth = -1;  // of the process that started it

/// Whether any part of NVIDIA's driver is installed, even a broken one.
bool has_driver() {
  const ForkGuard guard;
  // The loader names a library that it has found by its path.
  return access("/dev/nvidiactl", F_OK) == 0 || dlopen("libcuda.so.1", RTLD_NOW) != nullptr ||
         !std::string_view(dlerror()).starts_with("libcuda.so.1:");
}

/// Ranks share GPUs where there are too few, as when each is shown only its own.
int gpu_of_rank(int local_rank, int count) { return count > 0 ? local_rank % count : 0; }

/// Adds to `reasons` why it passes over each GPU.
Device find_usable_device(std::optional<int> local_rank, std::vector<std::string>& reasons) {
  int count = 0;
  try {
    count = count_gpus();
  } catch (const Error& error) {
    reasons.push_back(format("no GPU is available: {}", error.what()));
  }
  for (int index = 0; index < count; ++index) {
    if (local_rank && index != gpu_of_rank(*local_rank, count)) continue;
    try {
      backend_for(Device::cuda(index));
      return Device::cuda(index);
    } catch (const Error& error) {
      reasons.emplace_back(error.what());
    }
  }
  return Device::cpu();
}

/// What "cuda" means. Whatever is wrong with it shows when it is opened.
Device own_gpu() {
  const int local_rank = launched_local_rank().value_or(0);
  try {
    return Device::cuda(local_rank == 0 ? 0 : gpu_of_rank(local_rank, count_gpus()));
  } catch (const Error&) {
    return Device::cuda(local_rank);
  }
}

}  // namespace

DeviceChoice choose_device(std::optional<int> local_rank) {
  std::vector<std::string> reasons;
  DeviceChoice choice;
  {
    const ForkGuard guard;
    static std::mutex mutex;
    static auto& chosen = *new std::map<std::pair<int, std::optional<int>>, DeviceChoice>;
    const std::lock_guard lock(mutex);
    const std::pair key(fork_depth(), local_rank);
    if (chosen.contains(key)) return chosen.at(key);
    choice.device = find_usable_device(local_rank, reasons);
    choice.passed_over_gpu = !reasons.empty();
    chosen[key] = choice;
  }
  for (const std::string& reason : reasons) {
    log(Severity::warning, "auto takes {}, since {}",
        choice.device == Device::cpu() ? "the CPU" : to_string(choice.device), reason);
  }
  return choice;
}

std::optional<int> launched_local_rank() {
  // Open MPI; MPICH and Intel MPI; MVAPICH; Cray's.
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                           "MV2_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID"}) {
    int rank = -1;
    if (const char* text = std::getenv(name)) std::from_chars(text, text + std::strlen(text), rank);
    if (rank >= 0) return rank;
  }
  return std::nullopt;
}

void note_cuda_started() { cuda_fork_depth = fork_depth(); }

bool is_cuda_lost_to_fork() {
  const int depth = cuda_fork_depth;
  return depth >= 0 && depth != fork_depth();
}

void fail_for_forked_cuda() {
  fail(ErrorCode::device_unavailable,
       "CUDA cannot be used in a process that was forked after its parent had started CUDA; fork "
       "before using a GPU, or start the process anew (in multiprocessing, with \"spawn\")");
}

}  // namespace runtime

int count_gpus() {
  const ForkGuard guard;
  if (!runtime::has_driver()) return 0;
  return Library::module("cuda_run").function<runtime::CountGpus>("taut_count_gpus")();
}

Device Device::best() { return runtime::choose_device(runtime::launched_local_rank()).device; }

Device Device::parse(std::string_view text) {
  if (text == "auto") return best();
  if (text == "cpu") return cpu();
  if (text == "cuda") return runtime::own_gpu();
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    int index = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + kPrefix.size(), end, index).ptr == end && index >= 0)
      return cuda(index);
  }
  fail(ErrorCode::invalid_argument, "{} is not a device; use auto, cpu, cuda or cuda:N",
       quote(text));
}

}  // namespace taut
