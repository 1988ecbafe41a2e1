// A compact encoding for structs that list their members once, with TAUT_FIELDS. It has no room
// for change, so it serves only data that can be made again: target sections and the timing cache.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/error.h"

#define TAUT_FIELDS(...)                          \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace taut {

template <class T>
concept HasFields = requires(const T& value) {
  value.fields();
};

/// Calls `visit` on each member that the struct lists.
template <class T, class Visitor>
void for_each_field(T& value, const Visitor& visit) {
  std::apply([&](auto&... field) { (visit(field), ...); }, value.fields());
}

/// The parts that one encoding has defined, and may refer to again. shape/encoding.cpp keeps them.
struct SharedParts;

/// Other types join in by defining `encode(Encoder&, const T&)` and `decode(Decoder&, T&)`.
class Encoder {
 public:
  /// A key is only compared, never decoded, so it may name a shared part without defining it.
  explicit Encoder(bool is_key = false) : is_key_(is_key) {}

  template <class T>
  void write(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      write<std::uint64_t>(value.size());
      bytes_ += value;
    } else if constexpr (HasFields<T>) {
      for_each_field(value, [this](const auto& field) { this->write(field); });
    } else if constexpr (requires { value.second; }) {
      write(value.first);
      write(value.second);
    } else if constexpr (requires { value.begin(); }) {
      write<std::uint64_t>(value.size());
      for (const auto& item : value) write(item);
    } else {
      encode(*this, value);
    }
  }

  std::string take() { return std::move(bytes_); }

  bool is_key() const { return is_key_; }
  std::shared_ptr<SharedParts>& shared_parts() { return shared_parts_; }

 private:
  std::string bytes_;
  bool is_key_;
  std::shared_ptr<SharedParts> shared_parts_;
};

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  T read() {
    T value{};
    if constexpr (std::is_same_v<T, bool>) {
      value = read<std::uint8_t>() != 0;
    } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = take(read<std::uint64_t>());
    } else if constexpr (HasFields<T>) {
      for_each_field(value, [this]<class Field>(Field& field) { field = this->read<Field>(); });
    } else if constexpr (requires { value.second; }) {
      value = {read<typename T::first_type>(), read<typename T::second_type>()};
    } else if constexpr (requires { value.begin(); }) {
      for (auto count = read<std::uint64_t>(); count > 0; --count) {
        value.push_back(read<typename T::value_type>());
      }
    } else {
      decode(*this, value);
    }
    return value;
  }

  std::shared_ptr<SharedParts>& shared_parts() { return shared_parts_; }

 private:
  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail(ErrorCode::invalid_plan, "the plan's code ends too early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
  std::shared_ptr<SharedParts> shared_parts_;
};

template <class T>
std::string to_bytes(const T& value) {
  Encoder encoder;
  encoder.write(value);
  return encoder.take();
}

/// Bytes that are equal only for equal values.
template <class T>
std::string to_key(const T& value) {
  Encoder encoder(true);
  encoder.write(value);
  return encoder.take();
}

template <class T>
T from_bytes(std::string_view bytes) {
  return Decoder(bytes).read<T>();
}

}  // namespace taut
