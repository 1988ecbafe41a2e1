// Which GPUs this process can use, and which device "auto" means.
#pragma once

#include <taut/device.h>

#include <optional>

namespace taut::runtime {

/// The module "cuda_run" exports a function of this type, named taut_count_gpus.
using CountGpus = int();

struct DeviceChoice {
  Device device;
  bool passed_over_gpu = false;
};

/// The first GPU that can be used, or else the CPU, with a warning for each that cannot. A rank,
/// given by its number on its machine, considers only its own GPU. A process chooses once.
DeviceChoice choose_device(std::optional<int> local_rank);

/// The process's number on its machine, if `mpirun` has started it. MPI is not started to find out.
std::optional<int> launched_local_rank();

/// CUDA cannot be used in the forked child of a process that has started it.
void note_cuda_started();
bool is_cuda_lost_to_fork();
[[noreturn]] void fail_for_forked_cuda();

}  // namespace taut::runtime
