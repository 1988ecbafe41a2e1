// A score region is the part of an attention's bias that varies with both the query and the key,
// such as the sum of two decomposed position biases, or a gather from relative positions. It ends
// at tensors that are smaller than that, which stay in memory.
#include "passes/fusion/fusion.h"
#include "passes/patterns.h"

namespace taut::passes {
namespace {

// In operations for each score. A kernel's own softmax takes about five.
constexpr int kMostOfOwnBias = 16;
/// What heads or layers share is computed once if it is stored, but for each of them if it is not.
constexpr int kMostOfSharedBias = 5;

/// Whether a kernel can compute one element of it in a few instructions.
bool is_cheap_per_score(Value value) {
  return is_view(value) || ir::is_any<op::Cast, op::KeepFp32, op::Gather, op::Pad>(value) ||
         maps_any(value, {Function::add, Function::subtract, Function::multiply, Function::negate,
                          Function::abs, Function::min, Function::max, Function::select,
                          Function::less, Function::less_equal, Function::equal, Function::bit_and,
                          Function::bit_or, Function::bit_xor}) ||
         (value.is(Function::divide) && is_float(value.element()) && is_scalar(value.operand(1)));
}

/// Follows the biases back from the attentions that read them.
class RegionFinder {
 public:
  explicit RegionFinder(const Graph& graph) {
    for (int i = length(graph.nodes()) - 1; i >= 0; --i) visit(graph.nodes()[i]->result());
  }

  std::unordered_set<Value> take() { return std::move(found_); }

 private:
  /// Of the attention that reads a value, at the optimum sizes.
  struct Reader {
    int64_t each_head = 0;  ///< Queries times keys.
    int64_t all = 0;        ///< Those of all heads and sequences, in all the attentions.
    int uses = 0;           ///< Of the value, by nodes that can recompute it.
  };

  void visit(Value value) {
    if (ir::is_any<op::Attention>(value)) {
      if (length(value.node().operands) <= op::Attention::kBias) return;
      const Value bias = value.operand(op::Attention::kBias);
      if (bias.size(2) == 1 || bias.size(3) == 1) return;
      const int64_t each_head = optimum(bias.size(2) * bias.size(3));
      return reach(bias, {each_head, each_head * optimum(value.size(0) * value.size(1))}, true);
    }
    const auto known = readers_.find(value);
    if (known == readers_.end()) {
      // What looks for a mask's visible keys can recompute the mask too.
      if (maps_any(value, {Function::less_equal, Function::equal}))
        ++readers_[value.operand(0)].uses;
      return;
    }
    if (known->second.uses != value.uses() || known->second.each_head == 0) return;
    const Reader reader = known->second;
    if (!is_view(value)) {
      const bool is_shared = optimum(value.type().count()) < reader.all;
      const int most = is_shared ? kMostOfSharedBias : kMostOfOwnBias;
      if (!is_in_region(value, reader) || !(adds_mask(value, reader) || fits(value, reader, most)))
        return;
      found_.insert(value);
    }
    // What a gather picks from is not one element for each score.
    const int first = ir::is_any<op::Gather>(value) ? 1 : 0;
    for (int i = first; i < length(value.node().operands); ++i) reach(value.operand(i), reader);
  }

  void reach(Value value, const Reader& reader, bool is_new_reader = false) {
    Reader& known = readers_[value];
    const int64_t all = is_new_reader ? known.all + reader.all : std::max(known.all, reader.all);
    known = {reader.each_head, all, known.uses + 1};
  }

  /// Its size tells whether it spans both the queries and the keys. A wrong guess only costs time.
  static bool is_in_region(Value value, const Reader& reader) {
    return is_cheap_per_score(value) && optimum(value.type().count()) % reader.each_head == 0;
  }

  /// Whether it adds something small, such as a padding mask. If a large bias is stored without
  /// that, it has no huge values, and so may have 16 bits.
  static bool adds_mask(Value value, const Reader& reader) {
    return value.is(Function::add) && std::ranges::any_of(value.node().operands, [&](Value x) {
             return optimum(view_base(x).type().count()) < reader.each_head;
           });
  }

  /// Whether the region from `value` down has at most so many operations.
  static bool fits(Value value, const Reader& reader, int most) {
    std::unordered_set<Value> seen;
    for (Values pending{value}; !pending.empty();) {
      const Value next = view_base(pending.back());
      pending.pop_back();
      if (!is_in_region(next, reader) || !seen.insert(next).second) continue;
      if (length(seen) > most) return false;
      const Values& operands = next.node().operands;
      pending.insert(pending.end(), operands.begin() + (ir::is_any<op::Gather>(next) ? 1 : 0),
                     operands.end());
    }
    return true;
  }

  std::unordered_map<Value, Reader> readers_;
  std::unordered_set<Value> found_;
};

}  // namespace

std::unordered_set<Value> find_score_regions(const Graph& graph) {
  return RegionFinder(graph).take();
}

}  // namespace taut::passes
