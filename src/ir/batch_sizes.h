#pragma once

#include "ir/graph.h"

namespace taut::ir {

/// A graph's sizes in a run of several rows. Every input that starts with a dynamic size has that
/// many, and no input is empty.
class BatchSizes {
 public:
  BatchSizes(const Graph& graph, int64_t max_rows);

  Dim rows() const { return rows_; }
  Dim resolve(Dim size) const { return substitute(size, bindings_); }
  /// The size in a run of one row.
  Dim for_one_row(Dim size) const { return substitute(resolve(size), {{rows_, 1}}); }
  /// Whether it depends on the number of rows.
  bool varies(Dim size) const { return depends_on(resolve(size), rows_); }
  /// The first axis whose size does, or -1.
  int varying_axis(const Dims& shape) const;
  /// For a symbol that takes its value from the tensor that arrives.
  void bind(Dim symbol, Dim size) { bindings_.emplace_back(symbol, resolve(size)); }

 private:
  Dim rows_;
  Bindings bindings_;
};

}  // namespace taut::ir
