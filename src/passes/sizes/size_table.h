#pragma once

#include <unordered_map>

#include "passes/passes.h"

namespace taut::passes {

/// What is known of the sizes that a run finds. Methods throw `unsupported` where it is not enough.
class SizeTable {
 public:
  /// The symbol always equals that size, which must be resolved.
  void add_alias(Dim symbol, Dim size) { aliases_.emplace_back(symbol, size); }
  /// The symbol is a device size, and at most `bound`, which has none.
  void add_device_size(Dim symbol, Dim bound) { bounds_.emplace_back(symbol, bound); }

  /// Without aliases. The other methods take sizes that are resolved.
  Dim resolve(Dim size) const { return substitute(size, aliases_); }
  Dims resolve(const Dims& sizes) const;

  /// The device sizes in them.
  Dims device_symbols(const Dims& sizes) const;
  bool is_on_device(Dim size) const { return are_on_device({size}); }
  /// Whether any is.
  bool are_on_device(const Dims& sizes) const { return !device_symbols(sizes).empty(); }

  /// What an axis of that size is padded to. That is the size itself if the host knows it.
  Dim bound(Dim size) const;
  Dims bounds(const Dims& sizes) const;

 private:
  struct Interval {
    Dim low, high;
  };

  Interval interval(Dim size) const;
  Interval interval(const Atom& atom) const;

  Bindings aliases_, bounds_;
};

/// The values of sizes, as int64 scalars of one graph.
class SizeValues {
 public:
  SizeValues(Graph& graph, const SizeTable& table) : graph_(graph), table_(table) {}

  Graph& graph() const { return graph_; }
  const SizeTable& table() const { return table_; }

  void set(Dim symbol, Value value) { values_.emplace_back(symbol, value); }
  bool has(Dim symbol) const { return static_cast<bool>(find(symbol)); }
  Value of(Dim size);

 private:
  Value find(Dim size) const;
  Value of(const Atom& atom);

  Graph& graph_;
  const SizeTable& table_;
  std::vector<std::pair<Dim, Value>> values_;
};

}  // namespace taut::passes
