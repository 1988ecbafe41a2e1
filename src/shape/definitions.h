// `to_string` gives a long atom by its name, which is the same wherever the atom is. A text that is
// to be read back must also say what those names stand for.
#pragma once

#include <unordered_set>

#include "shape/dim.h"

namespace taut {

class Definitions {
 public:
  struct Entry {
    Dim value;
    std::string name, text;
  };

  /// Defines the names that the text of `value` needs.
  void add(const Dim& value);
  /// Each comes after those that its own text needs.
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  std::unordered_set<const Atom*> defined_;
};

}  // namespace taut
