// PyTorch exports a mixture of experts in one of three forms:
//
// 1. The chosen experts' weights are gathered, and multiplied in a batched matmul.
// 2. Every expert is computed, and weighted by scores that are zero unless it is chosen.
// 3. A loop, unrolled, finds each expert's tokens with NonZero, and adds its results to their rows.
//
// The last two are sums over experts. Their terms are followed back as index functions, so the
// views, activations and biases that an expert is written with do not matter.
#include "ir/algorithms.h"
#include "ir/composites/grouped_matmul.h"
#include "ir/composites/nonzero.h"
#include "ir/views.h"
#include "passes/recognize/chosen_terms.h"
#include "passes/simplify/simplify.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

/// Indices that are clamped though they come from a top-k over so many experts, before the clamp.
Value without_clamp(Value indices, const Dim& experts) {
  Value x = indices;
  while (x.is(Function::relu) ||
         (x.is(Function::min) && scalar_of(x.operand(1)).value_or(-1) + 1 >= experts.max()))
    x = x.operand();
  const auto routing = Routing::of(view_base(x));
  return routing && routing->experts() == experts && x.shape() == indices.shape() ? x : indices;
}

/// Form 1, with the weights as that operand.
Value multiply_gathered(Value dot, int side) {
  const Value gathered = view_base(dot.operand(side));
  const auto* gather = gathered.as<op::Gather>();
  if (gather == nullptr || gather->axis != 0 || length(gathered.node().operands) != 2 ||
      !is_real(gathered.element()))
    return {};
  Value weights = gathered.operand();
  const ir::DotSizes sizes = dot_sizes(dot);
  const Dim columns = side == 0 ? sizes.m : sizes.n;
  if (weights.rank() != 3 || !to_constants(weights.shape()) || weights.type().count() == 0 ||
      !columns.is_constant() || (side == 0 ? sizes.n : sizes.m) != 1 ||
      gathered.type().count() != dot.operand(side).type().count())
    return {};
  const Dims shape = side == 0 ? sizes.left() : sizes.right();
  const Dims index = index_variables(shape);
  const Dim position =
      flatten(base_index(dot.operand(side), reshape_index(index, shape, dot.operand(side).shape())),
              gathered.shape());
  const Dim& column = index[side == 0 ? 1 : 2];
  const Dim& k = index[side == 0 ? 2 : 1];
  // Where K is innermost, a row's columns may be those of several experts.
  if (weights.size(2) == sizes.k && always_divisible(columns, weights.size(1)) &&
      position == (index[0] * columns + column) * sizes.k + k) {
    if (!is_constant(weights) && !ir::is_any<op::Input>(weights)) return {};
  } else if (is_constant(weights) && weights.size(1) == sizes.k && weights.size(2) == columns &&
             position == (index[0] * sizes.k + k) * columns + column) {
    weights = transpose_matrices(weights);
  } else {
    return {};
  }

  Value x = dot.operand(1 - side);
  Dim rows = sizes.batch;
  Dim choices = columns / weights.size(1);
  // A token that is repeated for each of its choices is read in place.
  const Value repeated = ir::is_any<op::Reshape>(x) ? x.operand() : x;
  for (int axis = 1; ir::is_any<op::Broadcast>(repeated) && axis < repeated.rank() - 1; ++axis) {
    Dims once = repeated.shape();
    once[axis] = 1;
    if (repeated.operand().shape() != once ||
        product(sublist(once, axis, repeated.rank())) != sizes.k)
      continue;
    x = repeated.operand();
    rows = product(sublist(once, 0, axis));
    choices = choices * repeated.size(axis);
    break;
  }
  const Value chosen = cast(without_clamp(gathered.operand(1), weights.size(0)), DataType::int64);
  return reshape(
      apply_experts(reshape(x, {rows, 1, sizes.k}), weights, reshape(chosen, {rows, choices})),
      dot.shape());
}

/// The sum over the choices, in the shape of `total`. Null unless it saves a matmul.
Value add_up_choices(const Routing& routing, const ChosenTerms& chosen, Value terms, Value total) {
  if (!terms || !chosen.has_multiplied()) return {};
  const Dim width = terms.size(2);
  const Value all = broadcast_to(terms, {routing.tokens(), routing.choices(), width});
  if (routing.tokens() * width != total.type().count()) return {};
  return reshape(sum(all, {1}), total.shape());
}

