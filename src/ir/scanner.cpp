#include "ir/scanner.h"

#include <cctype>
#include <charconv>

#include "base/error.h"

namespace taut::ir {
namespace {

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

}  // namespace

void Scanner::fail_here(std::string_view problem) const {
  const auto line = std::ranges::count(text_.substr(0, position_), '\n') + 1;
  fail(ErrorCode::invalid_model, "line {} of the graph: {}, at {}", line, problem,
       quote(text_.substr(position_, 24)));
}

char Scanner::peek() {
  position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
  return position_ < text_.size() ? text_[position_] : '\0';
}

bool Scanner::accept(std::string_view token) {
  peek();
  const std::size_t end = position_ + token.size();
  const bool runs_on =
      end < text_.size() && is_word_character(token.back()) && is_word_character(text_[end]);
  if (runs_on || !text_.substr(position_).starts_with(token)) return false;
  position_ = end;
  return true;
}

bool Scanner::accept_adjacent(char token) {
  if (position_ >= text_.size() || text_[position_] != token) return false;
  ++position_;
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) fail_here(format("expected {}", quote(token)));
}

std::string_view Scanner::word() {
  if (!is_word_character(peek())) fail_here("expected a name");
  const std::size_t begin = position_;
  while (position_ < text_.size() && is_word_character(text_[position_])) ++position_;
  return text_.substr(begin, position_ - begin);
}

std::string Scanner::quoted() {
  expect("\"");
  std::string result;
  while (!accept_adjacent('"')) {
    const bool is_code = accept_adjacent('\\') && accept_adjacent('x');
    const std::string_view next = text_.substr(position_, is_code ? 2 : 1);
    if (next.empty()) fail_here("a string is not closed");
    auto code = static_cast<unsigned char>(next[0]);
    if (is_code) std::from_chars(next.data(), next.data() + next.size(), code, 16);
    result += static_cast<char>(code);
    position_ += next.size();
  }
  return result;
}

template <class T>
T Scanner::number() {
  peek();
  T value{};
  const auto result = std::from_chars(text_.data() + position_, text_.data() + text_.size(), value);
  if (result.ec != std::errc()) fail_here("expected a number");
  position_ = result.ptr - text_.data();
  return value;
}

int64_t Scanner::integer() { return number<int64_t>(); }
double Scanner::real() { return number<double>(); }

void Scanner::declare(const std::string& name, SizeRange range) {
  if (range.optimum < range.min || range.max < range.optimum) {
    fail_here("a size's minimum, optimum and maximum must ascend");
  }
  symbols_[name] = Dim::symbol(name, range);
}

Dim Scanner::size() {
  constexpr int kDeepest = 500;
  if (++depth_ > kDeepest) fail_here("a size is nested too deeply");
  Dim total = accept("-") ? -product() : product();
  while (true) {
    if (accept_adjacent('+')) {
      total = total + product();
    } else if (accept_adjacent('-')) {
      total = total - product();
    } else {
      --depth_;
      return total;
    }
  }
}

Dim Scanner::product() {
  Dim value = factor();
  while (true) {
    if (accept_adjacent('*')) {
      value = value * factor();
    } else if (accept_adjacent('/')) {
      value = value / factor();
    } else if (accept_adjacent('%')) {
      value = value % factor();
    } else {
      return value;
    }
  }
}

Dim Scanner::factor() {
  if (accept("(")) {
    const Dim inner = size();
    expect(")");
    return inner;
  }
  if (std::isdigit(static_cast<unsigned char>(peek())) != 0) return integer();
  const std::string_view name = word();
  if (!accept_adjacent('(')) {
    const auto found = symbols_.find(name);
    if (found == symbols_.end()) fail_here(format("size {} is not declared", name));
    return found->second;
  }
  const Dim a = size();
  if (name == "group" && accept(")")) return grouped(a);
  expect(",");
  const Dim b = size();
  expect(")");
  if (name == "min") return min(a, b);
  if (name == "max") return max(a, b);
  if (name == "broadcast") return broadcast(a, b);
  if (name != "index") fail_here(format("{} is not a function of sizes", name));
  return Dim::index(static_cast<int>(a.offset()), b);
}

}  // namespace taut::ir
