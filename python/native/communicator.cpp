#include "native.h"

namespace taut::python {

void add_communicators(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Communicator>(module, "Communicator")
      .def_static(
          "world",
          [](const std::optional<std::string>& device, double timeout) {
            return Communicator::world(
                device ? std::optional(Device::parse(*device)) : std::nullopt, {timeout});
          },
          "device"_a.none(), "timeout"_a, WithoutGil())
      .def_static(
          "from_nccl",
          [](std::uintptr_t handle, const std::string& device, double timeout) {
            return Communicator::from_nccl(reinterpret_cast<void*>(handle), Device::parse(device),
                                           {timeout});
          },
          WithoutGil())
      .def_static(
          "from_mpi",
          [](int handle, double timeout) { return Communicator::from_mpi(handle, {timeout}); },
          WithoutGil())
      .def("rank", &Communicator::rank)
      .def("size", &Communicator::size)
      .def("device", [](const Communicator& self) { return to_string(self.device()); });
}

}  // namespace taut::python