Value sum_chosen(const Routing& routing, const ExpertTerm& term, Value total) {
  ChosenTerms chosen(routing);
  return add_up_choices(routing, chosen, chosen.compute(term), total);
}

/// The element of x, which is [tokens..., width] but for one axis of experts.
std::optional<ExpertTerm> term_along(const Routing& routing, Value x, int axis) {
  Dims shape = x.shape();
  shape.erase(shape.begin() + axis);
  if (x.size(axis) != routing.experts() || shape.empty()) return std::nullopt;
  const Dims tokens = sublist(shape, 0, length(shape) - 1);
  if (product(tokens) != routing.tokens()) return std::nullopt;
  Dims index = concatenated(unflatten(routing.token(), tokens), {Routing::column(shape.back())});
  index.insert(index.begin() + axis, routing.expert());
  return ExpertTerm{{{x, index}}, shape.back()};
}

/// Form 2, as a reduction.
Value reduce_chosen(const Routing& routing, Value total) {
  const auto* reduce = total.as<op::Reduce>();
  if (reduce->reduction != Reduction::sum || length(reduce->axes) != 1) return {};
  const auto term = term_along(routing, total.operand(), reduce->axes[0]);
  return term && is_zero_unless_chosen(routing, *term) ? sum_chosen(routing, *term, total)
                                                       : Value();
}

/// Form 2, as a matmul of the scores and the results, or as the experts' last matmuls in one.
Value contract_chosen(const Routing& routing, Value dot) {
  const Value left = dot.operand(0);
  const Value right = dot.operand(1);
  if (is_constant(right) && right.rank() == 2) {
    const Dim width = left.size(-1) / routing.experts();
    const Dims tokens = sublist(left.shape(), 0, left.rank() - 1);
    if (width * routing.experts() != left.size(-1) || product(tokens) != routing.tokens())
      return {};
    const Dims index = concatenated(unflatten(routing.token(), tokens),
                                    {routing.expert() * width + Routing::column(width)});
    const ExpertTerm term{{{left, index}}, width};
    if (width.max() < 2 || !is_zero_unless_chosen(routing, term)) return {};
    ChosenTerms chosen(routing);
    return add_up_choices(routing, chosen, chosen.multiply({term, {right}, dot.size(-1).offset()}),
                          dot);
  }
  const auto a = term_along(routing, left, left.rank() - 1);
  const auto b = term_along(routing, right, right.rank() - 2);
  if (!a || !b || (a->width != 1 && b->width != 1) ||
      (!is_zero_unless_chosen(routing, *a) && !is_zero_unless_chosen(routing, *b)))
    return {};
  ChosenTerms chosen(routing);
  const Value x = chosen.compute(*a);
  const Value y = chosen.compute(*b);
  if (!x || !y) return {};
  return add_up_choices(routing, chosen, cast(x, dot.element()) * cast(y, dot.element()), dot);
}

/// A chain of additions, or of scatters that add, as its last terms and what they are added to.
struct SumChain {
  Values terms;
  Value rest;  ///< Null if the chain has no more.
};

std::optional<SumChain> last_terms(Value total, int64_t count) {
  const auto combines = [](Value x, Function function) {
    return ir::is_any<op::Scatter>(x) && x.as<op::Scatter>()->combine == function;
  };
  SumChain chain{{}, total};
  while (chain.rest && length(chain.terms) < count) {
    Value term = std::exchange(chain.rest, {});
    if (combines(term, Function::add)) {
      chain.rest = term.operand();
    } else {
      if (term.is(Function::add)) {
        const bool is_first =
            is_constant(view_base(term.operand(1))) || combines(term.operand(), Function::copy);
        chain.rest = term.operand(is_first ? 1 : 0);
        term = term.operand(is_first ? 0 : 1);
      }
      const bool adds_updates = combines(term, Function::copy) || combines(term, Function::add);
      if (ir::is_any<op::Scatter>(term) && !(adds_updates && fill_of(term.operand()) == 0.0))
        return std::nullopt;
    }
    if (term.shape() != total.shape()) return std::nullopt;
    chain.terms.insert(chain.terms.begin(), term);
  }
  return length(chain.terms) == count ? std::optional(chain) : std::nullopt;
}

