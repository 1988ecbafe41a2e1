#pragma once

#include <nlohmann/json.hpp>

#include "base/file.h"

namespace taut {

using Json = nlohmann::ordered_json;

/// ASCII only. Bytes of a name that are not UTF-8 become U+FFFD, and infinities and NaN null.
inline std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

inline void write_json(const std::string& path, const Json& json, int indent = 2) {
  write_file(path, {json_text(json, indent), "\n"});
}

}  // namespace taut
