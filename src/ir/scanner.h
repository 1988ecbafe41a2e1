// The tokens of the text form, and its size expressions.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "shape/dim.h"

namespace taut::ir {

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  /// Throws `invalid_model`, with the line number.
  [[noreturn]] void fail_here(std::string_view problem) const;

  std::size_t position() const { return position_; }
  void rewind(std::size_t position) { position_ = position; }

  /// The next character after any white space, or 0 at the end.
  char peek();
  /// Skips `token` if it comes next.
  bool accept(std::string_view token);
  void expect(std::string_view token);

  /// Letters, digits and underscores.
  std::string_view word();
  std::string quoted();
  int64_t integer();
  double real();

  /// An expression with no white space inside it.
  Dim size();
  void declare(const std::string& name, SizeRange range);
  void define(const std::string& name, Dim value) { symbols_[name] = value; }

 private:
  bool accept_adjacent(char token);
  Dim product();
  Dim factor();
  template <class T>
  T number();

  std::string_view text_;
  std::size_t position_ = 0;
  int depth_ = 0;
  std::map<std::string, Dim, std::less<>> symbols_;
};

}  // namespace taut::ir
