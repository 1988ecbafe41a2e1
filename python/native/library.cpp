#include "library.h"

namespace taut::python {
namespace {

/// `DLPackExchangeAPI`, which has been in DLPack since 1.2.
struct Exchange {
  std::uint32_t major, minor;
  const Exchange* earlier;
  void* for_managed_tensors[3];
  int (*peek)(void* object, nb::dlpack::dltensor* tensor);
};

const Exchange* exchange_of(nb::handle kind) {
  const char* name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(kind, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* table = static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (table != nullptr && table->major != 1) table = table->earlier;
  return table;
}

}  // namespace

Library::Library(nb::object kind, nb::object expose, MakeOutput make, FindStream stream, bool waits)
    : kind(std::move(kind)),
      expose(std::move(expose)),
      make(std::move(make)),
      stream(std::move(stream)),
      waits(waits) {
  if (const Exchange* exchange = exchange_of(this->kind)) peek_ = exchange->peek;
}

// What cannot be read takes the slower way, which says why.
bool Library::read(nb::handle value, TensorView& view, std::vector<Array>& held) const {
  if (PyType_IsSubtype(Py_TYPE(value.ptr()), reinterpret_cast<PyTypeObject*>(kind.ptr())) == 0)
    return false;
  try {
    if (peek_ != nullptr) {
      nb::dlpack::dltensor tensor;
      if (peek_(value.ptr(), &tensor) != 0) throw nb::python_error();
      return read_view(tensor, view);
    }
    std::optional<Array> array = Array::from(expose.is_none() ? value : expose(value));
    if (!array) return false;
    view = held.emplace_back(*std::move(array)).view;
    return true;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return false;
  }
}

}  // namespace taut::python
