// A row's norm only scales the row, if the matmul that reads it has weights whose columns sum to
// zero. So the matmul can read the row as it was, and scale its own result instead. What is left of
// the norm is one or two numbers for each row, which a chain can fold into the matmul before it
// (Guo et al., "CODA", 2026).
#include <cmath>

#include "base/tensor.h"
#include "ir/views.h"
#include "passes/fusion/fusion.h"
#include "passes/simplify/norm_readers.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

/// Whether what is left of each column's sum could be the rounding of its elements. A row's mean
/// then adds no more error than the rounding of the row has.
bool has_centered_columns(const Tensor& weights) {
  const double rounding = weights.type() == DataType::float16 ? 0x1p-11 : 0x1p-8;
  constexpr double kSubnormalRounding = 0x1p-25;
  const int64_t rows = weights.shape()[0], width = weights.shape()[1];
  std::vector<double> sums(width), squares(width);
  for_each_row(weights, [&](int64_t /*row*/, int64_t first, std::span<float> part) {
    for (int64_t i = 0; i < std::ssize(part); ++i)
      sums[first + i] += part[i], squares[first + i] += part[i] * part[i];
  });
  return std::ranges::all_of(axis_range(0, length(sums)), [&](int i) {
    return std::abs(sums[i]) <=
           4 * (rounding * std::sqrt(squares[i]) + kSubnormalRounding * std::sqrt(rows));
  });
}

Values matmuls_of(const NormReaders& readers) {
  return readers.scaled || readers.shifted ? readers.plain_matmuls : readers.affine_matmuls;
}

/// Fewer rows go to kernels that stream their weights, and compute the norm as a prologue.
std::optional<NormReaders> as_deferrable(Value norm, const ir::Readers& users) {
  constexpr int64_t kFewestRows = 17;
  auto readers = find_norm_readers(norm, users);
  if (!readers) return std::nullopt;
  const Values matmuls = matmuls_of(*readers);
  const auto can_defer = [&](Value dot) {
    return is_half(dot.operand().element()) && optimum(dot_sizes(dot).m) >= kFewestRows &&
           always_divisible(dot.size(-1), 8);
  };
  const bool are_all_plain =
      matmuls.size() == readers->plain_matmuls.size() + readers->affine_matmuls.size();
  return are_all_plain && std::ranges::all_of(matmuls, can_defer) ? readers : std::nullopt;
}

/// The type of the norm's operand in memory, if it lies there as dense rows.
std::optional<DataType> stored_rows_type(Value norm, const StorageTypes& storage) {
  Value x = norm.operand();
  Dims index = index_variables(x.shape());
  const Dim dense = flatten(index, x.shape());
  for (; !storage.types.contains(x) && (is_view(x) || keeps_rows(x)); x = x.operand()) {
    if (is_view(x)) index = ir::operand_index(x, index);
  }
  if (!storage.types.contains(x) || x.type().offset(index) != dense) return std::nullopt;
  return storage.types.at(x);
}

}  // namespace

std::unordered_set<Value> find_residual_affines(const Graph& graph) {
  const ir::Readers users(graph);
  std::unordered_set<Value> found;
  for (const auto& node : graph.nodes()) {
    const auto readers = as_deferrable(node->result(), users);
    for (const Value step : readers ? readers->affine_steps : Values()) {
      if (!is_view(step)) found.insert(step);
    }
  }
  return found;
}

void defer_norms(const Graph& graph, const FusionGroups& partition, StorageTypes& storage) {
  const ir::Readers users(graph);
  for (const FusionGroup& group : partition.groups) {
    const auto readers =
        group.members.empty() ? std::nullopt : as_deferrable(group.members[0], users);
    if (!readers || !group.parts.empty()) continue;
    const Value norm = readers->norm;
    const auto type = stored_rows_type(norm, storage);
    const auto takes_rows_as_they_are = [&](Value dot) {
      return dot.operand().element() == type &&
             (!norm.as<op::Normalize>()->centered ||
              has_centered_columns(*constant_of(dot.operand(1))));
    };
    const Values matmuls = matmuls_of(*readers);
    if (!std::ranges::all_of(group.members, [&](Value x) { return skip_float_casts(x) == norm; }) ||
        !std::ranges::all_of(matmuls, takes_rows_as_they_are))
      continue;
    for (const Value member : group.members) storage.types.erase(member);
    storage.deferred_norms[norm] = static_cast<bool>(readers->residual_matmul);
    for (const Value dot : matmuls) storage.scaled_matmuls[dot] = norm;
  }
}

}  // namespace taut::passes
