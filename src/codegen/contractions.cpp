#include "codegen/contractions.h"

#include <utility>

#include "ir/chain.h"
#include "ir/match.h"
#include "shape/indexing.h"

namespace taut::codegen {
namespace {

namespace op = ir::op;
using ir::Function;
using ir::Value;
using loop::Instruction;
using loop::Kind;

loop::Operand strided_operand(Value operand, const Dims& shape) {
  const auto view = strides_of(operand, shape);
  invariant(view.has_value(), "layouts leave a contraction's operands strided");
  return {buffer_of(operand), *view};
}

/// Follows the contraction's result through the code for as long as a library can.
class EpilogueMatcher {
 public:
  EpilogueMatcher(const op::Fusion& fusion, const EpilogueAbility& ability)
      : nest_(lower_epilogue(fusion)), contraction_(find_contraction(fusion)), ability_(ability) {
    const DataType operand_type = contraction_.operand().element();
    // A store that is left to the tail anyway may widen what the head has given in 16 bits.
    const auto widens_in_tail = [&](const Instruction& i) {
      return i.kind == Kind::store && is_half(operand_type) && !is_direct_store(i) &&
             fusion.destinations[i.buffer - length(fusion.region->inputs())].allows_half_temporary;
    };
    const auto is_wide_store = [&](const Instruction& i) {
      return i.kind == Kind::store && i.type != operand_type && !widens_in_tail(i);
    };
    widens_in_tail_ = std::ranges::any_of(nest_.code, widens_in_tail);
    const auto keeps_wide = [](const auto& node) {
      return ir::is_any<op::KeepFp32>(node->result());
    };
    head_.type = ability.narrows && !is_quantized(operand_type) &&
                         std::ranges::none_of(fusion.region->nodes(), keeps_wide) &&
                         std::ranges::none_of(nest_.code, is_wide_store)
                     ? operand_type
                     : contraction_.element();
    current_ = static_cast<int>(std::ranges::find(nest_.code, Kind::anchor, &Instruction::kind) -
                                nest_.code.begin());
    for (auto next = users(); next.size() == 1 && absorb(nest_.code[next[0]]); next = users())
      absorbed_.push_back(std::exchange(current_, next[0]));
    if (ability.quantizes) absorb_quantization();
  }

  SplitEpilogue split(int first_scratch) {
    SplitEpilogue result{head_, {}, {}};
    const Dim dense = dense_position(contraction_);
    const auto stores_it = [&](const Instruction& i) {
      return is_direct_store(i) && i.operands[0] == current_ && i.type == head_.type;
    };
    const auto store = std::ranges::find_if(nest_.code, stores_it);
    if (store != nest_.code.end()) {
      result.head.result = store->buffer;
      *store = {};
    } else {
      result.head.result = first_scratch;
      result.scratch_bytes = {contraction_.type().count() * element_bytes(head_.type)};
    }
    nest_.code[current_] = {Kind::load, head_.type, {}, result.head.result, dense};
    if (head_.type == DataType::float16) check_head();
    remove_dead_code(nest_);
    if (nest_.code.empty()) return result;
    ability_.needs_matrix_tail ? arrange_as_matrix() : arrange_axes(nest_);
    result.tail = std::move(nest_);
    return result;
  }

 private:
  void arrange_as_matrix() {
    reorder_axes(nest_, result_order(contraction_));
    while (length(nest_.axes) > 2) merge_axes(nest_, 1);
  }

  /// Whether it stores where the head could.
  bool is_direct_store(const Instruction& i) const {
    return i.kind == Kind::store && i.position == dense_position(contraction_) &&
           i.conditions.empty() && !contains(ability_.avoided_buffers, i.buffer);
  }

  std::vector<int> users() const {
    std::vector<int> found;
    for (int i = 0; i < length(nest_.code); ++i) {
      if (nest_.code[i].kind != Kind::check && contains(nest_.code[i].operands, current_))
        found.push_back(i);
    }
    return found;
  }

  /// A library rounds with no check, so the tail looks for infinities in what it has stored.
  /// Attention gives nothing larger than its values.
  void check_head() {
    const bool is_checked =
        (nest_.has(Kind::check) || widens_in_tail_) && !ir::is_any<op::Attention>(contraction_);
    for (Instruction& i : nest_.code) {
      if (i.kind == Kind::check &&
          (i.operands[0] == current_ || contains(absorbed_, i.operands[0])))
        i = {};
    }
    if (is_checked) nest_.code.push_back({.kind = Kind::check, .operands = {current_}});
  }

