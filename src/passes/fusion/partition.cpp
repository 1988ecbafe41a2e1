// Greedy producer-consumer fusion. Each node joins the newest group that it depends on, or opens a
// new one, so running the groups in the order that they were opened is always valid. Views, and
// cheap nodes with one user, join no group: each group that needs one computes it inline.
#include "ir/index_arithmetic.h"
#include "ir/views.h"
#include "passes/fusion/concatenations.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/rows.h"
#include "passes/patterns.h"
#include "passes/quantization/fusion_rules.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

// In operands. They bound a kernel's arguments, its compile time, and the depth of walks over it.
constexpr int kLargestGroup = 240;
constexpr int kLargestInlined = 48;

bool is_anchor(Value value) {
  return is_contraction(value) || is_opaque(value) || ir::is_any<op::WindowReduce>(value);
}

bool is_costly(Value value) {
  const auto* mapped = value.as<op::Map>();
  if (mapped == nullptr) return false;
  const ir::FunctionRow& function = row(mapped->function);
  return (function.integer == nullptr && function.arity == 1) || value.is(Function::power) ||
         value.is(Function::divide);
}

/// The values that an elementwise node or a reduction reads whole, so that it could join their
/// group.
std::unordered_set<Value> find_continued(const Graph& graph) {
  std::unordered_set<Value> continued;
  for (int i = length(graph.nodes()) - 1; i >= 0; --i) {
    const Value user = graph.nodes()[i]->result();
    if (is_elementwise(user) || reduced_axes(user) ||
        (is_rearrangement(user) && continued.contains(user)))
      continued.insert(user.node().operands.begin(), user.node().operands.end());
  }
  return continued;
}

/// The casts of 16-bit inputs to float32 that nothing needs in memory. Storing one would only copy
/// the input.
std::unordered_set<Value> find_widened_inputs(const Graph& graph) {
  std::unordered_set<Value> casts;
  for (const auto& node : graph.nodes()) {
    const Value value = node->result();
    if (ir::is_any<op::Cast>(value) && value.element() == DataType::float32 &&
        is_half(value.operand().element()) && ir::is_any<op::Input>(view_base(value.operand())))
      casts.insert(value);
    if (!is_contraction(value) && !is_opaque(value) && !ir::is_any<op::Place, op::Unpack>(value))
      continue;
    for (const Value operand : node->operands) casts.erase(view_base(operand));
  }
  return casts;
}

/// Whether it cuts the border from a dense convolution's pixel shuffle, perhaps after a bias.
bool crops_shuffle(Value value, Value anchor) {
  const auto* crop = value.as<op::Slice>();
  const auto* conv = anchor.as<op::Conv>();
  return crop != nullptr && conv != nullptr && conv->groups == 1 && !is_stem(anchor) &&
         conv->window.rank() > 1 && product(conv->window.size) != 1 &&
         crop->steps == Shape(value.rank(), 1) && value.rank() == anchor.rank() &&
         sublist(value.shape(), 0, 2) == sublist(value.operand().shape(), 0, 2) &&
         value.operand().shape() != anchor.shape() &&
         2 * optimum(value.type().count()) >= optimum(anchor.type().count());
}

/// What computing a value inline would take.
struct Needs {
  int newest_group = -1;
  int size = 0;
  bool costly = false;
};

/// What a group can still take.
struct Capacity {
  enum class Kind : std::uint8_t {
    elementwise,  ///< Elementwise nodes, or a first reduction.
    reduction,    ///< Elementwise nodes, and reductions over `reduced_axes`.
    epilogue,     ///< Elementwise nodes, after an anchor.
    closed,
  };

  Kind kind;
  Axes reduced_axes = {};
  int size = 0;
  bool has_mixed_rows = false;
};

