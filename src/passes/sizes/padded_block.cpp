#include "passes/sizes/padded_block.h"

#include <numeric>

#include "ir/algorithms.h"
#include "ir/integer_range.h"
#include "passes/sizes/padded_operations.h"

namespace taut::passes {
namespace {

double count_elements(const Dims& shape, bool is_large) {
  constexpr int64_t kLarge = 4096;
  Dims symbols;
  for (const Dim& size : shape) collect_variables(size, symbols);
  const Bindings values = transformed(symbols, [&](Dim symbol) {
    const int64_t large = std::min(std::max(kLarge, optimum(symbol)), symbol.max());
    return std::pair<Dim, Dim>(symbol, is_large ? large : optimum(symbol));
  });
  double count = 1;
  for (const Dim& size : shape) count *= static_cast<double>(evaluate(size, values));
  return count;
}

/// The elements as sizes, also where they are the least or the greatest of some, as a TopK's k is.
std::optional<Dims> as_sizes(Value x) {
  while (ir::is_any<op::Reshape>(x)) x = x.operand();
  const auto* reduce = x.as<op::Reduce>();
  if (reduce == nullptr || x.type().count() != 1) return contents_of(x);
  const auto all = as_sizes(x.operand());
  const bool is_min = reduce->reduction == Reduction::min;
  if (!all || all->empty() || (!is_min && reduce->reduction != Reduction::max)) return std::nullopt;
  return Dims{std::accumulate(all->begin(), all->end(), all->front(),
                              [&](Dim a, Dim b) { return is_min ? min(a, b) : max(a, b); })};
}

ir::IntegerRange range_of_sizes(Value x) {
  const auto is_flag = [](Value value) {
    value = view_base(value);
    return ir::is_any<op::Cast>(value) && value.operand().element() == DataType::boolean;
  };
  if (is_flag(x)) return {0, 1};
  const Value base = view_base(x);
  const auto* reduce = base.as<op::Reduce>();
  if (reduce != nullptr && reduce->reduction == Reduction::sum && is_flag(base.operand()))
    return {0, product(permuted(base.operand().shape(), reduce->axes))};
  return integer_range(x, std::identity());
}

/// Whether it is a distance, or the least of some.
bool is_distance(Dim size) {
  const Atom* atom = size.atom();
  if (atom == nullptr) return always_nonnegative(size);
  if (atom->kind == Atom::Kind::min) return is_distance(atom->a) && is_distance(atom->b);
  return atom->kind == Atom::Kind::max && atom->a + atom->b == 0;
}

/// A guard may accept any of several distances, as that of a broadcast does.
bool always_holds(Dim zero) {
  const Atom* atom = zero.atom();
  if (atom == nullptr) return zero == 0;
  return atom->kind == Atom::Kind::min && is_distance(zero) &&
         (always_holds(atom->a) || always_holds(atom->b));
}

}  // namespace

void Padding::count(const Dims& shape, bool is_view) {
  if (!table_.are_on_device(shape)) {
    largest_ = std::max(largest_, count_elements(shape, true));
    return;
  }
  has_padded_ = true;
  // Sizes may go far beyond their optima, so it must also grow no faster than other tensors do.
  constexpr double kMostGrowth = 8;
  const Dims extents = table_.bounds(shape);
  const double own = count_elements(extents, false);
  if (!is_view) elements_ += own;
  const auto most = static_cast<double>(options_.most_elements);
  if (std::max(own, elements_) > most || (product(extents).max() > options_.most_elements &&
                                          count_elements(extents, true) > kMostGrowth * largest_))
    fail(ErrorCode::unsupported, "padding shape {} to {} costs too much", shape, extents);
}

Value Padding::protect(Graph& graph, const std::function<Value()>& add) const {
  if (!options_.may_narrow) return add();
  graph.set_eager_rule([](Value x) {
    const bool may_be_stored = x.element() == DataType::float32 && !x.node().operands.empty() &&
                               !is_view(x) && !ir::is_any<op::KeepFp32>(x);
    return may_be_stored ? x.graph().add(op::KeepFp32{"its padding may hold anything"}, {x})
                         : Value();
  });
  const Value result = add();
  graph.set_eager_rule({});
  return result;
}

Value Padding::keep_exact(Value x) const {
  const Value base = view_base(x);
  if (!options_.may_narrow || x.element() != DataType::float32 || base.node().operands.empty() ||
      ir::is_any<op::KeepFp32>(base) || ir::is_for_host(base.node().op))
    return x;
  return rebuild_views(x, base, x.graph().add(op::KeepFp32{"rows are chosen from it"}, {base}));
}

PaddedBlock::PaddedBlock(Padding& padding, const Graph& old, Graph& made)
    : padding_(padding), table_(padding.table()), old_(old), graph_(made), sizes_(made, table_) {
  for (const Value input : old.inputs()) {
    op::Input declared = *input.as<op::Input>();
    const Dims shape = table_.resolve(declared.type.shape);
    declared.type.shape = table_.bounds(shape);
    values_[input] = graph_.add(declared);
    values_[input].node().names = input.node().names;
    padding_.count(shape, true);
  }
}

void PaddedBlock::add_nodes() {
  for (const auto& node : old_.nodes()) {
    if (ir::is_any<op::Input>(node->result())) continue;
    graph_.set_origins(node->origins);
    with_place([&] { return "node " + quote(node->origins.empty() ? "" : node->origins.front()); },
               [&] { add_node(*node); });
  }
  graph_.set_origins({});
  for (const Guard& guard : old_.guards()) {
    const Dim zero = table_.resolve(guard.zero);
    if (always_holds(zero)) continue;
    if (table_.is_on_device(zero))
      fail(ErrorCode::unsupported, "the host must rule out that {}", guard.rule);
    graph_.require(zero, guard.rule);
  }
}

void PaddedBlock::add_node(ir::Node& node) {
  if (const auto* branch = std::get_if<op::If>(&node.op)) return add_branch(node, *branch);
  if (const auto* loop = std::get_if<op::Loop>(&node.op)) return add_loop(node, *loop);
  if (const auto* read = std::get_if<op::ReadSizes>(&node.op))
    return add_found_sizes(node, read->symbols);

  ir::Op operation = node.op;
  Dims mentioned;
  const auto resolve = [&](Dim& size) { mentioned.push_back(size = table_.resolve(size)); };
  std::visit([&](auto& attributes) { ir::for_each_size(attributes, resolve); }, operation);
  auto operands = transformed(node.operands, [&](Value x) { return padded(x); });
  for (const Padded& x : operands) mentioned = concatenated(std::move(mentioned), x.shape);
  const Dims shape = table_.resolve(node.result().shape());
  padding_.count(shape, is_view(node.result()));

  Values results;
  if (table_.are_on_device(mentioned)) {
    for (Padded& x : operands) x.value = padding_.keep_exact(x.value);
    results = {
        padding_.protect(graph_, [&] { return apply_padded(sizes_, operation, operands, shape); })};
  } else {
    ir::Node& copy = graph_.append(std::move(operation),
                                   transformed(operands, [](const Padded& x) { return x.value; }));
    copy.origins = node.origins;
    results = copy.all_results();
  }
  for (int i = 0; i < length(node.results); ++i) {
    const Dims wanted = table_.bounds(table_.resolve(node.result(i).shape()));
    if (results[i].shape() != wanted)
      fail(ErrorCode::unsupported, "its shape is {}, not {}", results[i].shape(), wanted);
    values_[node.result(i)] = results[i];
  }
  // A watcher would see the padding.
  if (ir::Node& made = results[0].node(); !table_.are_on_device(shape) && made.names.empty()) {
    made.names = node.names;
    made.named_type = node.named_type;
  }
}

// The host would have checked each symbol's range, so that must be proved instead.
void PaddedBlock::add_found_sizes(ir::Node& node, const Dims& symbols) {
  const Value source = node.operands[0];
  const Value values = values_[node.result()] = values_.at(source);
  const std::optional<Dims> same = read_.contains(source) ? read_[source] : as_sizes(source);
  for (int i = 0; i < length(symbols); ++i) {
    const Dim symbol = symbols[i];
    const auto [low, high] =
        same ? ir::IntegerRange{(*same)[i], (*same)[i]} : range_of_sizes(source);
    if (!low || !high || low->min() < symbol.min() || high->max() > symbol.max())
      fail(ErrorCode::unsupported, "size {} has no bound that can be proved", symbol);
    if (same) {
      table_.add_alias(symbol, table_.resolve((*same)[i]));
    } else {
      table_.add_device_size(symbol, table_.bound(table_.resolve(*high)));
      sizes_.set(symbol, pick(values, 0, i));
    }
  }
  read_.emplace(source, symbols);
}

}  // namespace taut::passes
