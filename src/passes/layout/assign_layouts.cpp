#include <cstdlib>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ir/views.h"
#include "passes/passes.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

Axes row_major(Value value) { return axis_range(0, value.rank()); }

/// Whether `value` is the whole of its base's buffer, in that order.
bool is_dense_in(Value value, const Axes& order) {
  const Dims index = index_variables(value.shape());
  return memory_offset(value, index) ==
         ir::Type{value.element(), value.shape(), order}.offset(index);
}

/// The axes of a value, or of a view, from the largest stride to the smallest.
Axes order_in_memory(Value value) {
  if (!is_view(value)) return value.type().memory_order();
  const Dims index = index_variables(value.shape());
  const Dim offset = memory_offset(value, index);
  std::vector<int64_t> strides;
  for (const Dim& variable : index) {
    const int64_t outer = strides.empty() ? kUnbounded : strides.back();
    const int64_t stride =
        variable == 0 ? 0
                      : std::abs(optimum(substitute(offset, {{variable, 1}})) - optimum(offset));
    strides.push_back(
        stride == 0 ? outer : stride);  // an axis that does not move stays beside its neighbour
  }
  Axes order = row_major(value);
  std::ranges::stable_sort(order, std::greater<>(), [&](int axis) { return strides[axis]; });
  return order;
}

/// Rows or columns are contiguous, and the others do not overlap. `contiguous` may say which axis.
bool is_matrix(Value value, const Dims& shape, int contiguous) {
  const auto view = strides_of(value, shape);
  if (!view || view->strides[0].min() < 0) return false;
  const auto lies = [&](int inner, int outer) {
    return (shape[inner] == 1 || view->strides[inner] == 1) &&
           (shape[outer] == 1 || always_at_most(shape[inner], view->strides[outer]));
  };
  return (contiguous != 1 && lies(2, 1)) || (contiguous != 2 && lies(1, 2));
}

/// Each head's vector is contiguous, and as well aligned as it would be in a dense tensor.
bool has_contiguous_heads(Value value) {
  const auto view = strides_of(value);
  if (!view || (view->strides[3] != 1 && value.size(3) != 1)) return false;
  const int64_t alignment = std::gcd(value.size(3).constant().value_or(1), 8);
  const auto aligned = [&](Dim stride) {
    return stride.min() >= 0 && always_divisible(stride, alignment);
  };
  return aligned(view->offset) && std::ranges::all_of(sublist(view->strides, 0, 3), aligned);
}

/// The order of a gather's data. The axes of the indices take the places of those that they choose
/// along, one for one if they are as many.
Axes gathered_order(Value gather) {
  const Value data = gather.operand();
  const int first = gather.as<op::Gather>()->axis;
  const int end = first + length(gather.node().operands) - 1;
  const int added = gather.rank() - data.rank();
  Axes data_order = order_in_memory(data);
  // A lookup of rows writes whole rows, however the table lies.
  if (end == 1) std::ranges::stable_sort(data_order, {}, [](int axis) { return axis != 0; });
  Axes order;
  for (const int axis : data_order) {
    if (axis < first || added == 0) {
      order.push_back(axis);
    } else if (axis >= end) {
      order.push_back(axis + added);
    } else if (axis == first) {
      order = concatenated(order, axis_range(first, end + added));
    }
  }
  return order;
}

/// A group norm works on a reshaped image, whose axes have no order. This is that image, for the
/// norm's result in the image's shape. Any other value stays as it is.
Value image_before_norm(Value value) {
  if (!ir::is_any<op::Reshape>(value)) return value;
  constexpr int kFarthest = 4;  // a scale, a shift and their casts
  Value norm = value.operand();
  for (int steps = 0; steps < kFarthest && is_elementwise(norm); ++steps) norm = norm.operand();
  const Value grouped =
      ir::is_any<op::Normalize>(norm) ? skip_float_casts(norm.operand()) : Value();
  return ir::is_any<op::Reshape>(grouped) && grouped.operand().shape() == value.shape()
             ? grouped.operand()
             : value;
}

/// The elementwise nodes that make attentions' biases. Kernels read those along the keys, but a
/// lookup in a table of relative positions leaves the heads innermost.
std::unordered_set<Value> find_bias_terms(const Graph& graph) {
  std::unordered_set<Value> found;
  for (int i = length(graph.nodes()) - 1; i >= 0; --i) {
    const Value value = graph.nodes()[i]->result();
    const Values& operands = value.node().operands;
    if (ir::is_any<op::Attention>(value) && length(operands) > op::Attention::kBias)
      found.insert(operands[op::Attention::kBias]);
    if (!is_elementwise(value)) found.erase(value);
    if (found.contains(value)) found.insert(operands.begin(), operands.end());
  }
  return found;
}

class Layouts {
 public:
  Layouts(const Graph& graph, const LayoutOptions& options)
      : options_(options), bias_terms_(find_bias_terms(graph)) {}

