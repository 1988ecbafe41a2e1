#include "base/format.h"

#include <array>
#include <bit>

namespace taut {
namespace {

/// The bytes of the UTF-8 character that the text starts with, or 0 if it starts with none.
std::size_t character_length(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  const auto first = static_cast<unsigned char>(text[0]);
  const std::size_t length = std::countl_one(first);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = first & (0x7fU >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if (next >> 6 != 2) return 0;
    code = code << 6 | (next & 0x3fU);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLeast.at(length) || code > 0x10ffff || is_surrogate ? 0 : length;
}

}  // namespace

std::string quote(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    const auto code = static_cast<unsigned char>(text[0]);
    const std::size_t length = character_length(text);
    if (code == '"' || code == '\\') result += '\\';
    if (length == 0 || code < 0x20 || code == 0x7f) {
      result += format("\\x{:02x}", code);
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result + '"';
}

std::string bytes_text(std::int64_t bytes) {
  if (bytes < 1000) return format("{} bytes", bytes);
  const auto amount = static_cast<double>(bytes);
  if (amount < 1e6) return format("{:.1f} kB", amount / 1e3);
  if (amount < 1e9) return format("{:.1f} MB", amount / 1e6);
  return format("{:.1f} GB", amount / 1e9);
}

}  // namespace taut
