#include "api/shape_options.h"

#include <charconv>

#include "base/lists.h"

namespace taut {

std::optional<Shape> parse_shape(std::string_view text) {
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')')))
    text = text.substr(1, text.size() - 2);
  Shape shape;
  if (text == "scalar") return shape;
  for (const char* at = text.data();; ++at) {
    while (at != text.data() + text.size() && *at == ' ') ++at;
    const auto result = std::from_chars(at, text.data() + text.size(), shape.emplace_back());
    at = result.ptr;
    if (result.ec != std::errc() || shape.back() < 0) return std::nullopt;
    if (at == text.data() + text.size()) return shape;
    if (!contains(std::string_view("xX,"), *at)) return std::nullopt;
  }
}

std::optional<ShapeRange> parse_shape_range(std::string_view text) {
  std::vector<Shape> shapes;
  for (std::size_t at = 0; at <= text.size();) {
    const std::size_t end = std::min(text.find("..", at), text.size());
    const std::optional<Shape> shape = parse_shape(text.substr(at, end - at));
    if (!shape) return std::nullopt;
    shapes.push_back(*shape);
    at = end + 2;
  }
  if (shapes.size() != 1 && shapes.size() != 3) return std::nullopt;
  return ShapeRange{shapes.front(), shapes[shapes.size() / 2], shapes.back()};
}

}  // namespace taut
