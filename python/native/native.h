// The module `taut._native`. It is private: the Python files beside it make the API.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <taut/taut.h>

namespace taut::python {

namespace nb = nanobind;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Memory on any device, and what keeps it alive.
struct Array {
  TensorView view;
  std::shared_ptr<const void> owner;

  Array(TensorView view, std::shared_ptr<const void> owner)
      : view(std::move(view)), owner(std::move(owner)) {}
  explicit Array(const Tensor& tensor) : Array(tensor, std::make_shared<Tensor>(tensor)) {}

  /// Takes an Array, a DLPack capsule or an array on the host, and waits for nothing.
  static std::optional<Array> from(nb::handle source);

  /// It shares the elements if they are dense and on the host.
  Tensor tensor() const;
};

bool can_be_bound(const TensorView& view, DataType type, Device device);

std::map<std::string, Tensor> tensors_of(const std::map<std::string, Array>& arrays);

/// An `Attribute`, but for its tensor.
using Field = std::variant<std::int64_t, double, std::string, Shape, std::vector<double>,
                           std::vector<std::string>, Array>;
using Fields = std::map<std::string, Field>;

Attributes attributes_of(const Fields& fields);

/// The reverse of `to_string`.
DataType data_type(std::string_view name);

/// A file's name, as `os.fsencode` gives it.
inline std::string path_of(const nb::bytes& name) { return {name.c_str(), name.size()}; }

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// A model's names need not be UTF-8.
inline nb::str lenient(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

// One file each.
void add_arrays(nb::module_& module);
void add_networks(nb::module_& module);
void add_partitions(nb::module_& module);
void add_communicators(nb::module_& module);
void add_plans(nb::module_& module);
void add_contexts(nb::module_& module);
void add_generators(nb::module_& module);
void add_tensorrt(nb::module_& module);
void add_tensorrt_graphs(nb::module_& module);

}  // namespace taut::python
