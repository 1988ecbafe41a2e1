#include "codegen/split_reduction.h"

#include "base/tensor.h"
#include "shape/indexing.h"

namespace taut::codegen {
namespace {

using ir::Function;
using loop::Instruction;
using loop::Kind;
using loop::Nest;

/// Computes `root` again, with other values for some variables.
int append_copy(Nest& nest, int root, const Bindings& bindings) {
  Nest copy{nest.axes, sublist(nest.code, 0, root + 1)};
  substitute(copy, bindings);
  const int offset = length(nest.code);
  for (Instruction& instruction : copy.code) {
    for (int& operand : instruction.operands) operand += offset;
    append(nest, std::move(instruction));
  }
  return offset + root;
}

/// Squared deviations need no round of their own: each chunk sums d and d^2 for d = x - shift,
/// where the shift is its first element, and those give the sum around any center. The shift keeps
/// a large mean from cancelling the digits.
class ReductionSplitter {
 public:
  ReductionSplitter(const Nest& nest, const SplitOptions& options)
      : nest_(nest),
        options_(options),
        extent_(nest.axes[options.axis].extent),
        chunk_count_(ceil_div(extent_, options.chunk_length)),
        interleaved_(interleaved_axes(nest, options.axis)),
        varies_(varies_along_rows(nest)) {
    assign_rounds();
  }

  SplitReduction split() {
    for (int round = 0; round < round_count_; ++round) {
      Nest partial = make_partial(round);
      result_.rounds.push_back({std::move(partial), make_combine(round)});
    }
    if (has_varying_effect(nest_)) result_.apply = make_apply();
    return std::move(result_);
  }

  std::optional<Nest> apply(const std::map<int, int>& totals) {
    for (auto& [i, reduction] : reductions_) reduction.total = totals.at(i);
    return has_varying_effect(nest_) ? std::optional(make_apply()) : std::nullopt;
  }

 private:
  /// The scratch buffers of one reduction.
  struct Reduction {
    int round = 0;
    std::optional<SquaredDeviations> deviations = {};
    int partial = -1, total = -1;
    int shift = -1, shifted_sum = -1;  ///< Only for squared deviations.
  };

  const Instruction& code(int instruction) const { return nest_.code[instruction]; }

  void assign_rounds() {
    std::vector<int> rounds_needed(nest_.code.size());
    for (int i = 0; i < length(nest_.code); ++i) {
      for (const int operand : code(i).operands)
        rounds_needed[i] = std::max(rounds_needed[i], rounds_needed[operand]);
      if (code(i).kind != Kind::reduce) continue;
      Reduction& reduction = reductions_[i] = {.round = rounds_needed[i]};
      if (const auto found = match_deviations(nest_, i);
          found && rounds_needed[found->x] < reduction.round)
        reduction = {.round = reduction.round - 1, .deviations = found};
      rounds_needed[i] = reduction.round + 1;
      round_count_ = std::max(round_count_, rounds_needed[i]);
    }
  }

  /// Whether the first kernel reduces over the whole axis, or over a chunk of it.
  bool is_swept(int axis) const {
    return nest_.axes[axis].reduced && !contains(interleaved_, axis);
  }

  /// Of a row's total or, with `chunk`, of a partial result: the position and the buffer's length.
  std::pair<Dim, Dim> place(const std::optional<Dim>& chunk) const {
    if (!chunk) return {place_of_total(nest_), nest_.count(false)};
    Dims index;
    Dims shape;
    for (int axis = 0; axis < length(nest_.axes); ++axis) {
      const bool is_chunked = axis == options_.axis;
      if (!is_chunked && is_swept(axis)) continue;
      index.push_back(is_chunked ? *chunk : nest_.variable(axis));
      shape.push_back(is_chunked ? chunk_count_ : nest_.axes[axis].extent);
    }
    return {flatten(index, shape), product(shape)};
  }

  /// Returns the new scratch buffer that it stores `value` in.
  int append_store(Nest& nest, int value, const std::optional<Dim>& chunk) {
    const DataType type = compute_type(nest.code[value].type);
    const auto [position, count] = place(chunk);
    const int buffer = options_.first_scratch + length(result_.scratch_bytes);
    result_.scratch_bytes.push_back(count * element_bytes(type));
    append(nest, {Kind::store, type, {value}, buffer, position});
    return buffer;
  }

  /// The nest, in which the reductions before `round` are loads of their totals, with only the
  /// stores and checks that `keeps`.
  Nest after_rounds(int round, const std::function<bool(int)>& keeps) const {
    Nest nest = nest_;
    for (const auto& [i, reduction] : reductions_) {
      if (reduction.round < round)
        nest.code[i] = {Kind::load, code(i).type, {}, reduction.total, place(std::nullopt).first};
    }
    for (int i = 0; i < length(nest.code); ++i) {
      if (code(i).has_effect() && !keeps(i)) nest.code[i] = {};
    }
    return nest;
  }

