// The table of interned atoms and polynomials, and what is kept with each. Expressions share their
// parts, so n of them can spell out 2^n atoms: nothing may walk one as a tree.
#pragma once

#include <atomic>
#include <mutex>

#include "shape/dim.h"

namespace taut {

struct Polynomial {
  std::vector<Term> terms;
  std::uint64_t hash = 0;
  int64_t min = 0, max = 0;
  /// From Dims. It is only used through `std::atomic_ref`.
  mutable int64_t references = 0;
};

/// Every atom is one of these.
struct StoredAtom : Atom {
  /// Its symbols and indices, each once. Those in an index's extent do not count.
  std::vector<const Atom*> variables = {};
  /// How many atoms it spells out, without and with those in extents, and how many indices. All
  /// three saturate.
  int complexity = 1, spelled = 1, indices = 0;
  /// Empty unless it is too long to spell out. Then it is a digest of the atom's structure.
  std::string long_name = {};

  // The table's mutex guards these.
  mutable int64_t references = 0;  ///< From polynomials.
  /// For a long atom: recent values of its variables, and its own for each.
  mutable std::vector<std::pair<std::vector<int64_t>, int64_t>> known_values = {};
};

inline const StoredAtom& stored(const Atom* atom) { return *static_cast<const StoredAtom*>(atom); }
inline bool is_long(const Atom* atom) { return !stored(atom).long_name.empty(); }

class InternTable {
 public:
  static Dim intern(int64_t offset, Polynomial polynomial);
  /// The Dim that is this atom alone.
  static Dim intern(Atom atom);
  static Dim with_offset(Dim value, int64_t offset) {
    value.offset_ = offset;
    return value;
  }
  static void release(const Polynomial* polynomial);

  static std::mutex& mutex();
  /// How many atoms and polynomials there are.
  static std::size_t size();
};

template <class Visitor>
void for_each_factor(const Dim& value, const Visitor& visit) {
  for (const Term& term : value.terms()) {
    for (const Atom* factor : term.factors) visit(factor);
  }
}

/// Visits the long atoms of `value` that are pending, operands first, with no recursion. It does
/// not look inside the others. After its visit an atom must not be pending.
void for_each_long_atom(const Dim& value, const std::function<bool(const Atom*)>& is_pending,
                        const std::function<void(const Atom*)>& visit);

/// How many atoms the expression spells out, though one atom counts only up to a limit.
int64_t complexity(const Dim& value);
bool has_index(const Dim& value);

/// For an atom that is being interned.
std::string make_long_name(const Atom& atom);

}  // namespace taut
