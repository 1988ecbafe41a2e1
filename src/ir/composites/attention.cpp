#include "ir/composites/attention.h"

#include <limits>

#include "ir/algorithms.h"
#include "ir/composites/softmax.h"
#include "ir/type_rules.h"

namespace taut::ir::op {
namespace {

const CompositeRegistration<Attention> kAttention;

/// The padding counts as one more sequence.
Value sequence_of_each_token(Value skipped, Dim tokens) {
  Graph& graph = skipped.graph();
  const Dim count = skipped.size(0);
  const Value starts =
      iota(graph, count) * number(graph, tokens / (count - 1)) - cast(skipped, DataType::int64);
  const Value has_started = less_equal(along_axis(starts, 1, 2), iota(graph, tokens, 0, 2));
  return flattened(sum(cast(has_started, DataType::int64), {1}));
}

}  // namespace

Types Attention::infer(const Types& operands) const {
  expect_count(operands, kBias, kHasHoles + 1);
  const Dims& q = operands[0].shape;
  const Dims& k = operands[1].shape;
  const Dims& v = operands[2].shape;
  expect_same_element(operands[0], operands[1]);
  expect_same_element(operands[0], operands[2]);
  expect_valid(is_float(operands[0].element) && q.size() == 4 && v.size() == 4 &&
                   k == Dims{q[0], v[1], v[2], q[3]} && v[0] == q[0] &&
                   (v[1] == q[1] || always_divisible(q[1], v[1])),
               "query {}, key {} and value {} do not fit together", operands[0], k, v);
  const Type scores{compute_type(operands[0].element), {q[0], q[1], q[2], k[2]}};
  if (length(operands) > kBias) {
    expect_same_element(scores, operands[3]);
    expect_valid(operands[3].rank() == 4 && common_shape({scores, operands[3]}) == scores.shape,
                 "a bias of shape {} does not fit scores of shape {}", operands[3].shape,
                 scores.shape);
  }
  if (is_packed(length(operands))) {
    const Type& skipped = operands[kSkipped];
    expect_valid(skipped.element == DataType::int32 && skipped.rank() == 1 && q[0] == 1 &&
                     q[2] == k[2] && always_divisible(q[2], skipped.shape[0] - 1),
                 "{} does not describe packed sequences in scores of shape {}", skipped,
                 scores.shape);
  }
  for (int i = kFirstKey; i < length(operands) && !is_packed(length(operands)); ++i) {
    const Type rows{DataType::int32, {q[0], 1, q[2], 1}};
    expect_same_element(rows, operands[i]);
    expect_valid(common_shape({rows, operands[i]}) == rows.shape,
                 "a range of keys of shape {} does not fit scores of shape {}", operands[i].shape,
                 scores.shape);
  }
  return {{scores.element, {q[0], q[1], q[2], v[3]}}};
}

Values Attention::decompose(const Values& operands) const {
  const Value query = operands[0];
  const Value key = repeat_heads(operands[1], query.size(1));
  const Value value = repeat_heads(operands[2], query.size(1));
  Graph& graph = query.graph();
  Value scores = graph.add(Dot{}, {query, transpose_matrices(key)}) * scale;
  if (cap > 0) scores = map(Function::tanh, {scores / cap}) * cap;
  if (length(operands) > kBias) {
    const Value bias = operands[kBias];
    scores = scores + bias;
    if (hiding < 0) scores = select(less_equal(bias, scalar(bias, hiding)), bias, scores);
  }
  const Value hidden = scalar(scores, -std::numeric_limits<double>::infinity());
  if (causal) {
    const Dim queries = scores.size(2);
    const Dim keys = scores.size(3);
    const Value last_seen = iota(graph, queries, 2, 4) + number(graph, keys - queries);
    scores = select(less_equal(iota(graph, keys, 3, 4), last_seen), scores, hidden);
  }
  if (is_packed(length(operands))) {
    const Value sequence = sequence_of_each_token(operands[kSkipped], scores.size(2));
    scores = select(equal(along_axis(sequence, 2, 4), along_axis(sequence, 3, 4)), scores, hidden);
  }
  Value weights = Softmax{{3}}.decompose({scores})[0];
  if (!unguarded) weights = select(equal(reduce(Reduction::max, scores, {3}), hidden), 0, weights);
  return {graph.add(Dot{}, {cast(weights, value.element()), value})};
}

}  // namespace taut::ir::op
