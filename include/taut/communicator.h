#pragma once

#include <taut/device.h>

#include <memory>
#include <optional>

namespace taut {

namespace runtime {
class Group;
}

struct CommunicatorOptions {
  /// How long a rank waits for the others: on the CPU in each collective, and on a GPU in each run.
  /// Then the run fails with `communication_failed`, and so does every later one.
  double timeout_seconds = 60;
};

/// The ranks that run a plan's collectives together: through NCCL on GPUs, and MPI on the CPU. It
/// serves one run at a time, and all ranks must make their runs in the same order.
class Communicator {
 public:
  /// Of all the processes that `mpirun` has started, each of which must call it. With no device, it
  /// takes the GPU whose number is the process's on its machine, or the CPU where there is none.
  static Communicator world(std::optional<Device> device = {},
                            const CommunicatorOptions& options = {});
  /// Uses the caller's `ncclComm_t`, which must outlive it. After a timeout that is aborted, and
  /// must not be destroyed.
  static Communicator from_nccl(void* communicator, Device device,
                                const CommunicatorOptions& options = {});
  /// For the CPU: a duplicate of an MPI communicator, given as `MPI_Comm_c2f` gives it. Each of its
  /// ranks must call it.
  static Communicator from_mpi(int communicator, const CommunicatorOptions& options = {});

  int rank() const;
  int size() const;
  Device device() const;

 private:
  friend class Context;
  explicit Communicator(std::shared_ptr<runtime::Group> group) : group_(std::move(group)) {}

  std::shared_ptr<runtime::Group> group_;
};

}  // namespace taut
