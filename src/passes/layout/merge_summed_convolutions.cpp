// A residual block whose shortcut is a projection adds two pointwise convolutions. As one over both
// images' channels, it need not store the first one's result and read it back.
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

/// A convolution with one tap and constant weights, and perhaps a bias, with no other users.
struct Projection {
  Value conv, bias;

  const ir::Window& window() const { return conv.as<op::Conv>()->window; }

  /// The pixels that it reads.
  Value image() const {
    const Value whole = conv.operand();
    Dims shape = conv.shape();
    shape[1] = whole.size(1);
    return conv.graph().add(
        op::Slice{Dims(whole.rank(), 0), concatenated({1, 1}, window().strides), shape}, {whole});
  }

  /// For each pixel, the elements that are moved to put the image beside the other.
  Dim moved() const {
    const Value whole = conv.operand();
    const bool needs_copy = !window().is_pointwise() || ir::is_any<op::Input>(view_base(whole));
    return whole.size(1) * (needs_copy ? 2 : (whole.uses() > 1 ? 1 : 0));
  }
};

std::optional<Projection> match_projection(Value value) {
  const bool has_bias = value.is(Function::add) && is_constant(value.operand(1));
  const Value conv = has_bias ? value.operand() : value;
  const auto* attributes = conv.as<op::Conv>();
  if (attributes == nullptr || attributes->groups != 1 || value.uses() != 1 || conv.uses() != 1 ||
      conv.shape() != value.shape() || !is_constant(conv.operand(1)) ||
      !is_half(conv.operand().element()) || !always_divisible(conv.operand().size(1), 8))
    return std::nullopt;
  ir::Window unstrided = attributes->window;
  unstrided.strides.assign(unstrided.rank(), 1);
  if (!unstrided.is_pointwise()) return std::nullopt;
  return Projection{conv, has_bias ? value.operand(1) : Value()};
}

bool is_worth_merging(const Projection& a, const Projection& b) {
  constexpr int64_t kWorthALaunch = 1 << 22;  // elements of the result
  const bool copies = !a.window().is_pointwise() || !b.window().is_pointwise();
  return optimum(a.moved() + b.moved()) <= optimum(a.conv.size(1)) &&
         (!copies || optimum(a.conv.type().count()) >= kWorthALaunch);
}

Value merge(Value sum) {
  if (!sum.is(Function::add)) return {};
  const auto a = match_projection(sum.operand(0));
  const auto b = match_projection(sum.operand(1));
  if (!a || !b || a->conv.shape() != b->conv.shape() ||
      a->conv.operand().element() != b->conv.operand().element() || !is_worth_merging(*a, *b))
    return {};
  op::Conv both = *a->conv.as<op::Conv>();
  both.window.strides.assign(both.window.rank(), 1);
  const Value conv =
      sum.graph().add(both, {ir::concat({a->image(), b->image()}, 1),
                             ir::concat({a->conv.operand(1), b->conv.operand(1)}, 1)});
  if (a->bias && b->bias) return conv + (a->bias + b->bias);
  return a->bias || b->bias ? conv + (a->bias ? a->bias : b->bias) : conv;
}

}  // namespace

void merge_summed_convolutions(Graph& graph) { rewrite_and_simplify(graph, merge); }

}  // namespace taut::passes