class Partitioner {
 public:
  Partitioner(const Graph& graph, const std::unordered_set<Value>& recomputed, bool crops_stores)
      : recomputed_(recomputed),
        crops_stores_(crops_stores),
        sole_users_(find_sole_users(graph)),
        continued_(find_continued(graph)),
        widened_inputs_(find_widened_inputs(graph)) {
    // States are overwritten last, when nothing needs their old contents.
    for (const bool overwrites : {false, true}) {
      for (const auto& node : graph.nodes()) {
        if (overwrites_state(node->result()) == overwrites) assign(node->result());
      }
    }
  }

  FusionGroups take() { return std::move(result_); }

 private:
  using Kind = Capacity::Kind;

  void assign(Value value) {
    Needs needs{.size = length(value.node().operands), .costly = is_costly(value)};
    for (const Value operand : value.node().operands) {
      const Needs& more = needs_.at(operand);
      needs = {std::max(needs.newest_group, more.newest_group), needs.size + more.size,
               needs.costly || more.costly};
    }
    if (crops_stores_ && is_view(value)) note_crop(value, needs.newest_group);
    // It becomes part of a position, which is nearly free.
    const bool is_index = needs.newest_group < 0 && serves_as_index(value);
    if (is_index) needs = {};
    const bool can_inline = is_index || may_inline(value, needs);
    const bool must_inline =
        is_view(value) || value.node().operands.empty() || is_never_stored(value) ||
        recomputed_.contains(value) || widened_inputs_.contains(value) ||
        (can_inline && (waits_for_user(value, needs) || waits_for_sum(value, needs)));
    if (!must_inline && join(value, needs)) return;
    if (must_inline || can_inline) {
      needs_[value] = needs;
    } else {
      open_group(value, needs);
    }
  }

  void note_crop(Value view, int group) {
    if (!computed_index(view.operand(), group)) return;
    FusionGroup& own = result_.groups[group];
    if (!crops_shuffle(view, own.members[0])) return;
    crops_.insert(view);
    own.is_cropped = true;
  }

  void open_group(Value value, const Needs& needs) {
    FusionGroup group{reduced_axes(value) ? value.operand().shape() : value.shape()};
    if (const auto* place = value.as<op::Place>()) {
      group.domain = value.operand(1).shape();
      group.parts = {{value, value.operand(1), place->starts, index_variables(group.domain)}};
    }
    const bool is_whole = !group.parts.empty() || hand_out_parts(value);
    const int number = length(result_.groups);
    if (is_whole) result_.wholes.insert(value);
    const bool is_closed = is_whole || is_opaque(value);
    capacities_.push_back(
        {is_closed ? Kind::closed : (is_anchor(value) ? Kind::epilogue : Kind::elementwise)});
    const Dims domain_index = index_variables(group.domain);
    result_.groups.push_back(std::move(group));
    add_member(value, number, ir::repeated_index(domain_index, value.shape()), needs);
    for (int i = 1; i < length(value.node().results); ++i) {
      const Value other = value.node().result(i);
      add_member(other, number, Dims(other.rank(), 0), needs);
    }
  }

  /// Whether it is arithmetic on positions, and leads only to a gather's indices.
  bool serves_as_index(Value value) const {
    if (value.element() != DataType::int64) return false;
    for (; ir::as_index_expression(value); value = sole_users_.at(value)) {
      if (!sole_users_.contains(value)) return false;
      const Value user = sole_users_.at(value);
      if (ir::is_any<op::Gather>(user)) return user.operand() != value;
    }
    return false;
  }

  /// Whether it expands its operand for a user that will run in a later group.
  bool waits_for_user(Value value, const Needs& needs) const {
    const Value user = expands_operand(value) ? sole_user(value) : Value();
    if (!is_elementwise(user)) return static_cast<bool>(user);
    return std::ranges::any_of(user.node().operands, [&](Value other) {
      while (!needs_.contains(other) && !other.node().operands.empty()) other = other.operand();
      return needs_.contains(other) && needs_.at(other).newest_group > needs.newest_group;
    });
  }

