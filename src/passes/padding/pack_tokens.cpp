// Padding-free batching, as in ByteTransformer (Zhai et al., 2023, arXiv:2210.03052). The tokens
// that matter are gathered to the front, and the others follow them. Shapes stay those of the whole
// batch, with 1 for the sequences and all tokens for the positions. So only the device knows the
// count, and nothing changes on the host from one batch to the next.
#include <map>

#include "ir/algorithms.h"
#include "ir/composites/nonzero.h"
#include "ir/views.h"
#include "passes/padding/padding.h"
#include "passes/padding/token_region.h"
#include "passes/patterns.h"

namespace taut::passes {
namespace {

using Use = std::pair<Value, Value>;  ///< A user, and its operand.

/// Whether all of the region's kernels can skip, and have enough work to gain by it.
bool gains_from_packing(const Graph& graph, const TokenRegion& region, const SkipsPadding& skips) {
  double multiplications = 0;
  std::vector<DataType> types;
  for (const auto& node : graph.nodes()) {
    const Value value = node->result();
    if (!is_contraction(value) || !region.contains(value)) continue;
    find_or_add(types, value.operand().element());
    if (!ir::is_any<op::Dot>(value)) continue;
    if (!is_constant(value.operand(1)) || value.operand(1).type().count() == 0) return false;
    multiplications += static_cast<double>(optimum(value.type().count())) *
                       static_cast<double>(optimum(value.operand(1).size(0)));
  }
  return std::ranges::all_of(types, [&](DataType type) { return skips(type, multiplications); });
}

/// Whether `user` takes one position from each sequence, such as the first.
bool picks_one_position(const TokenRegion& region, Value user) {
  const auto* slice = user.as<op::Slice>();
  if (slice == nullptr) return false;
  const TokenAxes axes = region.axes_of(user.operand());
  return (!axes.are_merged() || region.sequences() == 1) && slice->shape[axes.position] == 1;
}

/// The uses of the region's values outside it, or nothing if one of them may need every token.
std::optional<std::vector<Use>> find_exits(const Graph& graph, const TokenRegion& region) {
  std::vector<Use> exits;
  for (const auto& node : graph.nodes()) {
    const Value user = node->result();
    if (region.contains(user)) continue;
    for (const Value operand : node->operands) {
      if (!region.contains(operand)) continue;
      if (!region.token_filter(user, operand) && !picks_one_position(region, user))
        return std::nullopt;
      exits.emplace_back(user, operand);
    }
  }
  const auto is_inside = [&](const ir::Output& output) { return region.contains(output.value); };
  if (std::ranges::any_of(graph.outputs(), is_inside)) return std::nullopt;
  return exits;
}

/// The tokens that an exit reads, as bool that broadcasts to [sequences, length].
Value needed_tokens(const TokenRegion& region, Value user, Value operand) {
  Graph& graph = user.graph();
  const TokenAxes axes = region.axes_of(operand);
  if (const auto* slice = user.as<op::Slice>())
    return equal(iota(graph, region.length(), 1, 2), number(graph, slice->starts[axes.position]));
  const Value filter = region.as_token_matrix(region.token_filter(user, operand), axes);
  if (user.is(Function::multiply)) return logical_not(equal(filter, 0));
  return user.operand(1) == operand ? filter : logical_not(filter);
}

/// As bool [sequences, length]. A query that sees no visible key averages the hidden ones, so a
/// sequence that may have such a query is kept whole.
Value kept_tokens(const TokenRegion& region, const std::vector<Use>& exits, bool is_causal) {
  const auto any_in_sequence = [](Value flags) {
    return less(0, reduce(Reduction::max, cast(flags, DataType::int32), {1}));
  };
  const Value hidden = region.hidden_tokens(kInvisibleBias);
  Value kept = logical_not(hidden);
  Value is_whole = logical_not(any_in_sequence(kept));
  for (const auto& [user, operand] : exits) kept = kept | needed_tokens(region, user, operand);
  if (is_causal) is_whole = is_whole | any_in_sequence(kept & hidden);
  return kept | is_whole;
}

class Packer {
 public:
  Packer(const TokenRegion& region, Value kept)
      : region_(region), graph_(kept.graph()), tokens_(kept.type().count()), kept_(kept) {
    const Value flags = flattened(kept);
    const Value kept_so_far = running(Reduction::sum, cast(flags, DataType::int32), 0);
    places_ = maximum(kept_so_far - 1, 0);
    const Value by_sequence = pick(reshape(kept_so_far, kept.shape()), 1, region.length() - 1);
    skipped_ = cast(iota(graph_, region.sequences() + 1) * number(graph_, region.length()),
                    DataType::int32) -
               pad_axis(by_sequence, 0, 1, 0);
    const Value both =
        graph_.add(op::NonZero{tokens_}, {ir::concat({flags, logical_not(flags)}, 0)});
    sources_ = remainder(both, number(graph_, tokens_));
  }

  /// Adds the region, and all that follows it, again at the end of the graph.
  void run(const std::vector<ir::Node*>& nodes) {
    for (ir::Node* node : nodes) {
      graph_.set_origins(node->origins);
      if (region_.contains(node->result())) {
        packed_[node->result()] = pack_node(node->result());
      } else if (region_.follows_attention(node->result())) {
        copy_node(*node);
      }
    }
    graph_.set_origins({});
    for (int i = 0; i < length(graph_.outputs()); ++i)
      graph_.set_output(i, unpacked(graph_.outputs()[i].value));
    graph_.remove_unused_nodes();
  }

