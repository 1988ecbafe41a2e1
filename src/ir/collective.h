// A collective as graphs, plans and back ends see it. Its operand and its result are matrices, with
// a row for each rank or just one.
#pragma once

#include <taut/collective.h>

#include "base/archive.h"
#include "ir/function.h"

namespace taut::ir {

struct Exchange {
  Collective kind = Collective::all_reduce;
  Reduction reduction = Reduction::sum;  ///< Never the mean.
  int root = 0;
  int ranks = 1;

  bool reduces() const;
  bool has_root() const;
  /// Whether the operand has a row for each rank, and whether the result has.
  bool splits() const;
  bool joins() const;
  /// Whether that rank's result is zeros.
  bool leaves_out(int rank) const;
  int rows_in() const { return splits() ? ranks : 1; }
  int rows_out() const { return joins() ? ranks : 1; }

  TAUT_FIELDS(kind, reduction, root, ranks)
};

std::optional<Collective> parse_collective(std::string_view name);

}  // namespace taut::ir
