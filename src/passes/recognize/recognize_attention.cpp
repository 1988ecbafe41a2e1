// Works back from the second matmul: through the softmax, then through whatever scales, masks,
// casts and reshapes lie between it and the first.
#include "base/log.h"
#include "ir/views.h"
#include "passes/patterns.h"
#include "passes/recognize/attention_masks.h"
#include "passes/simplify/simplify.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

constexpr int kLongestScoreChain = 12;
/// What a select's score must stay under once it is scaled, so that no ordinary bias is as low.
constexpr double kScaledHidingScore = -1e6;

Dims batch_of(Value matrices) { return sublist(matrices.shape(), 0, matrices.rank() - 2); }

/// Looks through casts, and through reshapes that only regroup the batch axes.
Value skip_plumbing(Value value) {
  while (true) {
    value = skip_float_casts(value);
    if (value.as<op::Reshape>() == nullptr) return value;
    const Value source = value.operand();
    if (std::min(value.rank(), source.rank()) < 2 || source.size(-1) != value.size(-1) ||
        source.size(-2) != value.size(-2))
      return value;
    value = source;
  }
}

/// The softmax that `weights` is, with PyTorch's guard for rows that see nothing or without it.
Value match_softmax(Value weights) {
  weights = skip_plumbing(weights);
  const bool guarded = weights.is(Function::select) && weights.operand(0).is(Function::is_nan) &&
                       weights.operand(0).operand() == weights.operand(2) &&
                       scalar_of(weights.operand(1)) == 0.0;
  const Value softmax = guarded ? skip_plumbing(weights.operand(2)) : weights;
  return softmax.as<op::Softmax>() != nullptr ? softmax : Value();
}

/// Something added to the scores. With a condition, `value` replaces the scores that it hides.
struct BiasTerm {
  Dims shape;  ///< Of the scores, where it is applied.
  Value value;
  double scale = 1;
  Value condition = {};
  bool true_is_visible = true;
};

struct Scores {
  Value dot;
  double scale = 1;
  std::vector<BiasTerm> terms = {};  ///< The last to be applied comes first.
  double cap = 0;
  /// Multiplies or divides the dot by a number for each head or query, such as a learned
  /// temperature.
  Value tempered = {};
};

/// If `value` tempers a dot: the dot's position among its operands. A query of 16 bits might
/// overflow where its scores do not, and nothing would check that.
std::optional<int> find_tempered_dot(Value value) {
  if (!maps_any(value, {Function::multiply, Function::divide})) return std::nullopt;
  for (int position = 0; position < (value.is(Function::multiply) ? 2 : 1); ++position) {
    const Value dot = value.operand(position);
    const Value factor = value.operand(1 - position);
    if (ir::is_any<op::Dot>(dot) && dot.shape() == value.shape() &&
        (factor.rank() == 0 || factor.size(-1) == 1) &&
        dot.operand().element() == DataType::float32)
      return position;
  }
  return std::nullopt;
}

std::optional<Scores> match_scores(Value value, Scores found, int depth) {
  value = skip_plumbing(value);
  if (value.as<op::Dot>() != nullptr) return Scores{value, found.scale, found.terms, found.cap};
  if (depth == 0) return std::nullopt;
  // A decomposed position bias is added where the queries and the keys each have several axes.
  if (ir::is_any<op::Reshape>(value)) return match_scores(value.operand(), found, depth - 1);
  if (value.as<op::Map>() == nullptr) return std::nullopt;
  const Values& x = value.node().operands;
  const auto through = [&](int position, double factor, const std::optional<BiasTerm>& term) {
    Scores next = found;
    next.scale *= factor;
    if (term) next.terms.push_back(*term);
    // Under a soft cap, only scales can be taken.
    const bool fits = x[position].shape() == value.shape() && !(term && found.cap > 0);
    return fits ? match_scores(x[position], next, depth - 1) : std::nullopt;
  };

  if (value.is(Function::tanh) && found.cap == 0) {
    found.cap = found.scale;
    return through(0, 1, {});
  }
  const double number = scalar_of(x.back()).value_or(0);
  if (value.is(Function::multiply) && number > 0) return through(0, number, {});
  if (value.is(Function::divide) && number > 0) return through(0, 1 / number, {});
  if (const auto position = find_tempered_dot(value))
    return Scores{x[*position], found.scale, found.terms, found.cap, value};
  if (value.is(Function::subtract))
    return through(0, 1, BiasTerm{value.shape(), x[1], -found.scale});
  if (value.is(Function::add)) {
    const auto first = through(0, 1, BiasTerm{value.shape(), x[1], found.scale});
    return first ? first : through(1, 1, BiasTerm{value.shape(), x[0], found.scale});
  }
  for (const int position : {1, 2}) {
    const double fill = value.is(Function::select) ? scalar_of(x[3 - position]).value_or(0) : 0;
    if (fill <= kHidingScore && fill * found.scale <= kScaledHidingScore) {
      return through(position, 1,
                     BiasTerm{value.shape(), x[3 - position], found.scale, x[0], position == 1});
    }
  }
  return std::nullopt;
}

