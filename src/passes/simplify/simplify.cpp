#include "passes/simplify/simplify.h"

#include <cstring>

#include "base/tensor.h"
#include "ir/views.h"
#include "reference/fold.h"

namespace taut::passes {
namespace {

Value fold_empty(Value value) {
  const auto shape = to_constants(value.shape());
  if (!shape || !contains(*shape, 0) || value.node().operands.empty()) return {};
  return constant(value.graph(), Tensor(value.element(), *shape));
}

/// A kernel would move what does not vary along an empty axis out of the loop over it, and so read
/// and check elements that are not there.
Value skip_empty_operand(Value value) {
  if (!ir::is_any<op::Reduce>(value)) return {};
  const Value x = value.operand();
  if (!contains(x.shape(), 0) || to_constants(x.shape()) || is_scalar(x)) return {};
  return rebuild(value, {broadcast_to(scalar(x, 0), x.shape())});
}

/// An outer product, as of positions and rotary frequencies, needs no kernel of its own. No sum is
/// -0.
Value expand_outer_product(Value value) {
  if (!ir::is_any<op::Dot>(value) || value.operand().size(-1) != 1 ||
      !is_real(value.operand().element()) || !is_real(value.operand(1).element()))
    return {};
  const auto operand = [&](int i) { return cast(value.operand(i), value.element()); };
  return broadcast_to(operand(0) * operand(1) + 0, value.shape());
}

/// Exporters bake masks and index tensors that hold one number throughout.
Value compress_uniform_integers(Value value) {
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr || is_float(tensor->type()) || value.rank() < 2 || tensor->count() < 2)
    return {};
  const auto* bytes = static_cast<const char*>(tensor->data());
  const int step = element_bytes(tensor->type());
  if (std::memcmp(bytes, bytes + step, tensor->bytes() - step) != 0) return {};
  return broadcast_to(constant(value.graph(), gather_strided(bytes, tensor->type(), {}, {})),
                      value.shape());
}

/// A kernel takes a bounded number of operands.
Value split_wide_concat(Value value) {
  constexpr int kMostParts = 64;
  const Values& parts = value.node().operands;
  if (value.as<op::Concat>() == nullptr || length(parts) <= kMostParts) return {};
  Values joined;
  for (int begin = 0; begin < length(parts); begin += kMostParts) {
    joined.push_back(concat(sublist(parts, begin, std::min(begin + kMostParts, length(parts))),
                            value.as<op::Concat>()->axis));
  }
  return concat(joined, value.as<op::Concat>()->axis);
}

/// Zeros around an image are its convolution's padding.
Value fold_pad_into_conv(Value value) {
  constexpr int64_t kMostOfDenseConv = 15;  // which TMA takes over any number of axes
  const auto* conv = value.as<op::Conv>();
  const auto* pad = conv != nullptr ? value.operand().as<op::Pad>() : nullptr;
  if (pad == nullptr || scalar_of(value.operand().operand(1)) != 0.0) return {};
  op::Conv padded = *conv;
  for (const auto& [amounts, padding] : {std::pair(&pad->before, &padded.window.pad_before),
                                         std::pair(&pad->after, &padded.window.pad_after)}) {
    if ((*amounts)[0] != 0 || (*amounts)[1] != 0) return {};
    for (int axis = 0; axis < conv->window.rank(); ++axis) {
      const Dim amount = (*amounts)[axis + 2];
      Dim& total = (*padding)[axis];
      if (!amount.is_constant() || amount.min() < 0 || total.min() < 0) return {};
      total = total + amount;
      if (!always_at_most(total + 1, conv->window.span(axis)) ||
          (total.max() > kMostOfDenseConv && !is_depthwise(value)))
        return {};
    }
  }
  return value.graph().add(std::move(padded), {value.operand().operand(), value.operand(1)});
}

Value fold_constant(Value value) { return reference::fold_constant(value); }

}  // namespace

Value simplify_value(Value value) {
  for (const auto rule :
       {fold_empty, skip_empty_operand, expand_outer_product, compress_uniform_integers,
        sink_broadcasts, simplify_view, fold_constant, reference::fold_sizes, simplify_arithmetic,
        simplify_quantization, split_wide_concat, fold_pad_into_conv}) {
    if (const Value simpler = rule(value)) return simpler;
  }
  return {};
}

void rewrite_and_simplify(Graph& graph, const ir::Rule& rule) {
  graph.set_eager_rule(simplify_value);
  graph.rewrite(rule);
  graph.set_eager_rule({});
}

void simplify(Graph& graph) { rewrite_and_simplify(graph, simplify_value); }

}  // namespace taut::passes
