// Expressions as text and as bytes.
#include <cstdlib>
#include <unordered_map>

#include "base/archive.h"
#include "base/hash.h"
#include "shape/definitions.h"
#include "shape/intern.h"
#include "shape/table.h"

namespace taut {

/// The long atoms of an encoding, numbered in the order of their definitions.
struct SharedParts {
  /// A decoder's atoms by their numbers. An encoder's only need to stay alive.
  Dims atoms;
  std::unordered_map<const Atom*, int> numbers;
};

namespace {

using Kind = Atom::Kind;

/// In the place of an atom's kind: it is a long one, and is only referred to.
constexpr auto kReference = static_cast<Kind>(0xff);

bool is_infix(const Atom* atom) {
  return !is_long(atom) && (atom->kind == Kind::quotient || atom->kind == Kind::remainder);
}

std::string operand_text(Dim value) {
  const bool simple = value.is_constant() ? value.offset() >= 0
                                          : value.atom() != nullptr && !is_infix(value.atom());
  return simple ? to_string(value) : format("({})", value);
}

std::string spelled_out(const Atom* atom) {
  // clang-format off
  switch (atom->kind) {
    case Kind::symbol: return atom->name;
    case Kind::index: return format("index({},{})", atom->a, atom->b);
    case Kind::quotient: return operand_text(atom->a) + "/" + operand_text(atom->b);
    case Kind::remainder: return operand_text(atom->a) + "%" + operand_text(atom->b);
    case Kind::min: return format("min({},{})", atom->a, atom->b);
    case Kind::max: return format("max({},{})", atom->a, atom->b);
    case Kind::broadcast: return format("broadcast({},{})", atom->a, atom->b);
    case Kind::group: return format("group({})", atom->a);
  }
  // clang-format on
  return {};
}

std::string atom_text(const Atom* atom) {
  return is_long(atom) ? stored(atom).long_name : spelled_out(atom);
}

template <class Coder>
SharedParts& parts_of(Coder& coder) {
  if (!coder.shared_parts()) coder.shared_parts() = std::make_shared<SharedParts>();
  return *coder.shared_parts();
}

[[noreturn]] void fail_damaged() {
  fail(ErrorCode::invalid_plan, "a size in the plan's code is damaged");
}

void encode_sum(Encoder& encoder, const Dim& value);
Dim decode_sum(Decoder& decoder, int depth);

void encode_atom(Encoder& encoder, const Atom& atom) {
  encoder.write(atom.kind);
  if (atom.kind == Kind::symbol) {
    encoder.write(atom.name);
    for (const int64_t part : {atom.range.min, atom.range.optimum, atom.range.max}) {
      encoder.write(part);
    }
  } else {
    encode_sum(encoder, atom.a);
    encode_sum(encoder, atom.b);
  }
}

void encode_sum(Encoder& encoder, const Dim& value) {
  encoder.write(value.offset());
  encoder.write(length(value.terms()));
  for (const Term& term : value.terms()) {
    encoder.write(term.coefficient);
    encoder.write(length(term.factors));
    for (const Atom* factor : term.factors) {
      if (!is_long(factor)) {
        encode_atom(encoder, *factor);
        continue;
      }
      encoder.write(kReference);
      if (encoder.is_key()) {
        encoder.write(stored(factor).long_name);
      } else {
        encoder.write(parts_of(encoder).numbers.at(factor));
      }
    }
  }
}

Dim decode_atom(Decoder& decoder, int depth) {
  constexpr int kDeepest = 200;  // what is deeper is long, and so defined by itself
  const auto kind = decoder.read<Kind>();
  if (kind == kReference) {
    const auto number = decoder.read<int>();
    const Dims& defined = parts_of(decoder).atoms;
    if (number >= 0 && number < length(defined)) return defined[number];
  }
  if (kind > Kind::group || depth > kDeepest) fail_damaged();
  if (kind == Kind::symbol) {
    const auto name = decoder.read<std::string>();
    return Dim::symbol(name,
                       {decoder.read<int64_t>(), decoder.read<int64_t>(), decoder.read<int64_t>()});
  }
  const Dim a = decode_sum(decoder, depth + 1);
  return make_atom(kind, a, decode_sum(decoder, depth + 1));
}

Dim decode_sum(Decoder& decoder, int depth) {
  const auto offset = decoder.read<int64_t>();
  Dims atoms;  // keeps the terms' factors alive
  std::vector<Term> terms;
  for (int count = decoder.read<int>(); count > 0; --count) {
    terms.push_back({decoder.read<int64_t>(), {}});
    for (int factors = decoder.read<int>(); factors > 0; --factors) {
      const Atom* atom = atoms.emplace_back(decode_atom(decoder, depth)).atom();
      if (atom == nullptr) fail_damaged();
      terms.back().factors.push_back(atom);
    }
  }
  return terms.empty() ? Dim(offset) : Dim::sum(offset, std::move(terms));
}

}  // namespace

std::string make_long_name(const Atom& atom) {
  Encoder key(true);
  encode_atom(key, atom);
  return "size_" + digest(key.take());
}

void Definitions::add(const Dim& value) {
  for_each_long_atom(
      value, [this](const Atom* atom) { return !defined_.contains(atom); },
      [this](const Atom* atom) {
        defined_.insert(atom);
        entries_.push_back({to_dim(atom), stored(atom).long_name, spelled_out(atom)});
      });
}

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

/// First come the long atoms that the encoding has not defined yet, each after a true flag.
void encode(Encoder& encoder, const Dim& value) {
  if (!encoder.is_key() && !value.is_constant()) {
    bool defines = false;
    for_each_long_atom(
        value, [&](const Atom* atom) { return !parts_of(encoder).numbers.contains(atom); },
        [&](const Atom* atom) {
          encoder.write(true);
          encode_atom(encoder, *atom);
          auto& numbers = parts_of(encoder).numbers;
          numbers.emplace(atom, length(numbers));
          defines = true;
        });
    if (defines) parts_of(encoder).atoms.push_back(value);
  }
  encoder.write(false);
  encode_sum(encoder, value);
}

void decode(Decoder& decoder, Dim& value) {
  while (decoder.read<bool>()) {
    const Dim atom = decode_atom(decoder, 0);
    parts_of(decoder).atoms.push_back(atom);
  }
  value = decode_sum(decoder, 0);
}

}  // namespace taut
