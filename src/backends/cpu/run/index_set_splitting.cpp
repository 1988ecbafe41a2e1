#include "backends/cpu/run/index_set_splitting.h"

#include <set>

#include "base/lists.h"
#include "shape/intern.h"

namespace taut::cpu {
namespace {

constexpr int64_t kFewestPoints = 2048;  // of an average piece, to repay its setup
constexpr int64_t kMostPieces = 128;

/// Where a test changes along the axis, and the axis's ends.
std::set<int64_t> find_borders(const loop::Nest& nest, int axis) {
  const Dim variable = nest.variable(axis);
  const int64_t extent = nest.axes[axis].extent.offset();
  std::set<int64_t> borders{0, extent};
  if (nest.axes[axis].reduced || extent == 1) return borders;
  for (const loop::Instruction& code : nest.code) {
    if (code.kind != loop::Kind::test) continue;
    for (const Dim condition : code.conditions) {
      const int64_t step =
          linear_coefficient(condition, variable).value_or(0).constant().value_or(0);
      const auto margin = (condition - variable * step).constant();
      if (step == 0 || !margin) continue;
      const int64_t border =
          step > 0 ? -floor_quotient(*margin, step) : floor_quotient(*margin, -step) + 1;
      borders.insert(std::clamp<int64_t>(border, 0, extent));
    }
  }
  return borders;
}

/// Drops the conditions that always hold, and the selects whose test is known.
void resolve_tests(loop::Nest& nest) {
  std::vector<int> replacements;
  for (loop::Instruction& code : nest.code) {
    replacements.push_back(length(replacements));
    code.operands = permuted(replacements, code.operands);
    std::erase_if(code.conditions, [](Dim condition) { return condition.min() >= 0; });
    if (code.kind != loop::Kind::map || code.function != ir::Function::select) continue;
    const loop::Instruction& test = nest.code[code.operands[0]];
    if (test.kind != loop::Kind::test) continue;
    if (test.conditions.empty()) replacements.back() = code.operands[1];
    if (std::ranges::any_of(test.conditions, [](Dim condition) { return condition.max() < 0; }))
      replacements.back() = code.operands[2];
  }
  remove_dead_code(nest);
}

/// Into at most `most` pieces, along the axes from `axis` on.
void split_from(loop::Nest nest, int axis, int64_t most, std::vector<loop::Nest>& pieces) {
  if (axis == length(nest.axes)) return pieces.push_back(std::move(nest));
  const std::set<int64_t> borders = find_borders(nest, axis);
  const int64_t count = length(borders) - 1;
  if (count == 1 || count > most) return split_from(std::move(nest), axis + 1, most, pieces);
  for (auto end = std::next(borders.begin()); end != borders.end(); ++end) {
    const int64_t begin = *std::prev(end);
    loop::Nest piece = nest;
    piece.axes[axis].extent = *end - begin;
    substitute(piece, {{nest.variable(axis), piece.variable(axis) + begin}});
    resolve_tests(piece);
    split_from(std::move(piece), axis + 1, most / count, pieces);
  }
}

}  // namespace

std::vector<loop::Nest> split_index_set(const loop::Nest& nest, const Bindings& sizes) {
  const int64_t most =
      std::min(evaluate(product(nest.extents()), sizes) / kFewestPoints, kMostPieces);
  if (most < 2 || !nest.has(loop::Kind::test)) return {nest};
  loop::Nest bound = nest;
  substitute(bound, sizes);
  for (loop::Axis& axis : bound.axes) axis.extent = evaluate(axis.extent, sizes);
  std::vector<loop::Nest> pieces;
  split_from(std::move(bound), 0, most, pieces);
  return pieces;
}

}  // namespace taut::cpu
