#include "passes/recognize/attention_masks.h"

#include <cmath>

#include "base/tensor.h"
#include "ir/views.h"
#include "passes/index_table.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

/// The element at `index` of a table that is linear along each axis. Sums of shorter integers might
/// wrap around.
std::optional<Dim> linear_entry(const Tensor& tensor, const Dims& index) {
  const std::optional<IndexTable> table = read_index_table(tensor);
  if (!table || tensor.type() != DataType::int64) return std::nullopt;
  Dim entry = table->entries[0];
  for (const int axis : table->long_axes()) {
    const std::optional<int64_t> slope = table->slope(axis);
    if (!slope) return std::nullopt;
    entry = entry + *slope * index[axis];
  }
  return entry;
}

/// The element at `index` of an integer tensor that is made from positions and sizes alone.
std::optional<Dim> formula_at(Value value, Dims index, int depth = 4) {
  index = base_index(value, index);
  value = view_base(value);
  if (value.as<op::Iota>() != nullptr) return index[0];
  if (const auto contents = contents_of(value); contents && contents->size() == 1)
    return contents->front();
  if (const Tensor* table = constant_of(value)) return linear_entry(*table, index);
  if (depth == 0 || (!value.is(Function::add) && !value.is(Function::subtract)))
    return std::nullopt;
  const auto operand = [&](int i) {
    return formula_at(value.operand(i), ir::repeated_index(index, value.operand(i).shape()),
                      depth - 1);
  };
  const auto a = operand(0);
  const auto b = operand(1);
  if (!a || !b) return std::nullopt;
  return value.is(Function::add) ? *a + *b : *a - *b;
}

class MaskSplitter {
 public:
  MaskSplitter(Dim queries, Dim keys) : queries_(queries), keys_(keys) {}

  /// If the term is causal, or causal and something else: that rest, which may be null.
  std::optional<Value> without_causal_part(Value term, bool is_only_term) const {
    if (const Tensor* table = constant_of(term)) {
      return is_causal_table(*table, is_only_term) ? std::optional(Value()) : std::nullopt;
    }
    if (!term.is(Function::select)) return std::nullopt;
    const bool true_is_visible = scalar_of(term.operand(1)) == 0.0;
    const auto hidden = scalar_of(term.operand(true_is_visible ? 2 : 1));
    if (!hidden || scalar_of(term.operand(true_is_visible ? 1 : 2)) != 0.0) return std::nullopt;

    const Value condition = term.operand(0);
    if (is_causal_condition(condition, true_is_visible)) {
      return hides(*hidden, is_only_term) ? std::optional(Value()) : std::nullopt;
    }
    const auto parts = match_either(condition, Function::bit_and,
                                    [&](Value x) { return is_causal_condition(x, true); });
    if (!parts || !true_is_visible || !hides(*hidden, false)) return std::nullopt;
    return with_rank(select(parts->first, term.operand(1), term.operand(2)), 4);
  }

 private:
  /// Beside another mask a finite score is not enough: that mask may sink the visible keys as far.
  bool hides(double score, bool is_only_term) const {
    return std::isinf(score)
               ? score < 0
               : is_only_term && score <= kHidingScore && always_at_most(queries_, keys_);
  }

  /// The mask may repeat for each sequence and head, as those of fixed batches do.
  bool has_all_scores(const Dims& shape) const {
    return length(shape) == 4 && shape[2] == queries_ && shape[3] == keys_;
  }

  /// Whether the entries on and below the last diagonal are visible, and the others hidden.
  template <class IsVisible, class IsHidden>
  bool is_triangle(const Tensor& table, const IsVisible& is_visible,
                   const IsHidden& is_hidden) const {
    if (!has_all_scores(to_dims(table.shape()))) return false;
    const int64_t queries = queries_.offset();
    const int64_t keys = keys_.offset();
    const std::vector<double> values = to_reals(table);
    for (int64_t i = 0; i < table.count(); ++i) {
      const bool seen = i % keys <= i / keys % queries + keys - queries;
      if (!(seen ? is_visible(values[i]) : is_hidden(values[i]))) return false;
    }
    return true;
  }

  bool is_causal_table(const Tensor& table, bool is_only_term) const {
    return is_triangle(
        table, [](double x) { return x == 0; }, [&](double x) { return hides(x, is_only_term); });
  }

  bool is_causal_condition(Value condition, bool true_is_visible) const {
    if (const Tensor* table = constant_of(condition)) {
      const auto is_visible = [&](double x) { return (x != 0) == true_is_visible; };
      return is_triangle(*table, is_visible, std::not_fn(is_visible));
    }
    if (!has_all_scores(condition.shape())) return false;
    const Dims variables = index_variables(condition.shape());
    const Dims index = base_index(condition, variables);
    const Value comparison = view_base(condition);
    if (!comparison.is(Function::less) && !comparison.is(Function::less_equal)) return false;
    const auto side = [&](int i) {
      return formula_at(comparison.operand(i),
                        ir::repeated_index(index, comparison.operand(i).shape()));
    };
    const auto low = side(0);
    const auto high = side(1);
    if (!low || !high) return false;
    const Dim margin = *high - *low - (comparison.is(Function::less) ? 1 : 0);  // true from 0 up
    return (true_is_visible ? margin : -margin - 1) ==
           variables[2] + keys_ - queries_ - variables[3];
  }

  Dim queries_, keys_;
};

bool is_all_zeros(Value term) {
  const Tensor* table = constant_of(view_base(term));
  return table != nullptr && std::ranges::all_of(to_reals(*table), [](double x) { return x == 0; });
}

}  // namespace

AttentionMask combine_masks(const std::vector<MaskTerm>& terms, Dim queries, Dim keys) {
  constexpr double kAbsorbsAnyScore = -1e30;
  const auto replaces_by_number = [](const MaskTerm& term) {
    return term.hidden_score && std::isfinite(*term.hidden_score);
  };
  AttentionMask mask;
  for (auto next = terms.begin(); next != terms.end();) {
    Value term = next->value;
    const std::optional<double> hidden_score = next++->hidden_score;
    if (term.as<op::Broadcast>() != nullptr) {
      const Value source = with_rank(term.operand(), 4);
      const auto fits = [&](int axis) {
        return source.size(axis) == 1 || source.size(axis) == term.size(axis);
      };
      if (std::ranges::all_of(axis_range(0, 4), fits)) term = source;
    }
    if (is_all_zeros(term)) continue;
    // A later select may bring back the keys that this term hides.
    const auto rest =
        std::any_of(next, terms.end(), replaces_by_number)
            ? std::nullopt
            : MaskSplitter(queries, keys).without_causal_part(term, terms.size() == 1);
    if (rest) {
      mask.causal = true;
      term = *rest;
    }
    if (!term) continue;
    if (hidden_score) {
      // Half of it leaves room for what is added later.
      const double limit = std::max(*hidden_score / 2, kAbsorbsAnyScore);
      mask.hiding = mask.hiding < 0 ? std::max(mask.hiding, limit) : limit;
    }
    if (mask.bias) term = hidden_score ? select(equal(term, 0), mask.bias, term) : mask.bias + term;
    mask.bias = term;
  }
  return mask;
}

}  // namespace taut::passes
