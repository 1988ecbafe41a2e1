#include "shape/table.h"

#include <pthread.h>

#include <tuple>
#include <unordered_set>

#include "base/hash.h"

namespace taut {
namespace {

constexpr int kLongestSpelled = 64;
constexpr int64_t kMostCounted = 1 << 16;

struct Hash {
  template <class T>
  std::size_t operator()(const T& item) const noexcept {
    return item.hash;
  }
};

struct Equal {
  bool operator()(const Atom& x, const Atom& y) const {
    return std::tie(x.kind, x.a, x.b, x.name, x.range) ==
           std::tie(y.kind, y.a, y.b, y.name, y.range);
  }
  bool operator()(const Polynomial& x, const Polynomial& y) const { return x.terms == y.terms; }
};

struct Tables {
  std::mutex mutex;
  std::unordered_set<StoredAtom, Hash, Equal> atoms;
  std::unordered_set<Polynomial, Hash, Equal> polynomials;
};

/// Never destroyed, since static Dims may outlive any other object.
Tables& tables() {
  static Tables& all = []() -> Tables& {
    // A forked child must not inherit the mutex from a thread that it does not have.
    const auto unlock = [] { tables().mutex.unlock(); };
    pthread_atfork([] { tables().mutex.lock(); }, unlock, unlock);
    return *new Tables;
  }();
  return all;
}

std::atomic_ref<int64_t> references(const Polynomial* polynomial) {
  return std::atomic_ref(polynomial->references);
}

/// With the mutex held. The caller gets a reference.
const Polynomial* insert(Polynomial polynomial) {
  const auto [entry, is_new] = tables().polynomials.insert(std::move(polynomial));
  for (std::size_t i = 0; is_new && i < entry->terms.size(); ++i) {
    for (const Atom* factor : entry->terms[i].factors) ++stored(factor).references;
  }
  ++references(&*entry);
  return &*entry;
}

void summarize(StoredAtom& atom) {
  int64_t spelled = 1;
  int64_t indices = atom.kind == Atom::Kind::index ? 1 : 0;
  for (const Dim* operand : {&atom.a, &atom.b}) {
    for_each_factor(*operand, [&](const Atom* factor) {
      spelled += stored(factor).spelled;
      indices += stored(factor).indices;
      if (atom.is_variable()) return;
      for (const Atom* variable : stored(factor).variables) find_or_add(atom.variables, variable);
    });
  }
  atom.spelled = static_cast<int>(std::min(spelled, kMostCounted));
  atom.indices = static_cast<int>(std::min(indices, kMostCounted));
  if (spelled > kLongestSpelled) atom.long_name = make_long_name(atom);
  if (atom.is_variable()) return;
  atom.complexity =
      static_cast<int>(std::min(2 + complexity(atom.a) + complexity(atom.b), kMostCounted));
}

}  // namespace

void Dim::retain(const Polynomial* polynomial) noexcept {
  references(polynomial).fetch_add(1, std::memory_order_relaxed);
}

void Dim::release(const Polynomial* polynomial) noexcept {
  // The last reference is only given up under the mutex, where nobody can be finding it anew.
  for (int64_t count = references(polynomial).load(std::memory_order_relaxed); count > 1;) {
    if (references(polynomial).compare_exchange_weak(count, count - 1)) return;
  }
  InternTable::release(polynomial);
}

Dim InternTable::intern(int64_t offset, Polynomial polynomial) {
  Dim result(offset);
  const std::lock_guard lock(mutex());
  result.polynomial_ = insert(std::move(polynomial));
  return result;
}

Dim InternTable::intern(Atom atom) {
  StoredAtom made{std::move(atom)};
  summarize(made);
  Dim result;
  // What is left of `made` goes after the lock does.
  const std::lock_guard lock(mutex());
  auto entry = tables().atoms.find(made);
  if (entry == tables().atoms.end()) {
    entry = tables().atoms.insert(std::move(made)).first;
    if (entry->is_variable()) const_cast<StoredAtom&>(*entry).variables = {&*entry};
  }
  result.polynomial_ = insert({{{1, {&*entry}}},
                               hash_combine(hash_combine(0, 1), entry->hash),
                               std::clamp(entry->range.min, -kUnbounded, kUnbounded),
                               std::clamp(entry->range.max, -kUnbounded, kUnbounded)});
  return result;
}

void InternTable::release(const Polynomial* polynomial) {
  Tables& all = tables();
  const std::lock_guard lock(all.mutex);
  std::vector<const Polynomial*> pending;  // an expression may be too deep for recursion
  while (true) {
    if (--references(polynomial) == 0) {
      const auto entry = all.polynomials.extract(*polynomial);
      for (const Term& term : entry.value().terms) {
        for (const Atom* factor : term.factors) {
          if (--stored(factor).references > 0) continue;
          auto atom = all.atoms.extract(stored(factor));
          for (Dim* operand : {&atom.value().a, &atom.value().b}) {
            if (!operand->is_constant())
              pending.push_back(std::exchange(operand->polynomial_, nullptr));
          }
        }
      }
    }
    if (pending.empty()) return;
    polynomial = pending.back();
    pending.pop_back();
  }
}

std::mutex& InternTable::mutex() { return tables().mutex; }

std::size_t InternTable::size() {
  const std::lock_guard lock(mutex());
  return tables().atoms.size() + tables().polynomials.size();
}

void for_each_long_atom(const Dim& value, const std::function<bool(const Atom*)>& is_pending,
                        const std::function<void(const Atom*)>& visit) {
  std::vector<std::pair<const Atom*, bool>> stack;  // and whether its operands have been entered
  const auto enter = [&](const Atom* atom) {
    if (is_long(atom)) stack.emplace_back(atom, false);
  };
  for_each_factor(value, enter);
  while (!stack.empty()) {
    const auto [atom, is_entered] = stack.back();
    stack.pop_back();
    if (is_entered) {
      visit(atom);
    } else if (is_pending(atom)) {
      stack.emplace_back(atom, true);
      for_each_factor(atom->a, enter);
      for_each_factor(atom->b, enter);
    }
  }
}

int64_t complexity(const Dim& value) {
  int64_t count = 0;
  for_each_factor(value, [&](const Atom* factor) { count += stored(factor).complexity; });
  return count;
}

bool has_index(const Dim& value) {
  bool found = false;
  for_each_factor(value, [&](const Atom* factor) { found = found || stored(factor).indices > 0; });
  return found;
}

}  // namespace taut