  /// Makes the split axis `length` long, and adds a last axis for the chunks. Returns the old
  /// variable's value.
  Dim add_chunk_axis(Nest& nest, int64_t chunk_length) const {
    nest.axes[options_.axis].extent = chunk_length;
    nest.axes.push_back({ceil_div(extent_, chunk_length)});
    return nest.variable(length(nest_.axes)) * chunk_length + nest.variable(options_.axis);
  }

  /// Moves the chunks' axis to its place, and makes one kept axis of the interleaved ones.
  Nest finish_sweep(Nest nest) const {
    remove_dead_code(nest);
    for (const int axis : interleaved_) nest.axes[axis].reduced = false;
    Axes order = axis_range(0, length(nest_.axes));
    order.insert(order.begin() + options_.axis, length(nest_.axes));
    reorder_axes(nest, order);
    for (int i = 0; i < length(interleaved_); ++i) merge_axes(nest, length(nest.axes) - 1);
    return nest;
  }

  Nest make_partial(int round) {
    Nest nest = after_rounds(round, [](int /*instruction*/) { return false; });
    const Dim index = add_chunk_axis(nest, options_.chunk_length);
    const Dim chunk = nest.variable(length(nest_.axes));
    substitute(nest, {{nest_.variable(options_.axis), index}});
    Bindings first_element;
    for (int axis = 0; axis < length(nest_.axes); ++axis) {
      if (is_swept(axis)) first_element.emplace_back(nest.variable(axis), 0);
    }

    // The last chunk may be short.
    std::optional<int> is_inside;
    if (!always_divisible(extent_, options_.chunk_length)) {
      for (int i = 0; i < length(nest_.code); ++i) {
        if (code(i).kind == Kind::load && varies_[i])
          nest.code[i].conditions.push_back(extent_ - 1 - index);
      }
      is_inside = append(
          nest,
          {.kind = Kind::test, .type = DataType::boolean, .conditions = {extent_ - 1 - index}});
    }
    const auto store_reduced = [&](Instruction reduce, int x) {
      if (is_inside) {
        const Tensor nothing = identity(reduce.reduction, reduce.type);
        x = append_map(nest, Function::select,
                       {*is_inside, x, append(nest, loop::constant_instruction(nothing))});
      }
      reduce.operands = {x};
      return append_store(nest, append(nest, reduce), chunk);
    };

    // Copies come first, so that they hold no store.
    std::map<int, int> shifts;
    for (const auto& [i, reduction] : reductions_) {
      if (reduction.round == round && reduction.deviations)
        shifts[i] = append_copy(nest, reduction.deviations->x, first_element);
    }
    for (auto& [i, reduction] : reductions_) {
      if (reduction.round != round) continue;
      int x = code(i).operands[0];
      if (reduction.deviations) {
        const int d = append_map(nest, Function::subtract, {reduction.deviations->x, shifts[i]});
        reduction.shift = append_store(nest, shifts[i], chunk);
        reduction.shifted_sum = store_reduced(code(i), d);
        x = append_map(nest, Function::multiply, {d, d});
      }
      reduction.partial = store_reduced(code(i), x);
    }
    return finish_sweep(std::move(nest));
  }

  /// What one chunk adds to a reduction. `center` is that of squared deviations.
  int append_contribution(Nest& nest, const Reduction& reduction, DataType type, int center) const {
    const Dim chunk = nest.variable(options_.axis);
    const auto load = [&](int buffer) {
      return append(nest, {Kind::load, type, {}, buffer, place(chunk).first});
    };
    if (!reduction.deviations) return load(reduction.partial);

    Dim count = min(extent_ - chunk * options_.chunk_length, options_.chunk_length);
    for (int axis = 0; axis < length(nest_.axes); ++axis) {
      if (is_swept(axis) && axis != options_.axis) count = count * nest_.axes[axis].extent;
    }
    const int size = append(nest, {.kind = Kind::size, .type = DataType::int64, .position = count});
    const int n = append(nest, {Kind::cast, type, {size}});
    // With e = center - shift, the sum of (d - e)^2 is sum(d^2) + e * (n * e - 2 * sum(d)).
    const int e = append_map(nest, Function::subtract, {center, load(reduction.shift)});
    const int sum = load(reduction.shifted_sum);
    const int factor = append_map(nest, Function::subtract,
                                  {append_map(nest, Function::multiply, {n, e}),
                                   append_map(nest, Function::add, {sum, sum})});
    return append_map(nest, Function::add,
                      {load(reduction.partial), append_map(nest, Function::multiply, {e, factor})});
  }