 private:
  /// The token axes first, and the others in their order.
  static Axes tokens_first(TokenAxes axes, int rank) {
    Axes order{axes.sequence};
    for (const int axis : concatenated({axes.position}, axis_range(0, rank)))
      find_or_add(order, axis);
    return order;
  }

  Dims packed_shape(Dims shape, TokenAxes axes) const {
    shape[axes.sequence] = 1;
    shape[axes.position] = tokens_;
    return shape;
  }

  /// Takes the tokens of `x` that `indices` name, into a value of that shape.
  Value take_tokens(Value x, TokenAxes axes, Value indices, const Dims& shape) const {
    const Axes order = tokens_first(axes, x.rank());
    const Dims moved = permuted(shape, order);
    const Dims rows =
        concatenated({tokens_}, sublist(moved, axes.are_merged() ? 1 : 2, length(moved)));
    const Value taken = gather(reshape(transpose(x, order), rows), 0, {indices});
    return transpose(reshape(taken, moved), inverse(order));
  }

  /// An operand that is the same for all tokens stays as it is.
  Value packed(Value x, TokenAxes axes) {
    if (region_.contains(x)) return packed_.at(x);
    x = unpacked(x);
    if (x.rank() == 0 || (x.size(axes.sequence) == 1 && x.size(axes.position) == 1)) return x;
    Value& entry = entries_[x][{axes.sequence, axes.position}];
    if (entry) return entry;
    Dims whole = x.shape();
    whole[axes.sequence] = region_.sequences();
    whole[axes.position] = axes.are_merged() ? tokens_ : region_.length();
    return entry = take_tokens(broadcast_to(x, whole), axes, sources_, packed_shape(whole, axes));
  }

  /// What stands for a value of the old graph. Tokens that were not kept are zeros.
  Value unpacked(Value x) {
    if (copies_.contains(x)) return copies_.at(x);
    if (!region_.contains(x)) return x;
    const TokenAxes axes = region_.axes_of(x);
    return copies_[x] = select(TokenRegion::along_token_axes(kept_, axes, x.rank()),
                               take_tokens(packed_.at(x), axes, places_, x.shape()), 0);
  }

  Value pack_node(Value value) {
    const TokenAxes axes = region_.axes_of(value);
    Values operands = value.node().operands;
    for (int i = 0; i < length(operands); ++i) {
      operands[i] = i < token_operands(value)
                        ? packed(operands[i], region_.axes_of_operand(value, axes))
                        : unpacked(operands[i]);
    }
    if (ir::is_any<op::Attention>(value)) {
      operands[op::Attention::kBias] = packed(region_.mask(), {.sequence = 0, .position = 3});
      operands.push_back(skipped_);
    }
    ir::Op operation = value.node().op;
    std::visit(
        [&](auto& own) {
          if constexpr (requires { own.shape = Dims(); }) own.shape = packed_shape(own.shape, axes);
        },
        operation);
    return graph_.add(std::move(operation), operands);
  }

  void copy_node(ir::Node& node) {
    ir::Node& copy =
        graph_.append(node.op, transformed(node.operands, [&](Value x) { return unpacked(x); }));
    copy.names = node.names;
    copy.named_type = node.named_type;
    for (int i = 0; i < length(node.results); ++i) copies_[node.result(i)] = copy.result(i);
  }

  const TokenRegion& region_;
  Graph& graph_;
  Dim tokens_;
  Value kept_;
  Value sources_;  ///< For each packed token, where it came from.
  Value places_;   ///< For each kept token, where it goes.
  Value skipped_;  ///< As op::Attention takes it.
  std::unordered_map<Value, Value> packed_, copies_;
  std::unordered_map<Value, std::map<std::pair<int, int>, Value>> entries_;
};

bool pack_region(Graph& graph, Value mask, const SkipsPadding& skips) {
  if (mask.type().count().min() <= 0) return false;
  const TokenRegion region(graph, mask);
  const auto exits = find_exits(graph, region);
  if (!exits || !gains_from_packing(graph, region, skips)) return false;
  const auto nodes = transformed(graph.nodes(), [](const auto& node) { return node.get(); });
  const bool is_causal = std::ranges::any_of(nodes, [&](ir::Node* node) {
    const auto* attention = node->result().as<op::Attention>();
    return attention != nullptr && attention->causal && region.contains(node->result());
  });
  graph.set_origins(mask.node().origins);
  Packer(region, kept_tokens(region, *exits, is_causal)).run(nodes);
  return true;
}

}  // namespace

void pack_tokens(Graph& graph, const SkipsPadding& skips) {
  // Packing one region replaces the nodes after it, so the masks are found again.
  const auto pack_one = [&] {
    return std::ranges::any_of(find_padding_masks(graph),
                               [&](Value mask) { return pack_region(graph, mask, skips); });
  };
  if (!pack_one()) return;
  while (pack_one()) continue;
  simplify(graph);
}

}  // namespace taut::passes
