#include "base/format.h"

namespace taut {

std::string quote(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') {
      result += {'\\', c};
    } else if (code < 0x20 || code == 0x7f) {
      result += format("\\x{:02x}", code);
    } else {
      result += c;
    }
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