  /// Whether an infinity that is added to the accumulators could be taken for their overflow.
  bool may_add_infinity() const {
    return head_.type == DataType::float16 &&
           (widens_in_tail_ || std::ranges::any_of(nest_.code, [](const Instruction& i) {
              return i.kind == Kind::check && i.integer != 0;
            }));
  }

  /// Where all that is left is to multiply by one number, and to store that quantized.
  void absorb_quantization() {
    const std::vector<Instruction>& code = nest_.code;
    const Instruction& store = code.back();
    if (std::ranges::count(code, Kind::store, &Instruction::kind) != 1 ||
        store.position != dense_position(contraction_) || !store.conditions.empty())
      return;
    const Instruction& stored = code[store.operands[0]];
    if (store.type != kFloat8 && stored.kind != Kind::saturate) return;
    const Instruction& steps = store.type == kFloat8 ? stored : code[stored.operands[0]];
    if (steps.function != Function::multiply || steps.operands[0] != current_) return;
    const Instruction& factor = code[steps.operands[1]];
    if (factor.kind != Kind::load || factor.type != DataType::float32 || factor.position != 0 ||
        !factor.conditions.empty())
      return;
    head_.type = store.type;
    head_.factor = factor.buffer;
    current_ = store.operands[0];
  }

  bool absorb(const Instruction& next) {
    if (next.kind == Kind::cast)
      return next.type == head_.type;  // a rounding that the store repeats
    if (next.kind != Kind::map || head_.activation != Function::copy) return false;
    if (contains(ability_.activations, next.function)) {
      head_.activation = next.function;
      return true;
    }
    if (next.function != Function::add || may_add_infinity()) return false;
    const Instruction& other = nest_.code[next.operands[next.operands[0] == current_ ? 1 : 0]];
    if (other.kind != Kind::load || other.type != head_.type || !other.conditions.empty() ||
        contains(ability_.avoided_buffers, other.buffer))
      return false;
    if (ability_.bias && head_.bias < 0 && other.position == column_position(contraction_)) {
      head_.bias = other.buffer;
    } else if (ability_.residual && head_.residual < 0 &&
               other.position == dense_position(contraction_)) {
      head_.residual = other.buffer;
    } else {
      return false;
    }
    return true;
  }