  /// Whether it is a square for a reduction that cannot join its operand's group. Squares need
  /// float32, so the operand is better stored, and often it is anyway.
  bool waits_for_sum(Value value, const Needs& needs) const {
    return is_square(value) && reduced_axes(sole_user(value)) && needs.newest_group >= 0 &&
           capacities_[needs.newest_group].kind == Kind::epilogue;
  }

  /// Beyond any views. Null if there are several.
  Value sole_user(Value value) const {
    do {
      const auto found = sole_users_.find(value);
      if (found == sole_users_.end()) return {};
      value = found->second;
    } while (is_view(value));
    return value;
  }

  bool has_room(int group, int size) const {
    return capacities_[group].kind != Kind::closed &&
           capacities_[group].size + size <= kLargestGroup;
  }

  /// Lets the groups that compute the operands of a concatenation of activations store them into
  /// it, and opens groups for the other operands. False if it is better computed as a whole.
  bool hand_out_parts(Value value) {
    const auto* concat = value.as<op::Concat>();
    if (concat == nullptr || !(is_float(value.element()) || is_quantized(value.element())))
      return false;
    std::vector<std::pair<int, Part>> parts;
    std::vector<Part> others;
    Dims starts(value.rank(), 0);
    for (const Value operand : value.node().operands) {
      const int group = needs_.at(operand).newest_group;
      const auto index = computed_index(operand, group);
      if (index && has_room(group, 1)) {
        parts.emplace_back(group, Part{value, operand, starts, *index});
      } else {
        others.push_back({value, operand, starts, index_variables(operand.shape())});
      }
      starts[concat->axis] = starts[concat->axis] + operand.size(concat->axis);
    }
    const std::vector<FusionGroup> copies = group_by_shape(others);
    if (!copies.empty() && (continued_.contains(value) || !gains_from_parts(value, length(copies))))
      return false;
    result_.groups = concatenated(std::move(result_.groups), copies);
    capacities_.resize(result_.groups.size(), {Kind::closed});
    for (const auto& [group, part] : parts) {
      result_.groups[group].parts.push_back(part);
      ++capacities_[group].size;
    }
    return true;
  }

  void add_member(Value value, int group, Dims index, const Needs& needs) {
    Capacity& capacity = capacities_[group];
    capacity.size += needs.size;
    if (const auto axes = reduced_axes(value))
      capacity = {Kind::reduction, *axes, capacity.size, capacity.has_mixed_rows};
    result_.groups[group].members.push_back(value);
    result_.members[value] = {group, std::move(index)};
    needs_[value] = {.newest_group = group};
  }

  bool join(Value value, const Needs& needs) {
    const int group = needs.newest_group;
    if (group < 0 || !has_room(group, needs.size)) return false;
    auto index =
        is_elementwise(value) ? elementwise_index(value, group) : reduction_index(value, group);
    if (!index && is_elementwise(value) && may_mix_rows(group, needs)) {
      index = elementwise_index(value, group, true);
      capacities_[group].has_mixed_rows = index.has_value();
    }
    if (index) add_member(value, group, *index, needs);
    return index.has_value();
  }

  const Membership* membership(Value value, int group) const {
    const auto found = result_.members.find(view_base(value));
    return found != result_.members.end() && found->second.group == group ? &found->second
                                                                          : nullptr;
  }

  /// The element of `value` that the group computes at one point of its domain, if `value` is a
  /// member, or a rearrangement or a crop of one.
  std::optional<Dims> computed_index(Value value, int group) const {
    const Membership* base = membership(value, group);
    if (base == nullptr) return std::nullopt;
    Values chain;
    for (; is_rearrangement(value) || crops_.contains(value); value = value.operand())
      chain.push_back(value);
    if (is_view(value)) return std::nullopt;
    return std::accumulate(chain.rbegin(), chain.rend(), base->index,
                           [](const Dims& index, Value view) { return result_index(view, index); });
  }

