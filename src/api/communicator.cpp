#include <taut/communicator.h>

#include <cmath>

#include "base/library.h"
#include "runtime/gpus.h"
#include "runtime/group.h"

namespace taut {
namespace {

const runtime::Mpi& mpi() {
  static const runtime::Mpi& opened = with_place(
      [] { return "ranks need MPI, and a Taut that was built with it"; },
      []() -> const runtime::Mpi& {
        return *Library::module("mpi").function<const runtime::Mpi*()>("taut_open_mpi")();
      });
  return opened;
}

double timeout_of(const CommunicatorOptions& options) {
  if (std::isnan(options.timeout_seconds) || options.timeout_seconds <= 0) {
    fail(ErrorCode::invalid_argument, "a communicator's timeout must be positive, but is {}",
         options.timeout_seconds);
  }
  return options.timeout_seconds;
}

/// Otherwise the ranks on GPUs would wait in NCCL for the others, with no end.
void expect_one_kind(runtime::Group& hosts, Device device) {
  const runtime::Group::Place place = hosts.place();
  const std::int32_t own = device.kind == DeviceKind::cuda ? 1 : 0;
  std::int32_t on_gpus = 0;
  hosts.start({{Collective::all_reduce, ir::Reduction::sum, 0, place.size}, DataType::int32, 1},
              &own, &on_gpus, {});
  if (on_gpus == 0 || on_gpus == place.size) return;
  fail(ErrorCode::device_unavailable,
       "only {} of the {} ranks have a GPU, and rank {} has {}; give each a GPU that can be used, "
       "or "
       "all the device cpu",
       on_gpus, place.size, place.rank, device);
}

}  // namespace

Communicator Communicator::world(std::optional<Device> device, const CommunicatorOptions& options) {
  const double seconds = timeout_of(options);
  const auto hosts = mpi().duplicate(std::nullopt, seconds);
  const int local_rank = mpi().local_rank();  // every process takes part, whatever it was given
  if (!device)
    device = hosts->place().size == 1 ? Device::best() : runtime::choose_device(local_rank).device;
  expect_one_kind(*hosts, *device);
  return Communicator(runtime::backend_for(*device).create_group(hosts, seconds));
}

Communicator Communicator::from_nccl(void* communicator, Device device,
                                     const CommunicatorOptions& options) {
  if (communicator == nullptr) fail(ErrorCode::invalid_argument, "the NCCL communicator is null");
  return Communicator(runtime::backend_for(device).adopt_group(communicator, timeout_of(options)));
}

Communicator Communicator::from_mpi(int communicator, const CommunicatorOptions& options) {
  const double seconds = timeout_of(options);
  return Communicator(mpi().duplicate(communicator, seconds));
}

int Communicator::rank() const { return group_->place().rank; }
int Communicator::size() const { return group_->place().size; }
Device Communicator::device() const { return group_->place().device; }

}  // namespace taut
