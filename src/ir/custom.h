// How a graph, and a plan's steps, name a plugin.
#pragma once

#include <string>
#include <vector>

#include "base/archive.h"
#include "base/element.h"

namespace taut::ir {

/// An attribute of a plugin's node. The bytes of texts are the texts, each with a closing zero.
struct PluginField {
  std::string name;
  bool is_text = false;
  DataType element = DataType::uint8;
  Shape shape = {};
  std::string bytes = {};

  TAUT_FIELDS(name, is_text, element, shape, bytes)
};

struct PluginUse {
  std::string name;
  int version = 1;
  std::vector<PluginField> attributes = {};

  TAUT_FIELDS(name, version, attributes)
};

}  // namespace taut::ir
