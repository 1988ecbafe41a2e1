// For each operation: how it ignores its operands' padding.
#include "passes/sizes/padded_operations.h"

#include <limits>

#include "base/tensor.h"
#include "ir/algorithms.h"
#include "ir/composites/nms.h"
#include "ir/composites/nonzero.h"
#include "ir/composites/top_k.h"

namespace taut::passes {
namespace {

class PaddedRules {
 public:
  PaddedRules(SizeValues& sizes, const ir::Op& operation, const std::vector<Padded>& operands,
              const Dims& shape)
      : sizes_(sizes),
        table_(sizes.table()),
        graph_(sizes.graph()),
        operation_(operation),
        operands_(operands),
        values_(transformed(operands, [](const Padded& x) { return x.value; })),
        shape_(shape) {}

  template <class Operation>
  Value operator()(const Operation& /*operation*/) {
    constexpr bool kKeepsPaddingApart =
        std::is_same_v<Operation, op::Map> || std::is_same_v<Operation, op::Saturate> ||
        std::is_same_v<Operation, op::Bitcast> || std::is_same_v<Operation, op::KeepFp32> ||
        std::is_same_v<Operation, op::Transpose> || std::is_same_v<Operation, op::Prefix>;
    return kKeepsPaddingApart ? unchanged() : refuse();
  }

  /// An output that is narrowed to float16 is checked for overflow.
  Value operator()(const op::Cast& cast) {
    if (cast.element == DataType::float16) values_[0] = fill_padding(sizes_, operands_[0], 0);
    return unchanged();
  }

  Value operator()(const op::Iota& exact) { return iota(graph_, table_.bound(exact.count)); }

  Value operator()(const op::Sizes& exact) {
    const Values parts =
        transformed(exact.values, [&](Dim size) { return reshape(sizes_.of(size), {1}); });
    return reshape(cast(concat(parts, 0), exact.element), shape_);
  }

  Value operator()(const op::Reshape&) { return reshape_padded(sizes_, operands_[0], shape_); }
  Value operator()(const op::Broadcast&) { return broadcast_padded(sizes_, operands_[0], shape_); }
  Value operator()(const op::Slice& exact) { return slice_padded(sizes_, operands_[0], exact); }
  Value operator()(const op::Concat& exact) { return concat_padded(sizes_, operands_, exact.axis); }
  Value operator()(const op::Pad& exact) {
    return pad_padded(sizes_, operands_[0], exact, values_[1]);
  }

  /// An index counts from the exact end, and is out of range beyond it. Padding reads element 0.
  Value operator()(const op::Gather& exact) {
    const int count = length(operands_) - 1;
    const int index_rank = length(shape_) - (length(operands_[0].shape) - count);
    const Value inside = find_contents(sizes_, sublist(shape_, exact.axis, exact.axis + index_rank),
                                       axis_range(0, index_rank));
    Value data = values_[0];
    Values indices = sublist(values_, 1, count + 1);
    for (int i = 0; i < count; ++i) {
      const int axis = exact.axis + i;
      const Dim size = operands_[0].shape[axis];
      Value index = cast(indices[i], DataType::int64);
      if (table_.is_on_device(size) || (inside && size.min() == 0)) {
        data = never_empty(data, axis);
        index = select(less(index, 0), index + sizes_.of(size), index);
        index = select(less(-1, index) & less(index, sizes_.of(size)), index,
                       number(graph_, data.size(axis)));
      }
      indices[i] = inside ? select(inside, index, 0) : index;
    }
    return gather(data, exact.axis, indices);
  }

  Value operator()(const op::Scatter&) {
    values_[1] = fill_padding(sizes_, operands_[1], -1);
    return unchanged();
  }

  Value operator()(const op::Reduce& exact) {
    const Padded& x = operands_[0];
    const DataType type = x.value.element();
    const Dim count = product(permuted(x.shape, exact.axes));
    const Value masked = fill_padding(sizes_, x, exact.axes, identity(exact.reduction, type));
    if (exact.reduction != Reduction::mean || !table_.is_on_device(count))
      return reduce(exact.reduction, masked, exact.axes);
    if (!is_real(type)) return refuse();
    const Value total = sum(widen(masked), exact.axes);
    return cast(total / cast(sizes_.of(count), total.element()), type);
  }

  Value operator()(const op::Sort& exact) {
    values_[0] = with_padding_last(1, exact.descending);
    return unchanged();
  }

  Value operator()(const op::Composite& composite) {
    if (const auto* top = composite.as<op::TopK>()) {
      const Value x = with_padding_last(top->axis, top->largest);
      const Dim k = min(table_.bound(top->k), x.size(top->axis));
      return graph_.add(op::TopK{top->axis, k, top->largest}, {x});
    }
    if (const auto* nonzero = composite.as<op::NonZero>()) {
      const Dim count = product(operands_[0].shape);
      const Padded flags{reshape_padded(sizes_, operands_[0], {count}), {count}};
      return graph_.add(op::NonZero{table_.bound(nonzero->count)},
                        {fill_padding(sizes_, flags, 0)});
    }
    if (const auto* nms = composite.as<op::Nms>()) return suppress(*nms);
    if (const auto* softmax = composite.as<op::Softmax>()) return unless_padded(softmax->axes);
    if (const auto* norm = composite.as<op::Normalize>()) return unless_padded(norm->axes);
    const bool is_elementwise =
        composite.as<op::Quantize>() != nullptr || composite.as<op::Dequantize>() != nullptr;
    return is_elementwise ? unchanged() : refuse();
  }

 private:
  Value unchanged() { return graph_.add(operation_, values_); }
  Value refuse() const {
    fail(ErrorCode::unsupported, "{} is not computed with padding", ir::name(operation_));
  }
  Value unless_padded(const Axes& axes) {
    return table_.are_on_device(permuted(operands_[0].shape, axes)) ? refuse() : unchanged();
  }

  /// Equal elements keep their order, and NaN is the largest.
  Value with_padding_last(int axis, bool descending) {
    const DataType type = values_[0].element();
    const Tensor last = !descending && is_float(type)
                            ? scalar_tensor(type, std::numeric_limits<double>::quiet_NaN())
                            : identity(descending ? Reduction::max : Reduction::min, type);
    return fill_padding(sizes_, operands_[0], {axis}, last);
  }

  Value suppress(op::Nms nms) {
    if (table_.is_on_device(nms.candidates)) {
      if (!always_at_most(operands_[1].shape[2], nms.candidates)) return refuse();
      nms.candidates = values_[1].size(2);
    }
    nms.rows = table_.bound(nms.rows);
    values_[2] = fill_padding(sizes_, operands_[2], 0);
    return graph_.add(nms, values_);
  }

  SizeValues& sizes_;
  const SizeTable& table_;
  Graph& graph_;
  const ir::Op& operation_;
  const std::vector<Padded>& operands_;
  Values values_;
  const Dims& shape_;
};

}  // namespace

Value apply_padded(SizeValues& sizes, const ir::Op& operation, const std::vector<Padded>& operands,
                   const Dims& shape) {
  return fit_shape(std::visit(PaddedRules(sizes, operation, operands, shape), operation),
                   sizes.table().bounds(shape));
}

}  // namespace taut::passes
