// Integer expressions over run-time sizes. One simplifier serves shapes, kernel indices and buffer
// sizes; equal canonical forms are interned, so comparing two Dims compares two words.
// Expressions share their parts, and each part is freed with the last Dim that refers to it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/lists.h"

// A copy of a Dim costs a reference count at most, so loops and functions take it by value.
#pragma GCC diagnostic ignored "-Wrange-loop-construct"

namespace taut {

class Decoder;
class Encoder;
struct Atom;
struct Polynomial;
struct Term;

/// Stands for infinity in bounds, which saturate at it.
constexpr int64_t kUnbounded = int64_t{1} << 62;

struct SizeRange {
  int64_t min = 0, optimum = 1, max = kUnbounded;

  bool operator==(const SizeRange&) const = default;
};

class Dim {
 public:
  Dim(int64_t value = 0) : offset_(value) {}
  Dim(const Dim& other) noexcept : offset_(other.offset_), polynomial_(other.polynomial_) {
    if (polynomial_ != nullptr) retain(polynomial_);
  }
  Dim& operator=(Dim other) noexcept {
    offset_ = other.offset_;
    std::swap(polynomial_, other.polynomial_);
    return *this;
  }
  ~Dim() {
    if (polynomial_ != nullptr) release(polynomial_);
  }

  /// A size chosen at run time. The same name and range give the same symbol.
  static Dim symbol(const std::string& name, SizeRange range = {});
  /// Loop variable `number`, which runs from 0 up to `extent`.
  static Dim index(int number, Dim extent);

  bool is_constant() const { return polynomial_ == nullptr; }
  std::optional<int64_t> constant() const {
    return is_constant() ? std::optional(offset_) : std::nullopt;
  }
  /// Bounds that always hold, though the value may never reach them.
  int64_t min() const;
  int64_t max() const;

  /// The value is `offset()` plus the sum of `terms()`. Those and their atoms last as long as
  /// the Dim does.
  int64_t offset() const { return offset_; }
  const std::vector<Term>& terms() const;
  /// The atom that this is, if it is exactly one.
  const Atom* atom() const;
  std::uint64_t hash() const;

  /// Whether the two are the same expression. Different ones may still be equal at run time.
  bool operator==(const Dim&) const = default;

  /// The sum of `offset` and any terms, in canonical form.
  static Dim sum(int64_t offset, std::vector<Term> terms);

 private:
  friend class InternTable;

  static void retain(const Polynomial* polynomial) noexcept;
  static void release(const Polynomial* polynomial) noexcept;

  int64_t offset_ = 0;
  const Polynomial* polynomial_ = nullptr;
};

using Dims = std::vector<Dim>;

/// What a polynomial multiplies: a variable, or an operation that does not distribute.
struct Atom {
  enum class Kind : std::uint8_t { symbol, index, quotient, remainder, min, max, broadcast, group };

  Kind kind = Kind::symbol;
  /// The operands. For an index: its number and its extent. A group is `a`, in parentheses.
  Dim a = 0, b = 0;
  std::string name = {};
  SizeRange range = {};  ///< Declared for a symbol; for other atoms, min and max are derived.
  std::uint64_t hash = 0;

  bool is_variable() const { return kind == Kind::symbol || kind == Kind::index; }
};

struct Term {
  int64_t coefficient = 1;
  std::vector<const Atom*> factors;

  bool operator==(const Term&) const = default;
};

Dim to_dim(const Atom* atom);
Dim to_dim(const Term& term);

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
/// Division rounds down, and a remainder is never negative. A divisor is taken to be positive;
/// where it turns out to be 0, so is the result.
Dim operator/(Dim a, Dim b);
Dim operator%(Dim a, Dim b);
Dim ceil_div(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
/// `b` if `a` is 1, and otherwise `a`, for sizes that a guard has found equal or 1.
Dim broadcast(Dim a, Dim b);
Dim product(const Dims& factors);
/// The same size, as one atom if it is a polynomial so large that multiplying it out again and
/// again would never end. Less can be proved of the result.
Dim grouped(Dim size);

/// True only if it can be proved for every value of the variables.
bool always_nonnegative(Dim value);
inline bool always_at_most(Dim a, Dim b) { return always_nonnegative(b - a); }
inline bool always_divisible(Dim value, Dim divisor) { return value % divisor == 0; }

/// False only if it can be proved never to be.
inline bool may_be_zero(Dim value) { return value.min() <= 0 && value.max() >= 0; }

/// Undoes splits into quotient and remainder: `x / n * n + x % n` becomes `x`.
Dim recombine(Dim value);

/// The symbols and indices in `value`, each once, appended to `found`.
void collect_variables(Dim value, Dims& found);
bool depends_on(Dim value, Dim variable);

/// Values for variables.
using Bindings = std::vector<std::pair<Dim, Dim>>;

/// Gives a variable a value, in place of any that it had.
void bind_size(Bindings& bindings, Dim variable, int64_t value);
/// Gives each size of `shape` that is a symbol by itself its value in `actual`.
void bind_shape(Bindings& bindings, const Dims& shape, const std::vector<int64_t>& actual);
/// Whether every variable in `value` is one of these.
bool depends_only_on(Dim value, const Dims& variables);

/// Replaces the bound variables, all at once, and simplifies.
Dim substitute(Dim value, const Bindings& bindings);
/// Every variable must be bound to a number.
int64_t evaluate(const Dim& value, const Bindings& bindings);
std::vector<int64_t> evaluate(const Dims& values, const Bindings& bindings);
/// The value when every symbol is at its optimum and every index is 0.
int64_t optimum(Dim value);
/// The `c` for which `value - c * variable` does not depend on `variable`, if there is one.
std::optional<Dim> linear_coefficient(Dim value, Dim variable);

Dims to_dims(const std::vector<int64_t>& values);
std::optional<std::vector<int64_t>> to_constants(const Dims& values);

/// Such as "2*batch+(length+1)/2". The text form reads it back. An atom that is too long to spell
/// out appears by its name: see shape/definitions.h.
std::string to_string(Dim value);
void encode(Encoder& encoder, const Dim& value);
void decode(Decoder& decoder, Dim& value);

}  // namespace taut