  Value assign(Value value) {
    if (is_view(value) || value.node().operands.empty()) return {};
    if (ir::is_any<op::Place>(value)) return overwrites_state(value) ? write_back(value) : Value();
    if (is_opaque(value) || ir::is_any<op::Unpack>(value)) {
      const Values dense = transformed(value.node().operands, [&](Value x) {
        if (ir::find_packed_weights(value) && x == value.operand(1)) return x;
        return readable(x, is_dense_in(x, row_major(x)), row_major(x));
      });
      return dense == value.node().operands ? value : rebuild(value, dense);
    }
    if (!is_contraction(value)) {
      value.set_order(bias_terms_.contains(value) ? row_major(value) : inherited_order(value));
      return {};
    }
    const Values operands = ir::is_any<op::Dot>(value)    ? dot_operands(value)
                            : ir::is_any<op::Conv>(value) ? conv_operands(value)
                                                          : attention_operands(value);
    const Value result = operands == value.node().operands ? value : rebuild(value, operands);
    result.set_order(result_order(result));
    return result;
  }

 private:
  /// States are written back one after another, so what is written must not lie in any of them.
  Value write_back(Value place) {
    const Value part = place.operand(1);
    const bool fits =
        is_dense_in(part, row_major(part)) && !ir::is_any<op::Input, op::Place>(view_base(part));
    const Value own = readable(part, fits, row_major(part));
    return own == part ? place : rebuild(place, {place.operand(0), own});
  }

  /// That of the largest operand which is computed at run time, or of a gather's data.
  static Axes inherited_order(Value value) {
    const auto is_image = [](Value x) {
      return x.rank() > 3 && !is_view(x) && x.type().order == ir::channels_last(x.rank());
    };
    // Convolutions can store their parts into it, and most likely one reads it.
    if (ir::is_any<op::Concat>(value) && std::ranges::any_of(value.node().operands, is_image))
      return ir::channels_last(value.rank());
    Value largest;
    for (const Value operand : value.node().operands) {
      if (operand.rank() != value.rank() || is_constant(view_base(operand))) continue;
      if (!largest || optimum(operand.type().count()) > optimum(largest.type().count()))
        largest = operand;
    }
    const bool is_gather = ir::is_any<op::Gather>(value);
    if (is_gather ? is_constant(view_base(value.operand())) : !largest) return row_major(value);
    Axes order = is_gather ? gathered_order(value) : order_in_memory(image_before_norm(largest));
    Axes moving = order;
    std::erase_if(moving, [&](int axis) { return value.size(axis) == 1; });
    return std::ranges::is_sorted(moving) ? row_major(value) : order;
  }

  Values dot_operands(Value dot) {
    const ir::DotSizes sizes = dot_sizes(dot);
    const Value left = dot.operand(0);
    const Value right = dot.operand(1);
    Axes right_order = row_major(right);
    // Tensor cores cannot transpose bytes.
    const bool needs_k_major = options_.transposes_weights && is_quantized(left.element());
    const bool transposed = options_.transposes_weights && is_constant(right);
    if (transposed || needs_k_major)
      std::swap(right_order[right.rank() - 1], right_order[right.rank() - 2]);
    const bool fits = !transposed && is_matrix(right, sizes.right(), needs_k_major ? 1 : 0);
    return {readable(left, is_matrix(left, sizes.left(), needs_k_major ? 2 : 0), row_major(left)),
            find_packed_weights(dot) ? right : readable(right, fits, right_order)};
  }

  Values conv_operands(Value conv) {
    const Axes order = ir::channels_last(conv.rank());
    const Axes filter_order =
        is_depthwise(conv) ? concatenated(axis_range(1, conv.rank()), {0}) : order;
    const Value image = conv.operand(0);
    const bool fits = options_.reads_strided_stems && is_stem(conv) ? strides_of(image).has_value()
                                                                    : is_dense_in(image, order);
    return {readable(image, fits, order),
            readable(conv.operand(1), is_dense_in(conv.operand(1), filter_order), filter_order)};
  }

  Values attention_operands(Value attention) {
    Values operands = attention.node().operands;
    const int count = options_.computes_attention_bias ? op::Attention::kBias : length(operands);
    for (int i = 0; i < count; ++i) {
      const bool fits =
          i < 3 ? has_contiguous_heads(operands[i]) : strides_of(operands[i]).has_value();
      operands[i] = readable(operands[i], fits, row_major(operands[i]));
    }
    return operands;
  }

  /// The value itself if it `fits` and lies in memory; else a copy in `order`.
  Value readable(Value value, bool fits, const Axes& order) {
    const Value base = view_base(value);
    const bool computed_inline =
        ir::is_any<op::Iota, op::Sizes, op::Unpack>(base) || is_scalar(base);
    if (fits && !computed_inline) return value;
    Value& copy = copies_[value][order];
    if (!copy) {
      copy = is_constant(value) && !computed_inline ? rebuild(value, {})
                                                    : map(Function::copy, {value});
      copy.set_order(order);
    }
    return copy;
  }

  LayoutOptions options_;
  std::unordered_set<Value> bias_terms_;
  std::unordered_map<Value, std::map<Axes, Value>> copies_;
};

}  // namespace

void assign_layouts(Graph& graph, const LayoutOptions& options) {
  Layouts layouts(graph, options);
  graph.rewrite([&](Value value) { return layouts.assign(value); });
  for (int i = 0; i < length(graph.outputs()); ++i) {
    const Value output = graph.outputs()[i].value;
    if (!ir::is_any<op::Place>(output)) graph.set_output(i, map(Function::copy, {output}));
  }
}

}  // namespace taut::passes
