#include "api/c/boundary.h"

using namespace taut;
using namespace taut::c;

namespace {

CommunicatorOptions options_of(double timeout_seconds) {
  return timeout_seconds == 0 ? CommunicatorOptions{} : CommunicatorOptions{timeout_seconds};
}

}  // namespace

TautStatus taut_communicator_world(const TautDevice* device, double timeout_seconds,
                                   TautCommunicator** communicator) {
  return giving(communicator, [&] {
    const auto chosen = device != nullptr ? std::optional(device_of(*device)) : std::nullopt;
    return new TautCommunicator{Communicator::world(chosen, options_of(timeout_seconds))};
  });
}

TautStatus taut_communicator_from_nccl(void* nccl, TautDevice device, double timeout_seconds,
                                       TautCommunicator** communicator) {
  return giving(communicator, [&] {
    return new TautCommunicator{
        Communicator::from_nccl(nccl, device_of(device), options_of(timeout_seconds))};
  });
}

TautStatus taut_communicator_from_mpi(int32_t mpi, double timeout_seconds,
                                      TautCommunicator** communicator) {
  return giving(communicator, [&] {
    return new TautCommunicator{Communicator::from_mpi(mpi, options_of(timeout_seconds))};
  });
}

void taut_communicator_destroy(TautCommunicator* communicator) { delete communicator; }

int32_t taut_communicator_rank(const TautCommunicator* communicator) {
  return communicator != nullptr ? communicator->communicator.rank() : -1;
}

int32_t taut_communicator_size(const TautCommunicator* communicator) {
  return communicator != nullptr ? communicator->communicator.size() : 0;
}

TautDevice taut_communicator_device(const TautCommunicator* communicator) {
  const Device device = communicator != nullptr ? communicator->communicator.device() : Device();
  return {static_cast<int32_t>(device.kind), device.index};
}
