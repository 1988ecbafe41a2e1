// Expressions as text and as bytes.
#include <cstdlib>

#include "base/archive.h"
#include "shape/dim.h"
#include "shape/intern.h"

namespace taut {
namespace {

using Kind = Atom::Kind;

bool is_infix(const Atom* atom) {
  return atom->kind == Kind::quotient || atom->kind == Kind::remainder;
}

std::string operand_text(Dim value) {
  const bool simple = value.is_constant() ? value.offset() >= 0
                                          : value.atom() != nullptr && !is_infix(value.atom());
  return simple ? to_string(value) : format("({})", value);
}

std::string atom_text(const Atom* atom) {
  // clang-format off
  switch (atom->kind) {
    case Kind::symbol: return atom->name;
    case Kind::index: return format("index({},{})", atom->a, atom->b);
    case Kind::quotient: return operand_text(atom->a) + "/" + operand_text(atom->b);
    case Kind::remainder: return operand_text(atom->a) + "%" + operand_text(atom->b);
    case Kind::min: return format("min({},{})", atom->a, atom->b);
    case Kind::max: return format("max({},{})", atom->a, atom->b);
    case Kind::broadcast: return format("broadcast({},{})", atom->a, atom->b);
  }
  // clang-format on
  return {};
}

void encode_atom(Encoder& encoder, const Atom* atom) {
  encoder.write(atom->kind);
  if (atom->kind == Kind::symbol) {
    encoder.write(atom->name);
    for (const int64_t part : {atom->range.min, atom->range.optimum, atom->range.max}) {
      encoder.write(part);
    }
  } else {
    encoder.write(atom->a);
    encoder.write(atom->b);
  }
}

Dim decode_atom(Decoder& decoder) {
  const auto kind = decoder.read<Kind>();
  if (kind == Kind::symbol) {
    const auto name = decoder.read<std::string>();
    return Dim::symbol(name,
                       {decoder.read<int64_t>(), decoder.read<int64_t>(), decoder.read<int64_t>()});
  }
  const auto a = decoder.read<Dim>();
  return make_atom(kind, a, decoder.read<Dim>());
}

}  // namespace

std::string to_string(Dim value) {
  std::string text;
  for (const Term& term : value.terms()) {
    const bool alone = term.coefficient == 1 && term.factors.size() == 1;
    std::vector<std::string> parts;
    if (std::abs(term.coefficient) != 1)
      parts.push_back(std::to_string(std::abs(term.coefficient)));
    for (const Atom* factor : term.factors) {
      parts.push_back(is_infix(factor) && !alone ? "(" + atom_text(factor) + ")"
                                                 : atom_text(factor));
    }
    text += (term.coefficient < 0 ? "-" : text.empty() ? "" : "+") + join(parts, "*");
  }
  if (text.empty()) return std::to_string(value.offset());
  return value.offset() == 0 ? text : format("{}{:+}", text, value.offset());
}

void encode(Encoder& encoder, const Dim& value) {
  encoder.write(value.offset());
  encoder.write(length(value.terms()));
  for (const Term& term : value.terms()) {
    encoder.write(term.coefficient);
    encoder.write(length(term.factors));
    for (const Atom* factor : term.factors) encode_atom(encoder, factor);
  }
}

void decode(Decoder& decoder, Dim& value) {
  value = decoder.read<int64_t>();
  for (int terms = decoder.read<int>(); terms > 0; --terms) {
    Dim term = decoder.read<int64_t>();
    for (int factors = decoder.read<int>(); factors > 0; --factors) {
      term = term * decode_atom(decoder);
    }
    value = value + term;
  }
}

}  // namespace taut