  Nest make_combine(int round) {
    const bool is_last = round + 1 == round_count_;
    const Nest old = after_rounds(round, [&](int i) { return is_last && !varies_[i]; });
    Nest nest{old.axes, {}};
    for (int axis = 0; axis < length(nest.axes); ++axis) {
      if (is_swept(axis)) nest.axes[axis].extent = axis == options_.axis ? chunk_count_ : 1;
    }
    std::vector<int> moved_to;
    for (Instruction instruction : old.code) {
      for (int& operand : instruction.operands) operand = moved_to[operand];
      const auto found = reductions_.find(length(moved_to));
      Reduction* const reduction =
          found != reductions_.end() && found->second.round == round ? &found->second : nullptr;
      if (reduction != nullptr) {
        const int center = reduction->deviations ? moved_to[reduction->deviations->center] : -1;
        instruction.operands = {append_contribution(nest, *reduction, instruction.type, center)};
      }
      moved_to.push_back(append(nest, std::move(instruction)));
      if (reduction != nullptr && (!is_last || has_varying_effect(nest_)))
        reduction->total = append_store(nest, moved_to.back(), std::nullopt);
    }
    remove_dead_code(nest);
    arrange_axes(nest);
    return nest;
  }

  Nest make_apply() const {
    Nest nest = after_rounds(round_count_, [&](int i) { return varies_[i]; });
    for (loop::Axis& axis : nest.axes) axis.reduced = false;
    if (is_swept(length(nest.axes) - 1)) {
      remove_dead_code(nest);
      arrange_axes(nest);
      return nest;
    }
    // An axis that is marked as reduced becomes a loop within a thread. In a short last chunk that
    // thread stores the last element again.
    nest.axes[options_.axis].reduced = true;
    const Dim index = add_chunk_axis(nest, options_.reuse);
    substitute(nest,
               {{nest_.variable(options_.axis),
                 always_divisible(extent_, options_.reuse) ? index : min(index, extent_ - 1)}});
    return finish_sweep(std::move(nest));
  }

  const Nest& nest_;
  SplitOptions options_;
  Dim extent_, chunk_count_;
  Axes interleaved_;
  std::vector<bool> varies_;
  std::map<int, Reduction> reductions_;  ///< By instruction.
  int round_count_ = 0;
  SplitReduction result_;
};

}  // namespace

SplitReduction split_reduction(const Nest& nest, const SplitOptions& options) {
  return ReductionSplitter(nest, options).split();
}

Dim place_of_total(const Nest& nest) {
  Axes kept = axis_range(0, length(nest.axes));
  std::erase_if(kept, [&](int axis) { return nest.axes[axis].reduced; });
  return flatten(permuted(index_variables(nest.extents()), kept), permuted(nest.extents(), kept));
}

std::optional<Nest> apply_totals(const Nest& nest, const SplitOptions& options,
                                 const std::map<int, int>& totals) {
  return ReductionSplitter(nest, options).apply(totals);
}

bool has_varying_effect(const Nest& nest) {
  const std::vector<bool> varies = varies_along_rows(nest);
  return std::ranges::any_of(axis_range(0, length(nest.code)),
                             [&](int i) { return nest.code[i].has_effect() && varies[i]; });
}

std::optional<int> match_summed_square(const Nest& nest, int reduce) {
  const Instruction& sum = nest.code[reduce];
  const Instruction& square = nest.code[sum.operands[0]];
  const bool is_square = square.kind == Kind::map && square.function == Function::multiply &&
                         square.operands[0] == square.operands[1];
  return sum.reduction == ir::Reduction::sum && is_float(sum.type) && is_square
             ? std::optional(square.operands[0])
             : std::nullopt;
}

std::optional<SquaredDeviations> match_deviations(const Nest& nest, int reduce) {
  const std::optional<int> root = match_summed_square(nest, reduce);
  if (!root) return std::nullopt;
  const Instruction& difference = nest.code[*root];
  if (difference.kind != Kind::map || difference.function != Function::subtract ||
      varies_along_rows(nest)[difference.operands[1]])
    return std::nullopt;
  return SquaredDeviations{difference.operands[0], difference.operands[1]};
}

int longest_reduced_axis(const Nest& nest, const Bindings& sizes) {
  return std::ranges::max(axis_range(0, length(nest.axes)), {}, [&](int axis) {
    return nest.axes[axis].reduced ? evaluate(nest.axes[axis].extent, sizes) : -1;
  });
}

Axes interleaved_axes(const Nest& nest, int split_axis) {
  constexpr int64_t kMostElements = 256;
  int first = length(nest.axes);
  while (first > 0 && nest.axes[first - 1].reduced) --first;
  const Axes axes = axis_range(first, length(nest.axes));
  const bool is_short = product(permuted(nest.extents(), axes)).max() <= kMostElements;
  return first > split_axis && is_short ? axes : Axes();
}

}  // namespace taut::codegen
