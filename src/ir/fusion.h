// Questions about the nodes of a fused graph.
#pragma once

#include "ir/graph.h"

namespace taut::ir {

/// The operands of a fusion node that its kernel reads. The rest are destinations.
Values inputs_of(const Node& fusion);

/// The value that first has the buffer which `value` lies in. Unless `value` is the result of an
/// update in place, that is `value` itself.
Value buffer_owner(Value value);

/// The name of the region's input that `skipped_rows_of` finds.
constexpr std::string_view kSkippedRows = "skipped_rows";

/// If the fusion works on packed tokens: an int32 vector whose last element says how many of them,
/// at the end, are padding. Its operands hold anything there, and its results need not be stored
/// there. The tokens are the outermost axis of each. Otherwise null.
Value skipped_rows_of(const op::Fusion& fusion);
/// The number of those tokens, with the padding.
Dim packed_tokens_of(const op::Fusion& fusion);
/// The size of the outermost axis in memory that is not 1.
Dim outermost_size(const Type& type);

/// The name of the region's input that `deferred_rows_of` finds.
constexpr std::string_view kDeferredRows = "deferred_rows";

/// If the fusion gives the statistics of a deferred norm: its input, which is the dense rows of the
/// fusion's domain. Its reductions are then the mean of their squares, or their mean and their
/// variance, and each result has one element for each row. Otherwise null.
Value deferred_rows_of(const op::Fusion& fusion);

/// The symbols that the kernel depends on.
Dims symbols_of(const op::Fusion& fusion);

/// The types of all the tensors that the kernel computes with or stores into.
std::vector<Type> types_in(const op::Fusion& fusion);

}  // namespace taut::ir
