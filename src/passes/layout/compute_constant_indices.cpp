// Exporters, and constant folding, leave tables of indices where a kernel could compute each from
// its position. A table costs a load and a range check, and hides which accesses are contiguous.
#include <unordered_map>

#include "base/tensor.h"
#include "ir/algorithms.h"
#include "passes/index_table.h"
#include "passes/passes.h"

namespace taut::passes {
namespace {

/// Entry i is `start + step * ((i + shift) / run)`, clamped to the range from `low` to `high`.
/// Resizes by whole factors, edge pads and clipped distances have such indices.
struct Staircase {
  int64_t start, step, shift, run, low, high;
  bool is_clamped;  ///< Whether the clamp changes any entry.
};

std::optional<Staircase> fit_staircase(const std::vector<int64_t>& entries) {
  const auto next_change = [&](int64_t from) {
    return std::find_if(entries.begin() + from, entries.end(),
                        [&](int64_t entry) { return entry != entries[from]; }) -
           entries.begin();
  };
  const int64_t first = next_change(0);
  if (first == std::ssize(entries)) return std::nullopt;
  const int64_t run = next_change(first) - first;
  const int64_t step = entries[first] - entries[0];
  const int64_t shift = round_up(first, run) - first;
  const int64_t start = entries[first] - step * ((first + shift) / run);
  const auto [low, high] = std::ranges::minmax(entries);
  bool is_clamped = false;
  for (int64_t i = 0; i < std::ssize(entries); ++i) {
    const int64_t unclamped = start + step * ((i + shift) / run);
    if (entries[i] != std::clamp(unclamped, low, high)) return std::nullopt;
    is_clamped = is_clamped || entries[i] != unclamped;
  }
  return Staircase{start, step, shift, run, low, high, is_clamped};
}

Value climb(const Staircase& stairs, Value position) {
  Value x = position;
  const auto apply = [&](Function function, int64_t operand, bool is_needed) {
    if (is_needed) x = map(function, {x, number(x.graph(), operand)});
  };
  apply(Function::add, stairs.shift, stairs.shift != 0);
  apply(Function::divide, stairs.run, stairs.run != 1);
  apply(Function::multiply, stairs.step, stairs.step != 1);
  apply(Function::add, stairs.start, stairs.start != 0);
  apply(Function::max, stairs.low, stairs.is_clamped);
  apply(Function::min, stairs.high, stairs.is_clamped);
  return x;
}

/// If entry [i, j] of a matrix depends only on j - i: the entries from the bottom left corner to
/// the top right one.
std::optional<std::vector<int64_t>> find_diagonals(const IndexTable& table, int64_t rows,
                                                   int64_t columns) {
  std::vector<int64_t> diagonals(rows + columns - 1);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      const int64_t entry = table.entries[i * columns + j];
      int64_t& diagonal = diagonals[j - i + rows - 1];
      if (i > 0 && j > 0 && diagonal != entry) return std::nullopt;
      diagonal = entry;
    }
  }
  return diagonals;
}

/// Makes the nodes that stand for a table. Each use gets its own, so that they fuse with it.
class IndexFormula {
 public:
  IndexFormula(Graph& graph, IndexTable table) : graph_(graph), table_(std::move(table)) {
    const Axes axes = table_.long_axes();
    slopes_ = transformed(axes, [&](int axis) { return table_.slope(axis); });
    if (!contains(slopes_, std::nullopt)) return;
    const auto diagonals =
        length(axes) == 2 ? find_diagonals(table_, table_.shape[axes[0]], table_.shape[axes[1]])
                          : std::nullopt;
    is_by_diagonal_ = diagonals.has_value();
    const std::vector<int64_t>& entries = diagonals ? *diagonals : table_.entries;
    if (diagonals || length(axes) == 1) stairs_ = fit_staircase(entries);
    if (stairs_) return;
    const Shape shape = diagonals ? Shape{std::ssize(entries)} : table_.shape;
    stored_ = constant(graph, Tensor(shape, entries).cast(DataType::int32));
  }

  Value make() const {
    const Axes axes = table_.long_axes();
    if (is_by_diagonal_) {
      const Value diagonal = positions(axes[1]) + flip(positions(axes[0]), axes[0]);
      return stairs_ ? climb(*stairs_, diagonal) : gather(stored_, 0, {diagonal});
    }
    if (stairs_) return climb(*stairs_, positions(axes[0]));
    if (stored_) return stored_;
    Value total =
        table_.entries[0] != 0 || axes.empty() ? number(graph_, table_.entries[0]) : Value();
    for (int i = 0; i < length(axes); ++i) {
      Value term = positions(axes[i]);
      if (slopes_[i] != 1) term = term * number(graph_, *slopes_[i]);
      total = total ? total + term : term;
    }
    return total;
  }

 private:
  Value positions(int axis) const {
    return iota(graph_, table_.shape[axis], axis, length(table_.shape));
  }

  Graph& graph_;
  IndexTable table_;
  std::vector<std::optional<int64_t>> slopes_;  ///< Of the long axes.
  bool is_by_diagonal_ = false;
  std::optional<Staircase> stairs_;
  Value stored_;  ///< What is left to load.
};

}  // namespace

void compute_constant_indices(Graph& graph) {
  std::unordered_map<Value, IndexFormula> formulas;
  const auto replaced = [&](Value index) {
    const Value base = view_base(index);
    const Tensor* tensor = constant_of(base);
    if (tensor == nullptr || tensor->count() < 2) return index;
    if (!formulas.contains(base)) {
      auto table = read_index_table(*tensor);
      if (!table) return index;
      formulas.try_emplace(base, graph, std::move(*table));
    }
    return rebuild_views(index, base, broadcast_to(formulas.at(base).make(), base.shape()));
  };
  graph.rewrite([&](Value value) {
    if (!ir::is_any<op::Gather>(value)) return Value();
    Values operands = value.node().operands;
    for (int i = 1; i < length(operands); ++i) operands[i] = replaced(operands[i]);
    return operands == value.node().operands ? Value() : rebuild(value, operands);
  });
}

}  // namespace taut::passes