  std::optional<Dims> elementwise_index(Value value, int group, bool mixes_rows = false) const {
    const Dims& domain = result_.groups[group].domain;
    const Values& operands = value.node().operands;
    std::optional<Dims> index;
    Value leader;
    for (const Value operand : operands) {
      if (index || operand.shape() != value.shape()) continue;
      index = computed_index(operand, group);
      if (index) leader = operand;
    }
    if (!index && capacities_[group].kind == Kind::reduction && value.shape() == domain)
      index = index_variables(domain);
    if (!index) return std::nullopt;

    const auto is_available = [&](Value operand) {
      if (operand == leader || needs_.at(operand).newest_group < group) return true;
      const Dims at = ir::repeated_index(*index, operand.shape());
      if (mixes_rows) {
        const Dims columns = permuted(index_variables(domain), capacities_[group].reduced_axes);
        return stays_in_row(result_, group, columns, operand, at);
      }
      const Membership* base = membership(operand, group);
      return base != nullptr && base_index(operand, at) == base->index;
    };
    return std::ranges::all_of(operands, is_available) ? index : std::nullopt;
  }

  /// Whether the group could take a node that reads other elements of a row. Only one may: each
  /// would multiply the code of those before it.
  bool may_mix_rows(int group, const Needs& needs) const {
    constexpr int64_t kLongestRow = 512;
    constexpr int kMostOperands = 40;
    const Capacity& capacity = capacities_[group];
    return capacity.kind == Kind::reduction && !capacity.has_mixed_rows &&
           capacity.size + needs.size <= kMostOperands &&
           product(permuted(result_.groups[group].domain, capacity.reduced_axes)).max() <=
               kLongestRow;
  }

  std::optional<Dims> reduction_index(Value value, int group) const {
    const Capacity& capacity = capacities_[group];
    const Dims& domain = result_.groups[group].domain;
    const auto axes = reduced_axes(value);
    const bool compatible = capacity.kind == Kind::elementwise ||
                            (capacity.kind == Kind::reduction && capacity.reduced_axes == axes);
    const Dims domain_index = index_variables(domain);
    if (!axes || !compatible || value.operand().shape() != domain ||
        computed_index(value.operand(), group) != domain_index) {
      return std::nullopt;
    }
    return ir::repeated_index(domain_index, value.shape());
  }

  bool may_inline(Value value, const Needs& needs) const {
    // A check gets a step of its own, so that the run can tell what has failed.
    if (is_view(value) || is_anchor(value) || ir::is_any<op::Place, op::CheckOverflow>(value) ||
        reduced_axes(value) || needs.size > kLargestInlined)
      return false;
    const Value user = sole_user(value);
    if (!user || is_never_stored(user) || recomputed_.contains(user) || overwrites_state(user))
      return false;
    const Value pulled = reduced_axes(user) ? user.operand() : user;
    const bool repeated = optimum(pulled.type().count()) > 2 * optimum(value.type().count());
    // Such as a cache's new row, which would be computed for each of the old ones too.
    constexpr int64_t kMostLookups = 32;
    if (ir::is_any<op::Gather>(user) && view_base(user.operand()) == value &&
        optimum(user.type().count()) > kMostLookups * optimum(value.type().count()))
      return false;
    const bool expands_for_pool = expands_operand(value) && ir::is_any<op::WindowReduce>(user);
    return (expands_for_pool || !is_anchor(user)) && !(repeated && needs.costly);
  }

  const std::unordered_set<Value>& recomputed_;
  bool crops_stores_;
  std::unordered_map<Value, Value> sole_users_;
  std::unordered_set<Value> continued_, widened_inputs_, crops_;
  std::unordered_map<Value, Needs> needs_;
  std::vector<Capacity> capacities_;  ///< Of each group.
  FusionGroups result_;
};

}  // namespace

FusionGroups partition(const Graph& graph, const std::unordered_set<Value>& recomputed,
                       bool crops_stores) {
  return Partitioner(graph, recomputed, crops_stores).take();
}

}  // namespace taut::passes