/// Takes constant factors out of a query or a key, into `scale`.
Value without_scale(Value value, double& scale) {
  const Value base = view_base(value);
  const double number =
      base.as<op::Map>() != nullptr ? scalar_of(base.node().operands.back()).value_or(0) : 0;
  if (number <= 0 || (!base.is(Function::multiply) && !base.is(Function::divide))) return value;
  scale *= base.is(Function::multiply) ? number : 1 / number;
  return rebuild_views(value, base, broadcast_to(base.operand(), base.shape()));
}

/// Any batch axes as two: batch and heads.
Dims two_axes(const Dims& batch) {
  return batch.empty() ? Dims{1, 1}
                       : Dims{product(sublist(batch, 0, length(batch) - 1)), batch.back()};
}

Value with_batch(Value matrices, const Dims& batch) {
  return reshape(matrices, concatenated(batch, {matrices.size(-2), matrices.size(-1)}));
}

/// A model that calls bmm joins the batch and the heads in one axis, which has no single stride in
/// the projection's result. Apart again, they let a kernel read that in place.
Dims separate_heads(Value values, const Dims& heads) {
  constexpr int64_t kMostHeads = 128;
  if (heads[0] != 1 || strides_of(with_batch(values, heads))) return heads;
  for (int64_t count = 2; count <= kMostHeads; ++count) {
    if (!always_divisible(heads[1], count)) continue;
    Dims apart{heads[1] / count, count};
    // Heads that repeat are grouped heads, which `undo_repeated_heads` deals with.
    const auto view = strides_of(with_batch(values, apart));
    if (view && view->strides[1] != 0) return apart;
  }
  return heads;
}

/// Whether each run of `count` heads shows one and the same.
bool repeats_heads(Value x, int64_t count) {
  const Dims index = index_variables({x.size(0), x.size(1) / count, x.size(2), x.size(3), count});
  const Dims source = base_index(x, {index[0], index[1] * count + index[4], index[2], index[3]});
  return std::ranges::none_of(source, [&](Dim part) { return depends_on(part, index[4]); });
}

/// Exporters spell grouped heads by repeating the keys and the values.
void undo_repeated_heads(Value& key, Value& value) {
  constexpr int64_t kMostHeads = 1024;
  const int64_t heads = key.size(1).constant().value_or(0);
  for (int64_t count = std::min(heads, kMostHeads); count > 1; --count) {
    if (heads % count != 0 || !repeats_heads(key, count) || !repeats_heads(value, count)) continue;
    for (Value* x : {&key, &value}) {
      Dims shape = x->shape();
      shape[1] = heads / count;
      *x = x->graph().add(op::Slice{Dims(4, 0), {1, count, 1, 1}, shape}, {*x});
    }
    return;
  }
}

/// The batch axes of a shape that ends with the scores' queries and keys.
std::optional<Dims> batch_if_matrices(const Dims& shape, Value softmax) {
  const int rank = length(shape);
  if (rank < 2 || shape[rank - 2] != softmax.size(-2) || shape[rank - 1] != softmax.size(-1))
    return std::nullopt;
  return sublist(shape, 0, rank - 2);
}

Value build_term(const BiasTerm& term, Value softmax, const Dims& heads) {
  Value bias = widen(term.value) * term.scale;
  if (term.condition) {
    const Value zero = scalar(bias, 0);
    bias = term.true_is_visible ? select(term.condition, zero, bias)
                                : select(term.condition, bias, zero);
  }
  const std::optional<Dims> batch = batch_if_matrices(term.shape, softmax);
  if (!batch) {
    return reshape(broadcast_to(bias, term.shape),
                   concatenated(heads, {softmax.size(-2), softmax.size(-1)}));
  }
  bias = with_rank(bias, length(term.shape));
  if (product(batch_of(bias)) == 1) return with_batch(bias, {1, 1});
  if (batch->size() <= 2 && two_axes(*batch) == heads) return with_rank(bias, 4);
  return with_batch(broadcast_to(bias, concatenated(*batch, {bias.size(-2), bias.size(-1)})),
                    heads);
}

