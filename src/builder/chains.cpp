#include "builder/chains.h"

#include <unordered_set>

#include "builder/tuning/sparsity.h"
#include "ir/fusion.h"

namespace taut::builder {
namespace {

using ir::Chain;
using ir::Node;
using ir::Value;

class ChainFinder {
 public:
  explicit ChainFinder(const ir::Graph& fused) : fused_(fused), readers_(fused) {
    for (const auto& node : fused.nodes()) positions_.emplace(node.get(), length(positions_));
  }

  void add(const ChainMatcher& match, const std::set<Chain>& rejected) {
    for (const auto& node : fused_.nodes()) {
      if (!std::holds_alternative<ir::op::Fusion>(node->op) || taken_.contains(node.get()))
        continue;
      const Chain chain = match(*node, readers_);
      if (chain.empty() || rejected.contains(chain) || !can_join(chain)) continue;
      taken_.insert(chain.begin(), chain.end());
      chains_.push_back(chain);
    }
  }

  std::vector<Chain> take() {
    std::ranges::sort(chains_, {}, [&](const Chain& chain) { return positions_.at(chain.back()); });
    return std::move(chains_);
  }

 private:
  /// All links run where the last one did, so nothing before that may need their results.
  bool can_join(const Chain& chain) const {
    const auto can_wait = [&](Node* reader) {
      return reader == nullptr || contains(chain, reader) ||
             positions_.at(reader) > positions_.at(chain.back());
    };
    // The last may store parts of concatenations, which no link reads.
    const auto can_store = [&](Value result) {
      return ir::buffer_owner(result) == result ||
             (&result.node() == chain.back() &&
              ir::is_any<ir::op::Allocate>(ir::buffer_owner(result)));
    };
    return std::ranges::all_of(chain, [&](Node* link) {
      return !taken_.contains(link) && find_sparse_operand(*link) < 0 &&
             packing_of(*link) == packing_of(*chain[0]) &&
             std::ranges::all_of(link->all_results(), can_store) &&
             std::ranges::all_of(link->all_results(), [&](Value result) {
               return std::ranges::all_of(readers_.of(result), can_wait);
             });
    });
  }

  static Value packing_of(const Node& link) {
    return ir::skipped_rows_of(fusion_of(link)) ? link.operands[0] : Value();
  }

