#include "mindspore/table.h"

namespace taut::mindspore {
namespace {

constexpr int64_t kVtableHeader = 4, kOffsetBytes = 4;
constexpr int kMostFields = 64;

void expect_intact(bool holds) {
  expect_valid(holds, "it is a MindSpore Lite model that is cut short or damaged");
}

}  // namespace

Buffer::Buffer(std::string_view bytes)
    : bytes_(bytes), allowance_(8 * std::ssize(bytes) + (1 << 20)) {}

std::string_view Buffer::bytes_at(int64_t position, int64_t count) const {
  expect_intact(position >= 0 && count >= 0 && count <= std::ssize(bytes_) - position);
  return bytes_.substr(position, count);
}

void Buffer::charge(int64_t bytes) {
  expect_valid(bytes <= allowance_, "it describes far more data than its size can hold");
  allowance_ -= bytes;
}

Table::Table(Buffer& buffer, int64_t position)
    : buffer_(&buffer),
      position_(position),
      vtable_(position - buffer.read<std::int32_t>(position)) {
  const int64_t vtable_bytes = buffer.read<std::uint16_t>(vtable_);
  field_count_ = static_cast<int>((vtable_bytes - kVtableHeader) / 2);
  expect_intact(vtable_bytes >= kVtableHeader && vtable_bytes % 2 == 0 &&
                field_count_ <= kMostFields);
  buffer.bytes_at(vtable_, vtable_bytes);
  buffer.bytes_at(position_, buffer.read<std::uint16_t>(vtable_ + 2));
}

int64_t Table::offset_of(int field) const {
  if (field >= field_count_) return 0;
  return buffer_->read<std::uint16_t>(vtable_ + kVtableHeader + int64_t{2} * field);
}

int64_t Table::find(int field) {
  ignore({field});
  const int64_t offset = offset_of(field);
  return offset == 0 ? 0 : position_ + offset;
}

int64_t Table::follow(int field) {
  const int64_t position = find(field);
  return position == 0 ? 0 : position + buffer_->read<std::uint32_t>(position);
}

std::string_view Table::elements(int field, int width) {
  const int64_t start = follow(field);
  if (start == 0) return {};
  const int64_t count = buffer_->read<std::uint32_t>(start);
  const std::string_view all = buffer_->bytes_at(start + kOffsetBytes, count * width);
  buffer_->charge(std::ssize(all));
  return all;
}

std::optional<Table> Table::table(int field) {
  const int64_t start = follow(field);
  return start == 0 ? std::nullopt : std::optional(Table(*buffer_, start));
}

std::vector<Table> Table::tables(int field) {
  int64_t position = follow(field);
  return transformed(list<std::uint32_t>(field), [&](std::uint32_t offset) {
    position += kOffsetBytes;
    return Table(*buffer_, position + offset);
  });
}

void Table::ignore(std::initializer_list<int> fields) {
  for (const int field : fields) read_ |= std::uint64_t{1} << field;
}

std::optional<int> Table::unread_field() const {
  for (int field = 0; field < field_count_; ++field) {
    if ((read_ >> field & 1) == 0 && offset_of(field) != 0) return field;
  }
  return std::nullopt;
}

}  // namespace taut::mindspore