std::vector<MaskTerm> build_terms(const std::vector<BiasTerm>& terms, Value softmax,
                                  const Dims& heads) {
  std::vector<MaskTerm> built = transformed(terms, [&](const BiasTerm& term) {
    return MaskTerm{
        build_term(term, softmax, heads),
        term.condition ? std::optional(*scalar_of(term.value) * term.scale) : std::nullopt};
  });
  std::ranges::reverse(built);
  return built;
}

/// Whether every row of the left operand has its own right matrix, as in attention.
bool is_batched_alike(Value dot) {
  return product(batch_of(dot.operand(0))) == product(batch_of(dot.operand(1)));
}

Value near_miss(Value softmax, std::string_view reason) {
  const auto& origins = softmax.node().origins;
  log(Severity::info, "the attention around {} is not fused: {}",
      origins.empty() ? "a softmax" : quote(origins.front()), reason);
  return {};
}

/// For an attention that was imported whole, with a mask that may be causal or all zeros.
Value with_simpler_mask(Value value, op::Attention attention) {
  Values operands = value.node().operands;
  if (attention.causal || attention.hiding < 0 || operands.size() < 4) return {};
  const AttentionMask mask =
      combine_masks({{operands[3]}}, operands[0].size(2), operands[1].size(2));
  if (mask.bias && !mask.causal) return {};
  operands.pop_back();
  if (mask.bias) operands.push_back(mask.bias);
  attention.causal = mask.causal;
  return value.graph().add(attention, operands);
}

Value recognize(Value value) {
  if (const auto* whole = value.as<op::Attention>()) return with_simpler_mask(value, *whole);
  const Value softmax = value.as<op::Dot>() != nullptr ? match_softmax(value.operand(0)) : Value();
  if (!softmax || !is_batched_alike(value) || is_constant(value.operand(1))) return {};
  if (softmax.as<op::Softmax>()->axes != Axes{softmax.rank() - 1})
    return near_miss(softmax, "it is not over the last axis");
  auto scores = match_scores(softmax.operand(), {}, kLongestScoreChain);
  if (!scores || !batch_if_matrices(scores->dot.shape(), softmax))
    return near_miss(softmax,
                     "its scores are not a matmul with scales, a soft cap, biases and masks");
  if (!is_batched_alike(scores->dot) ||
      scores->dot.operand().element() != value.operand(1).element()) {
    return near_miss(softmax, "its two matmuls differ in batch or in type");
  }
  const bool guarded = skip_plumbing(value.operand(0)) != softmax;
  if (softmax.uses() > (guarded ? 2 : 1) || value.operand(0).uses() > 1) {
    return near_miss(softmax, "its weights are used elsewhere too");
  }

  const Dims& last_shape = scores->terms.empty() ? softmax.shape() : scores->terms.front().shape;
  const Dims heads =
      separate_heads(value.operand(1),
                     two_axes(batch_if_matrices(last_shape, softmax).value_or(batch_of(softmax))));
  Value query = without_scale(scores->dot.operand(0), scores->scale);
  if (scores->tempered) {
    Values operands = scores->tempered.node().operands;
    *std::ranges::find(operands, scores->dot) = query;
    query = map(scores->tempered.as<op::Map>()->function, operands);
  }
  const Value key = transpose_matrices(without_scale(scores->dot.operand(1), scores->scale));
  Values operands{with_batch(query, heads), with_batch(key, heads),
                  with_batch(value.operand(1), heads)};
  undo_repeated_heads(operands[1], operands[2]);
  const AttentionMask mask =
      combine_masks(build_terms(scores->terms, softmax, heads), query.size(-2), key.size(-2));
  if (mask.bias) operands.push_back(cast(mask.bias, value.element()));
  const op::Attention attention{scores->scale, mask.causal, mask.hiding, !guarded, scores->cap};
  return reshape(value.graph().add(attention, operands), value.shape());
}

}  // namespace

void recognize_attention(Graph& graph) { rewrite_and_simplify(graph, recognize); }

}  // namespace taut::passes
