// FlatBuffers tables, read by field number. Each offset and length is verified before its use.
#pragma once

#include <cstring>
#include <optional>

#include "base/error.h"
#include "base/lists.h"

namespace taut::mindspore {

class Buffer {
 public:
  explicit Buffer(std::string_view bytes);

  /// Throws unless they all lie in the file.
  std::string_view bytes_at(int64_t position, int64_t count) const;
  template <class T>
  T read(int64_t position) const {
    T value;
    std::memcpy(&value, bytes_at(position, sizeof(T)).data(), sizeof(T));
    return value;
  }

  /// Tables may share their contents, so a small file can describe a huge one. This counts the
  /// bytes that are read, and throws once they are many times the file's.
  void charge(int64_t bytes);

 private:
  std::string_view bytes_;
  int64_t allowance_;
};

class Table {
 public:
  static Table root(Buffer& buffer) { return {buffer, buffer.read<std::uint32_t>(0)}; }

  /// `T` must have the field's width. A file leaves out a field that has its default.
  template <class T>
  T scalar(int field, T fallback = {}) {
    const int64_t position = find(field);
    return position == 0 ? fallback : buffer_->read<T>(position);
  }
  bool flag(int field, bool fallback = false) { return scalar<std::uint8_t>(field, fallback) != 0; }

  template <class T>
  std::vector<int64_t> integers(int field) {
    const std::vector<T> items = list<T>(field);
    return {items.begin(), items.end()};
  }
  template <class T>
  std::vector<T> list(int field) {
    const std::string_view bytes = elements(field, sizeof(T));
    std::vector<T> items(bytes.size() / sizeof(T));
    if (!items.empty()) std::memcpy(items.data(), bytes.data(), bytes.size());
    return items;
  }
  /// A string, or a list of bytes.
  std::string_view bytes(int field) { return elements(field, 1); }
  std::optional<Table> table(int field);
  std::vector<Table> tables(int field);

  /// For fields that have no effect on the result.
  void ignore(std::initializer_list<int> fields);
  /// The first field that is present, and was neither read nor ignored.
  std::optional<int> unread_field() const;

 private:
  Table(Buffer& buffer, int64_t position);

  int64_t offset_of(int field) const;
  /// These give a position in the file, or 0 if the field is absent.
  int64_t find(int field);
  int64_t follow(int field);
  std::string_view elements(int field, int width);

  Buffer* buffer_;
  int64_t position_, vtable_;
  int field_count_;
  std::uint64_t read_ = 0;  ///< A bit for each field.
};

}  // namespace taut::mindspore
