// fmt's formatting, for Taut's own types too: anything with a to_string, and lists of such things.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace taut {

template <class T>
auto printable(const T& value);

template <class T>
using Printable = decltype(printable(std::declval<const T&>()));

template <class... Arguments>
using Pattern = fmt::format_string<Printable<Arguments>...>;

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    text += fmt::format("{}{}", first ? "" : separator, printable(item));
    first = false;
  }
  return text;
}

template <class T>
auto printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else if constexpr (requires { to_string(value); }) {
    return std::string(to_string(value));
  } else {
    return "[" + join(value, ",") + "]";
  }
}

struct Formatter {
  template <class... Arguments>
  std::string operator()(Pattern<Arguments...> pattern, const Arguments&... arguments) const {
    return fmt::format(pattern, printable(arguments)...);
  }
};

/// An object, so that an argument from the standard library does not bring std::format into a call.
inline constexpr Formatter format;

/// A shape as users type it: "1x3x224x224", or "scalar".
template <class Range>
std::string shape_text(const Range& shape) {
  return shape.empty() ? "scalar" : join(shape, "x");
}

/// In double quotes, with quotes, backslashes, control characters and what is not UTF-8 escaped.
std::string quote(std::string_view text);

/// Such as "1.5 MB".
std::string bytes_text(std::int64_t bytes);

}  // namespace taut