  loop::Nest nest_;
  Value contraction_;
  const EpilogueAbility& ability_;
  loop::SimpleEpilogue head_;
  bool widens_in_tail_ = false;
  int current_ = 0;
  std::vector<int> absorbed_;  ///< Before `current_`.
};

}  // namespace

std::optional<loop::Convolution> as_convolution(Value contraction) {
  const auto* conv = contraction.as<op::Conv>();
  if (conv == nullptr) return std::nullopt;
  const Value input = contraction.operand(0);
  return loop::Convolution{input.element(), buffer_of(input),    buffer_of(contraction.operand(1)),
                           input.shape(),   contraction.shape(), conv->window,
                           conv->groups};
}

Dim multiplications_in(const ir::op::Fusion& fusion) {
  Dim total = 0;
  for (const ir::op::Fusion* single : ir::single_fusions(fusion))
    total = total + multiplications_in(find_contraction(*single));
  return total;
}

Dim multiplications_in(Value contraction) {
  if (!contraction) return 0;
  const Dim results = contraction.type().count();
  const Value right = contraction.operand(1);
  if (ir::is_any<op::Dot>(contraction)) return results * right.size(-2);
  if (ir::is_any<op::Conv>(contraction))
    return results * product(sublist(right.shape(), 1, right.rank()));
  const Dim sequences = op::Attention::is_packed(length(contraction.node().operands))
                            ? contraction.operand(op::Attention::kSkipped).size(0) - 1
                            : Dim(1);
  const Dim all_keys =
      (results + contraction.operand(0).type().count()) * (right.size(2) / sequences);
  return contraction.as<op::Attention>()->causal ? all_keys / 2 : all_keys;
}

loop::Convolution with_more_axes(loop::Convolution conv, int rank) {
  ir::Window& w = conv.window;
  while (w.rank() < rank) {
    w = {concatenated({1}, w.size), concatenated({1}, w.strides), concatenated({1}, w.dilations),
         concatenated({0}, w.pad_before), concatenated({0}, w.pad_after)};
    for (Dims* shape : {&conv.input_shape, &conv.result_shape})
      shape->insert(shape->begin() + 2, 1);
  }
  return conv;
}

loop::Convolution with_fewer_axes(loop::Convolution conv) {
  if (conv.window.rank() != 3) return conv;
  const bool joins_batch = conv.window.over(0, 1).is_pointwise();
  if (!joins_batch && !conv.window.over(1, 3).is_pointwise()) return conv;
  conv.window = joins_batch ? conv.window.over(1, 3) : conv.window.over(0, 2);
  for (Dims* shape : {&conv.input_shape, &conv.result_shape}) {
    const Dims& s = *shape;
    *shape =
        joins_batch ? Dims{s[0] * s[2], s[1], s[3], s[4]} : Dims{s[0], s[1], s[2], s[3] * s[4]};
  }
  return conv;
}

std::optional<loop::Matmul> as_matmul(Value contraction) {
  if (ir::is_any<op::Dot>(contraction)) {
    const ir::DotSizes sizes = dot_sizes(contraction);
    return loop::Matmul{contraction.operand().element(), sizes,
                        strided_operand(contraction.operand(0), sizes.left()),
                        strided_operand(contraction.operand(1), sizes.right())};
  }
  const auto conv = as_convolution(contraction);
  if (!conv || conv->groups != 1 || !conv->window.is_pointwise()) return std::nullopt;
  const Dim k = conv->channels();
  return loop::Matmul{conv->type,
                      {1, conv->result_pixels(), conv->filters(), k},
                      {conv->input, {0, {0, k, 1}}},
                      {conv->weights, {0, {0, 1, k}}}};
}

std::optional<loop::Attention> as_attention(Value contraction) {
  const auto* attention = contraction.as<op::Attention>();
  if (attention == nullptr) return std::nullopt;
  const ir::Values& x = contraction.node().operands;
  const auto operand = [&](int i) { return strided_operand(x[i], x[i].shape()); };
  const bool has_stored_bias = length(x) > op::Attention::kBias &&
                               ir::is_any<op::Input>(view_base(x[op::Attention::kBias])) &&
                               strides_of(x[op::Attention::kBias]);
  return loop::Attention{.type = x[0].element(),
                         .batch = x[0].size(0),
                         .heads = x[0].size(1),
                         .key_heads = x[1].size(1),
                         .queries = x[0].size(2),
                         .keys = x[1].size(2),
                         .depth = x[0].size(3),
                         .value_depth = x[2].size(3),
                         .query = operand(0),
                         .key = operand(1),
                         .value = operand(2),
                         .bias = has_stored_bias ? operand(op::Attention::kBias) : loop::Operand{},
                         .scale = attention->scale,
                         .causal = attention->causal,
                         .hiding = attention->hiding,
                         .unguarded = attention->unguarded,
                         .cap = attention->cap};
}

std::optional<loop::PackedWeights> as_packed_weights(Value contraction) {
  const Value weights = find_packed_weights(contraction);
  if (!weights) return std::nullopt;
  const op::Unpack& unpack = *weights.as<op::Unpack>();
  const auto part = [&](int i) -> loop::PackedWeights::Part {
    if (i == length(weights.node().operands)) return {};
    return {buffer_of(weights.operand(i)), weights.operand(i).element()};
  };
  return loop::PackedWeights{unpack.bits,
                             weights.size(0).offset(),
                             unpack.length,
                             unpack.block,
                             part(0),
                             part(1),
                             part(2),
                             unpack.default_zero_point(part(0).type),
                             is_half(unpack.element) || unpack.is_approximate};
}

Dim dense_position(Value contraction) {
  return ir::Type{contraction.element(), contraction.shape(), result_order(contraction)}.offset(
      index_variables(contraction.shape()));
}

Dim column_position(Value contraction) {
  return index_variables(contraction.shape())[result_order(contraction).back()];
}

SplitEpilogue split_epilogue(const op::Fusion& fusion, const EpilogueAbility& ability) {
  const int taken = length(fusion.region->inputs()) + length(fusion.region->outputs());
  return EpilogueMatcher(fusion, ability)
      .split(taken + operand_scratch_buffers(find_contraction(fusion)));
}

std::string to_string(const SplitEpilogue& split) {
  const loop::SimpleEpilogue& head = split.head;
  return format(
      "{}{}{}{}", head.bias >= 0 ? "+bias" : "", head.residual >= 0 ? "+residual" : "",
      head.activation != Function::copy ? "+" + to_string(head.activation) : "",
      !split.tail ? "" : (split.tail->has(Kind::store) ? ", then a tail" : ", then a check"));
}

}  // namespace taut::codegen
