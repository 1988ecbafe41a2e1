#include "api/c/boundary.h"

#include "base/tensor.h"
#include "runtime/staging.h"

namespace taut::c {
namespace {

static_assert(TAUT_OVERFLOW == 1 + static_cast<int>(ErrorCode::overflow));
static_assert(TAUT_UINT2 == static_cast<int>(DataType::uint2));

thread_local std::string message;
thread_local const char* last_error = "";

TautStatus report(ErrorCode code, const char* what) noexcept {
  try {
    last_error = (message = what).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return 1 + static_cast<int>(code);
}

}  // namespace

TautStatus status_of_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorCode::out_of_memory, "out of memory");
  } catch (const std::length_error&) {
    return report(ErrorCode::invalid_argument, "a count is too large");
  } catch (const std::exception& error) {
    return report(ErrorCode::internal, error.what());
  } catch (...) {
    return report(ErrorCode::internal, "a callback threw something that is not a std::exception");
  }
}

std::vector<std::string> texts_of(const char* const* first, std::size_t count, const char* what) {
  return transformed(span_of(first, count, what), [&](const char* one) { return text(one, what); });
}

std::size_t read_struct(const void* theirs, void* ours, std::size_t size, const char* what) {
  constexpr std::size_t kLargest = 4096;
  const std::size_t given = *static_cast<const std::size_t*>(theirs);
  if (given < sizeof given || given > kLargest || given % sizeof given != 0)
    fail(ErrorCode::invalid_argument, "{} has struct_size {}; set it to its sizeof", what, given);
  const auto* bytes = static_cast<const char*>(theirs);
  if (given > size && std::any_of(bytes + size, bytes + given, std::identity()))
    fail(ErrorCode::unsupported, "{} sets a member that Taut {} does not have", what, version());
  std::memcpy(ours, theirs, std::min(given, size));
  return given;
}

Device device_of(TautDevice device) {
  const DeviceKind kind = choice(device.kind, DeviceKind::cuda, "a kind of device");
  return {kind, kind == DeviceKind::cpu ? 0 : device.index};
}

DataType type_of(TautDataType type) { return choice(type, DataType::uint2, "an element type"); }

TensorView view_of(const TautTensor& tensor) {
  return {tensor.data, type_of(tensor.type), list_of(tensor.shape, tensor.rank, "a tensor's shape"),
          device_of(tensor.device),
          list_of(tensor.strides, tensor.strides != nullptr ? tensor.rank : 0, "its strides")};
}

Tensor copy_of(const TautTensor& tensor) {
  const TensorView view = view_of(tensor);
  if (element_count(view.shape) > 0 && view.data == nullptr)
    fail(ErrorCode::invalid_argument, "a tensor of shape {} has no data", shape_text(view.shape));
  return runtime::download(view);
}

}  // namespace taut::c

const char* taut_last_error() { return taut::c::last_error; }
