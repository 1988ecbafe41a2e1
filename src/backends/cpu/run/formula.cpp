#include "backends/cpu/run/formula.h"

#include "shape/intern.h"

namespace taut::cpu {
namespace {

int64_t operate(Atom::Kind kind, int64_t a, int64_t b) {
  // clang-format off
  switch (kind) {
    case Atom::Kind::quotient: return floor_quotient(a, b);
    case Atom::Kind::remainder: return floor_remainder(a, b);
    case Atom::Kind::min: return std::min(a, b);
    case Atom::Kind::max: return std::max(a, b);
    default: return a == 1 ? b : a;
  }
  // clang-format on
}

}  // namespace

Formula::Formula(Dim value, const std::function<int(int64_t)>& slot_of) : offset_(value.offset()) {
  for (const Term& term : value.terms()) {
    auto factors = transformed(term.factors, [&](const Atom* atom) {
      return atom->is_variable() ? Factor{atom->kind, slot_of(atom->a.offset()), {}}
                                 : Factor{atom->kind, 0, {{atom->a, slot_of}, {atom->b, slot_of}}};
    });
    if (factors.size() == 1 && factors[0].operands.empty()) {
      linear_.emplace_back(factors[0].slot, term.coefficient);
    } else {
      others_.emplace_back(term.coefficient, std::move(factors));
    }
  }
}

int64_t Formula::other_terms(const int64_t* variables) const {
  int64_t total = 0;
  for (const auto& [coefficient, factors] : others_) {
    int64_t term = coefficient;
    for (const Factor& factor : factors) {
      term *= factor.operands.empty() ? variables[factor.slot]
                                      : operate(factor.kind, factor.operands[0](variables),
                                                factor.operands[1](variables));
    }
    total += term;
  }
  return total;
}

}  // namespace taut::cpu