  const ir::Graph& fused_;
  ir::Readers readers_;
  std::unordered_map<const Node*, int> positions_;
  std::unordered_set<const Node*> taken_;
  std::vector<Chain> chains_;
};

using Copies = std::unordered_map<Value, Value>;

Node& copy_node(Node& node, ir::Graph& graph, Copies& copies) {
  Node& copy =
      graph.append(node.op, transformed(node.operands, [&](Value x) { return copies.at(x); }));
  copy.origins = node.origins;
  copy.watchables = node.watchables;
  for (int i = 0; i < length(node.results); ++i) {
    copy.result(i).set_order(node.results[i].type.order);
    copies[node.result(i)] = copy.result(i);
  }
  return copy;
}

void add_chain(const Chain& chain, const ir::Readers& readers, ir::Graph& graph, Copies& copies) {
  ir::op::Fusion joined{.domain = fusion_of(*chain.back()).domain,
                        .indices = {},
                        .destinations = {},
                        .region = std::make_shared<ir::Graph>()};
  Copies inner;
  ir::Values operands;
  ir::Values results;
  const auto is_link = [&](Node* node) { return contains(chain, node); };
  for (Node* link : chain) {
    const ir::op::Fusion& fusion = fusion_of(*link);
    const ir::Values& inputs = fusion.region->inputs();
    const ir::Values updated = sublist(link->operands, length(inputs), length(link->operands));
    for (int i = 0; i < length(inputs); ++i) {
      if (inner.contains(link->operands[i])) continue;
      inner[link->operands[i]] = joined.region->add(inputs[i].node().op);
      operands.push_back(copies.at(link->operands[i]));
    }
    const int shift = length(operands) - length(inputs);
    for (const Value buffer : updated) {
      inner[buffer] = joined.region->add(ir::op::Allocate{buffer.type()});
      operands.push_back(copies.at(buffer));
    }
    copy_node(*link, *joined.region, inner);
    for (const Value result : link->all_results()) {
      if (std::ranges::all_of(readers.of(result), is_link)) continue;
      results.push_back(result);
      joined.indices.push_back(fusion.indices[result.index()]);
      ir::op::Destination& to =
          joined.destinations.emplace_back(fusion.destinations[result.index()]);
      Value stored = inner.at(result);
      if (to.is_in_place()) {
        to.buffer += shift;
        const Dims& part = fusion.region->outputs()[result.index()].value.shape();
        stored =
            joined.region->add(ir::op::Slice{to.starts, Shape(part.size(), 1), part}, {stored});
      }
      joined.region->add_output("", stored);
    }
  }
  Node& node = graph.append(joined, operands);
  for (const Node* link : chain) {
    for (const std::string& origin : link->origins) find_or_add(node.origins, origin);
  }
  for (int i = 0; i < length(results); ++i) {
    copies[results[i]] = node.result(i);
    for (ir::Watchable tensor : results[i].node().watchables) {
      if (std::exchange(tensor.result, i) == results[i].index()) node.watchables.push_back(tensor);
    }
  }
}

ir::Values results_of(const ir::op::Fusion& chain) {
  return transformed(chain.region->outputs(),
                     [](const ir::Output& output) { return view_base(output.value); });
}

}  // namespace

std::vector<Chain> find_chains(const ir::Graph& fused, const Target& target,
                               const std::set<Chain>& rejected) {
  ChainFinder finder(fused);
  for (const ChainMatcher& match : target.chain_matchers()) finder.add(match, rejected);
  return finder.take();
}

std::unique_ptr<ir::Graph> join_chains(const ir::Graph& fused, const std::vector<Chain>& chains) {
  std::unordered_map<const Node*, const Chain*> chain_of;
  for (const Chain& chain : chains) {
    for (const Node* link : chain) chain_of[link] = &chain;
  }
  const ir::Readers readers(fused);
  auto joined = std::make_unique<ir::Graph>();
  for (const Guard& guard : fused.guards()) joined->require(guard.zero, guard.rule);
  Copies copies;
  for (const Value input : fused.inputs()) copy_node(input.node(), *joined, copies);
  for (const auto& node : fused.nodes()) {
    if (const auto found = chain_of.find(node.get()); found != chain_of.end()) {
      if (found->second->back() == node.get()) add_chain(*found->second, readers, *joined, copies);
    } else if (!copies.contains(node->result())) {
      copy_node(*node, *joined, copies);
    }
  }
  for (const ir::Output& output : fused.outputs())
    joined->add_output(output.name, copies.at(output.value));
  return joined;
}

std::vector<Node*> chain_nodes(const ir::Graph& joined) {
  std::vector<Node*> found;
  for (const auto& node : joined.nodes()) {
    const auto* fusion = std::get_if<ir::op::Fusion>(&node->op);
    if (fusion != nullptr && !ir::links_of(*fusion).empty()) found.push_back(node.get());
  }
  return found;
}

ir::Values intermediates_of(const ir::op::Fusion& chain) {
  ir::Values found;
  for (Node* link : ir::links_of(chain))
    found = concatenated(std::move(found), link->all_results());
  const ir::Values results = results_of(chain);
  std::erase_if(found, [&](Value x) { return contains(results, x); });
  return found;
}

loop::Nest Link::renumbered(loop::Nest nest) const {
  for (loop::Instruction& instruction : nest.code) {
    if (instruction.buffer >= 0) instruction.buffer = buffers[instruction.buffer];
  }
  return nest;
}

bool Link::reads_only_weights_beside(int operand) const {
  return std::ranges::all_of(axis_range(0, length(problem.is_weight)),
                             [&](int i) { return i == operand || problem.is_weight[i]; });
}

std::vector<std::pair<int, int>> one_at_a_time(int firsts, int lasts) {
  std::vector<std::pair<int, int>> pairs;
  for (int i = 0; i < std::max(firsts, lasts); ++i) {
    if (i < firsts) pairs.emplace_back(i, 0);
    if (i < lasts && i > 0) pairs.emplace_back(0, i);
  }
  return pairs;
}

std::vector<Link> links_of(const Problem& chain) {
  const ir::Values all =
      concatenated(concatenated(chain.fusion.region->inputs(), results_of(chain.fusion)),
                   intermediates_of(chain.fusion));
  return transformed(ir::links_of(chain.fusion), [&](Node* node) {
    Link link{{fusion_of(*node), {}, chain.sizes}, {}};
    const ir::Values inputs = inputs_of(*node);
    for (const Value x : concatenated(inputs, node->all_results())) {
      const auto number = static_cast<int>(std::ranges::find(all, x) - all.begin());
      if (link.buffers.size() < inputs.size())
        link.problem.is_weight.push_back(number < length(chain.is_weight) &&
                                         chain.is_weight[number]);
      link.buffers.push_back(number);
    }
    return link;
  });
}

}  // namespace taut::builder
