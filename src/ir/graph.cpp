#include "ir/graph.h"

#include <charconv>
#include <unordered_map>
#include <utility>

#include "base/limits.h"

namespace taut::ir {
namespace {

Node::Result& slot(Value value) { return value.node().results[value.index()]; }

bool is_unused(const Node& node) {
  return std::ranges::all_of(node.results, [](const auto& result) { return result.uses == 0; });
}

/// Others may need its symbols without using its results.
bool may_find_sizes(const Node& node) {
  return std::holds_alternative<op::ReadSizes>(node.op) || !regions_of(node.op).empty();
}

bool is_removable(const Node& node) {
  return is_unused(node) && !may_find_sizes(node) && !std::holds_alternative<op::Input>(node.op);
}

/// Counts a use, and brings back whatever was released on its account.
void retain(Value value, int uses = 1) {
  slot(value).uses += uses;
  std::vector<Node*> pending{&value.node()};
  while (!pending.empty()) {
    Node& node = *pending.back();
    pending.pop_back();
    if (!std::exchange(node.released, false)) continue;
    for (const Value operand : node.operands) {
      ++slot(operand).uses;
      pending.push_back(&operand.node());
    }
  }
}

/// Releases an unused node and all that only it needed, and tells `on_release` of each.
template <class OnRelease>
void release(Node& first, const OnRelease& on_release) {
  std::vector<Node*> pending{&first};
  while (!pending.empty()) {
    Node& node = *pending.back();
    pending.pop_back();
    if (node.released || !is_unused(node) || may_find_sizes(node)) continue;
    node.released = true;
    on_release(node);
    for (const Value operand : node.operands) {
      --slot(operand).uses;
      pending.push_back(&operand.node());
    }
  }
}

void follow_replacement(Value& value) {
  while (const Value replacement = slot(value).replacement) value = replacement;
}

/// For each element of a constant, how many may be computed from it.
constexpr int64_t kFoldingCredit = 16;

int64_t stored_elements(const Op& operation) {
  if (const auto* weight = std::get_if<op::Weight>(&operation)) return weight->tensor.count();
  const auto* constant = std::get_if<op::Constant>(&operation);
  return constant != nullptr ? constant->tensor.count() : 0;
}

void expect_within_limits(const Type& type) {
  limits::expect_axes(type.shape.size(), std::size_t{3} * limits::kAxes);
  double count = 1;
  for (const Dim& size : type.shape)
    count *= static_cast<double>(std::max<int64_t>(size.constant().value_or(1), 1));
  if (count > static_cast<double>(int64_t{1} << limits::kElementBits)) {
    fail(ErrorCode::unsupported, "shape {} has {:g} elements, but Taut takes at most 2^{}",
         type.shape, count, limits::kElementBits);
  }
}

std::vector<Type> types_of(const Values& values) {
  return transformed(values, [](Value value) { return value.type(); });
}

}  // namespace

std::string_view name(const Op& operation) {
  if (const auto* map = std::get_if<op::Map>(&operation)) return row(map->function).name;
  if (const auto* composite = std::get_if<op::Composite>(&operation)) return composite->name();
  return std::visit([](const auto& attributes) { return attributes.kName; }, operation);
}

bool is_for_host(const Op& operation) {
  return std::holds_alternative<op::ReadSizes>(operation) ||
         std::holds_alternative<op::Retype>(operation) ||
         std::holds_alternative<op::RngCounter>(operation) || !regions_of(operation).empty();
}

std::vector<Graph*> regions_of(const Op& operation) {
  if (const auto* branch = std::get_if<op::If>(&operation))
    return {branch->then.get(), branch->otherwise.get()};
  if (const auto* loop = std::get_if<op::Loop>(&operation)) return {loop->body.get()};
  return {};
}

Region Graph::make_region() const {
  auto region = std::make_shared<Graph>();
  region->origins_ = origins_;
  region->eager_rule_ = eager_rule_;
  region->shared_ = shared_;
  return region;
}

Region Graph::make_scratch() const {
  auto scratch = std::make_shared<Graph>();
  scratch->shared_->symbol_count = shared_->symbol_count;
  return scratch;
}

void Graph::reserve_size_name(std::string_view name) {
  if (!name.starts_with(kFreshPrefix)) return;
  int number = 0;
  std::from_chars(name.data() + kFreshPrefix.size(), name.data() + name.size(), number);
  shared_->symbol_count = std::max<int64_t>(shared_->symbol_count, number);
}

Dim Graph::fresh_size(SizeRange range) {
  range.optimum = std::clamp(range.optimum, range.min, range.max);
  return Dim::symbol(format("{}{}", kFreshPrefix, ++shared_->symbol_count), range);
}

bool Graph::pay_for_folding(int64_t count) {
  if (count > shared_->folding_allowance) return false;
  shared_->folding_allowance -= count + kFoldingCredit * count;  // what is folded earns nothing
  shared_->unfolded_elements -= count;
  return true;
}

void Graph::renew_folding_allowance() {
  shared_->folding_allowance = std::max(shared_->folding_allowance, 2 * shared_->unfolded_elements);
}

Values Node::all_results() {
  return transformed(axis_range(0, length(results)), [&](int i) { return result(i); });
}

void Value::set_order(const Axes& order) const {
  slot(*this).type.order = std::ranges::is_sorted(order) ? Axes{} : order;
}

Node& Graph::append(Op operation, Values operands) {
  if (std::ssize(nodes_) >= limits::kOperations)
    fail(ErrorCode::unsupported, "the model makes more than {} operations", limits::kOperations);
  auto node = std::make_unique<Node>();
  for (const Value operand : operands) {
    invariant(operand && &operand.graph() == this, "operands belong to the graph");
  }
  for (Type& type : infer_types(operation, types_of(operands))) {
    expect_within_limits(type);
    node->results.push_back({std::move(type)});
  }
  shared_->folding_allowance += kFoldingCredit * stored_elements(operation);
  shared_->unfolded_elements += stored_elements(operation);
  for (const Value operand : operands) retain(operand);
  if (std::holds_alternative<op::Input>(operation)) inputs_.push_back(node->result());
  if (!operands.empty()) node->origins = origins_;
  node->graph = this;
  node->op = std::move(operation);
  node->operands = std::move(operands);
  return *nodes_.emplace_back(std::move(node));
}

Value Graph::add(Op operation, Values operands) {
  Node& node = append(std::move(operation), std::move(operands));
  const Value better = eager_rule_ && !is_for_host(node.op) ? eager_rule_(node.result()) : Value();
  if (!better) return node.result();
  retain(better);
  release(node, [](const Node&) {});
  --slot(better).uses;
  return better;
}

void Graph::add_output(std::string name, Value value) {
  retain(value);
  outputs_.push_back({std::move(name), value});
}

void Graph::set_output(int position, Value value) {
  retain(value);
  --slot(std::exchange(outputs_[position].value, value)).uses;
}

void Graph::require(Dim zero, const std::string& rule) {
  expect_valid(may_be_zero(zero), "{}", rule);
  const Dim negated = -zero;
  const auto same = [&](const Guard& guard) { return guard.zero == zero || guard.zero == negated; };
  if (zero == 0 || std::ranges::any_of(guards_, same)) return;
  guards_.push_back(
      {zero, origins_.empty() ? rule : format("node {}: {}", quote(origins_.front()), rule)});
}

void Graph::replace(Value old, Value replacement, bool inherits_origins) {
  if (old.element() != replacement.element() || old.shape() != replacement.shape()) {
    fail(ErrorCode::internal, "internal error: {} of type {} was rewritten to {}",
         name(old.node().op), old.type(), replacement.type());
  }
  retain(replacement, std::exchange(slot(old).uses, 0));
  slot(old).replacement = replacement;
  if (old.index() == 0 && replacement.index() == 0 && !replacement.node().operands.empty()) {
    std::vector<std::string>& names = replacement.node().names;
    if (names.size() < old.node().names.size()) std::swap(names, old.node().names);
    names = concatenated(std::move(names), std::exchange(old.node().names, {}));
    if (old.node().named_type) replacement.node().named_type = old.node().named_type;
  }
  constexpr std::size_t kMostOrigins = 64;  // or a long chain that folds up takes quadratic time
  std::vector<std::string>& origins = replacement.node().origins;
  release(old.node(), [&](const Node& absorbed) {
    for (const std::string& origin : absorbed.origins) {
      if (inherits_origins && origins.size() < kMostOrigins) find_or_add(origins, origin);
    }
  });
}

void Graph::rewrite(const Rule& rule) {
  rewrite_nodes([&](Node& node) {
    const Value replacement = rule(node.result());
    if (!replacement) return Values();
    Node& other = replacement.node();
    const bool replaces_all = node.results.size() > 1 && replacement.index() == 0 &&
                              other.results.size() == node.results.size() &&
                              name(other.op) == name(node.op);
    return replaces_all ? other.all_results() : Values{replacement};
  });
}

void Graph::rewrite_nodes(const std::function<Values(Node&)>& rule) {
  std::vector<std::unique_ptr<Node>> pending = std::exchange(nodes_, {});
  for (std::unique_ptr<Node>& owned : pending) {
    Node& node = *nodes_.emplace_back(std::move(owned));
    for (Value& operand : node.operands) follow_replacement(operand);
    if (node.results.empty() || is_for_host(node.op) || is_removable(node)) continue;
    origins_ = node.origins;
    for (int i = 0; const Value replacement : rule(node)) {
      const Value old = node.result(i++);
      const bool is_new = &replacement.node() == nodes_.back().get();
      if (replacement != old)
        replace(old, replacement, is_new && !replacement.node().operands.empty());
    }
  }
  origins_.clear();
  for (Output& output : outputs_) follow_replacement(output.value);
  remove_unused_nodes();
}

void Graph::remove_unused_nodes() {
  for (const auto& node : nodes_) {
    for (Node::Result& result : node->results) result = {std::move(result.type)};
  }
  for (const Output& output : outputs_) ++slot(output.value).uses;
  for (int i = length(nodes_) - 1; i >= 0; --i) {
    Node& node = *nodes_[i];
    node.released = is_removable(node);
    if (node.released) continue;
    for (const Value operand : node.operands) ++slot(operand).uses;
  }
  std::erase_if(nodes_, [](const auto& node) { return node->released; });
}

void Graph::move_inputs_to_front(int count) {
  const Values moved = sublist(inputs_, length(inputs_) - count, length(inputs_));
  std::rotate(inputs_.begin(), inputs_.end() - count, inputs_.end());
  std::stable_partition(nodes_.begin(), nodes_.end(),
                        [&](const auto& node) { return contains(moved, node->result()); });
}

void Graph::remove_inputs(const Values& inputs) {
  for (const Value input : inputs) invariant(input.uses() == 0, "a removed input is unused");
  std::erase_if(inputs_, [&](Value input) { return contains(inputs, input); });
  std::erase_if(nodes_, [&](const auto& node) { return contains(inputs, node->result()); });
}

void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit) {
  visit(graph);
  for (const auto& node : graph.nodes()) {
    for (Graph* region : regions_of(node->op)) for_each_graph(*region, visit);
  }
}

