// Shapes as users type them in options. Both return nothing for text of another form.
#pragma once

#include <taut/config.h>

#include <optional>
#include <string_view>

namespace taut {

/// Such as "1x3x224x224", "1,10" or "scalar".
std::optional<Shape> parse_shape(std::string_view text);

/// One shape, or the least, the optimum and the greatest, as in "1x1..8x128..32x512".
std::optional<ShapeRange> parse_shape_range(std::string_view text);

}  // namespace taut