Value find_nonzero(Value x, int& budget) {
  if (ir::is_any<op::NonZero>(x)) return x;
  if (--budget < 0 || x.element() != DataType::int64) return {};
  for (const Value operand : x.node().operands) {
    if (const Value found = find_nonzero(operand, budget)) return found;
  }
  return {};
}

/// Form 3: the updates of a scatter for each expert. The `nonzero` nodes' sizes go into `counts`.
std::optional<ExpertTerm> scattered_term(Routing& routing, const Values& scatters, Dims& counts) {
  ExpertTerm term{std::vector<Element>(scatters.size()), scatters[0].size(-1)};
  for (const Value scatter : scatters) {
    int budget = 32;
    const Value nonzero =
        ir::is_any<op::Scatter>(scatter) ? find_nonzero(scatter.operand(1), budget) : Value();
    const auto list = nonzero ? routing.add_token_list(nonzero) : std::nullopt;
    if (!list || term.elements[list->expert].value || scatter.size(0) != routing.tokens() ||
        scatter.operand(1).size(0) != nonzero.size(0) ||
        routing.evaluate({scatter.operand(1), {list->entry}}) != routing.token())
      return std::nullopt;
    term.elements[list->expert] = {scatter.operand(2), {list->entry, Routing::column(term.width)}};
    counts.push_back(nonzero.size(0));
  }
  return term;
}

/// Form 2, unrolled.
std::optional<ExpertTerm> masked_term(const Routing& routing, const Values& parts) {
  const Dims tokens = sublist(parts[0].shape(), 0, parts[0].rank() - 1);
  if (product(tokens) != routing.tokens()) return std::nullopt;
  const Dim width = parts[0].size(-1);
  const Dims index = concatenated(unflatten(routing.token(), tokens), {Routing::column(width)});
  const ExpertTerm term{transformed(parts, [&](Value x) { return Element{x, index}; }), width};
  return is_zero_unless_chosen(routing, term) ? std::optional(term) : std::nullopt;
}

Value add_chosen(Routing routing, Value total, Dims& counts) {
  const auto chain = total.rank() > 0 ? last_terms(total, routing.experts()) : std::nullopt;
  if (!chain) return {};
  const bool scatters = std::ranges::any_of(chain->terms, ir::is_any<op::Scatter>);
  const auto term =
      scatters ? scattered_term(routing, chain->terms, counts) : masked_term(routing, chain->terms);
  const Value sum = term ? sum_chosen(routing, *term, total) : Value();
  return sum && chain->rest && fill_of(chain->rest) != 0.0 ? sum + chain->rest : sum;
}

/// Removes the `read_sizes` nodes of those counts that nothing mentions any more.
void drop_unused_counts(Graph& graph, const Dims& counts) {
  std::vector<std::pair<ir::Node*, op::ReadSizes>> readers;
  for (const auto& node : graph.nodes()) {
    const auto* reader = node->result().as<op::ReadSizes>();
    if (reader == nullptr || length(reader->symbols) != 1 || !contains(counts, reader->symbols[0]))
      continue;
    readers.emplace_back(node.get(), *reader);
    node->op = op::Map{Function::copy};
  }
  Dims mentioned;
  for_each_graph(graph, [&](const Graph& part) {
    mentioned = concatenated(std::move(mentioned), symbols_of(part));
    for (const Guard& guard : part.guards()) collect_variables(guard.zero, mentioned);
  });
  for (const auto& [node, reader] : readers) {
    if (contains(mentioned, reader.symbols[0])) node->op = reader;
  }
  graph.remove_unused_nodes();
}

}  // namespace

void recognize_experts(Graph& graph) {
  std::optional<Routing> routing;  // the latest
  Dims counts;
  rewrite_and_simplify(graph, [&](Value value) {
    if (auto own = Routing::of(value)) routing = std::move(own);
    if (!is_real(value.element())) return Value();
    if (ir::is_any<op::Dot>(value)) {
      for (const int side : {1, 0}) {
        if (const Value product = multiply_gathered(value, side)) return product;
      }
    }
    if (!routing) return Value();
    if (ir::is_any<op::Dot>(value)) return contract_chosen(*routing, value);
    if (ir::is_any<op::Reduce>(value)) return reduce_chosen(*routing, value);
    const bool adds = value.is(Function::add) || ir::is_any<op::Scatter>(value);
    return adds ? add_chosen(*routing, value, counts) : Value();
  });
  if (!counts.empty()) drop_unused_counts(graph, counts);
}

}  // namespace taut::passes