Dims symbols_of(const Graph& graph) {
  Dims found;
  for (const auto& node : graph.nodes()) {
    std::visit(
        [&](const auto& attributes) {
          for_each_size(attributes, [&](Dim size) { collect_variables(size, found); });
        },
        node->op);
  }
  return found;
}

void verify(const Graph& graph) {
  std::unordered_map<Value, int> uses;
  const auto count_use = [&](Value value) {
    const auto found = uses.find(value);
    invariant(found != uses.end(), "a value is defined before it is used");
    ++found->second;
  };
  for (const auto& node : graph.nodes()) {
    std::ranges::for_each(node->operands, count_use);
    const std::vector<Type> types = infer_types(node->op, types_of(node->operands));
    invariant(types.size() == node->results.size(), "a node has the results of its operation");
    for (int i = 0; i < length(types); ++i) {
      const Type& type = node->results[i].type;
      invariant(type.element == types[i].element && type.shape == types[i].shape,
                "a result has the type that its operands give it");
      invariant(std::ranges::is_permutation(type.memory_order(), axis_range(0, type.rank())),
                "a layout orders all the axes");
      uses[node->result(i)] = 0;
    }
    if (const auto* fusion = std::get_if<op::Fusion>(&node->op)) verify(*fusion->region);
    for (const Graph* region : regions_of(node->op)) verify(*region);
  }
  for (const Output& output : graph.outputs()) count_use(output.value);
  for (const auto& [value, count] : uses) invariant(value.uses() >= count, "all uses are counted");
}

}  // namespace taut::ir
