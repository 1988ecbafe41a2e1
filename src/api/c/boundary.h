// What crosses the C interface: checked arguments in, and statuses out.
#pragma once

#include <taut/c_runtime.h>
#include <taut/runtime.h>

#include <cstring>
#include <span>

#include "base/error.h"
#include "base/lists.h"

struct TautCommunicator {
  taut::Communicator communicator;
};

struct TautPlan {
  taut::Plan plan;
};

namespace taut::c {

/// For the exception that is being handled. Its message becomes the thread's last error.
TautStatus status_of_failure() noexcept;

template <class Body>
TautStatus guarded(const Body& body) noexcept {
  try {
    body();
    return TAUT_OK;
  } catch (...) {
    return status_of_failure();
  }
}

template <class T>
T& needed(T* pointer, const char* what) {
  if (pointer == nullptr) fail(ErrorCode::invalid_argument, "{} is NULL", what);
  return *pointer;
}

/// A whole call that sets `*result` to what `body` returns.
template <class Result, class Body>
TautStatus giving(Result* result, const Body& body) noexcept {
  return guarded([&] {
    needed(result, "the place for the result");
    *result = body();
  });
}

inline std::string text(const char* given, const char* what) { return &needed(given, what); }
inline std::string text_or_empty(const char* given) { return given != nullptr ? given : ""; }

template <class T>
std::span<const T> span_of(const T* first, std::size_t count, const char* what) {
  return {count > 0 ? &needed(first, what) : first, count};
}

template <class T>
std::vector<T> list_of(const T* first, std::size_t count, const char* what) {
  const std::span<const T> all = span_of(first, count, what);
  return {all.begin(), all.end()};
}

std::vector<std::string> texts_of(const char* const* first, std::size_t count, const char* what);

/// The enumerator with that number, if it is not past `last`.
template <class Enum>
Enum choice(std::int32_t number, Enum last, const char* what) {
  if (number < 0 || number > static_cast<int>(last))
    fail(ErrorCode::invalid_argument, "{} is not {}", number, what);
  return static_cast<Enum>(number);
}

/// Copies a struct of the caller's release over a zeroed one of ours, and returns its size.
std::size_t read_struct(const void* theirs, void* ours, std::size_t size, const char* what);

template <class Struct>
Struct read(const Struct* given, const char* what) {
  Struct ours{};
  read_struct(&needed(given, what), &ours, sizeof ours, what);
  return ours;
}

template <class Struct>
Struct read_or_default(const Struct* given, const char* what) {
  return given != nullptr ? read(given, what) : Struct{};
}

template <class Struct>
std::vector<Struct> read_all(const Struct* first, std::size_t count, const char* what) {
  const auto* next = reinterpret_cast<const char*>(span_of(first, count, what).data());
  std::vector<Struct> all;
  while (all.size() < count) next += read_struct(next, &all.emplace_back(), sizeof(Struct), what);
  return all;
}

Device device_of(TautDevice device);
DataType type_of(TautDataType type);
/// Of a struct that has been read.
TensorView view_of(const TautTensor& tensor);
/// A dense copy on the host.
Tensor copy_of(const TautTensor& tensor);

/// `convert` of each tensor, by its name.
template <class Convert>
auto by_name(const TautTensor* first, std::size_t count, const Convert& convert) {
  std::map<std::string, decltype(convert(*first))> all;
  for (const TautTensor& tensor : read_all(first, count, "a TautTensor")) {
    if (!all.emplace(text(tensor.name, "a tensor's name"), convert(tensor)).second)
      fail(ErrorCode::invalid_argument, "tensor {} is given twice", quote(tensor.name));
  }
  return all;
}

}  // namespace taut::c
