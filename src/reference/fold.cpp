#include "reference/fold.h"

#include "base/tensor.h"
#include "ir/build.h"
#include "ir/match.h"
#include "reference/kernels.h"

namespace taut::reference {
namespace {

namespace op = ir::op;
using ir::Function;
using ir::Value;

constexpr int64_t kLongestShapeTensor = 64;
constexpr int64_t kAlwaysWorthStoring = 1 << 22;  // elements
constexpr int64_t kAlwaysFolded = 4096;
constexpr int64_t kMostMultiplications = 1 << 27;
constexpr int64_t kMostTaps = 1 << 22;

bool has_symbolic_attribute(Value value) {
  const auto fixed = [](const Dims& sizes) { return to_constants(sizes).has_value(); };
  if (const auto* slice = value.as<op::Slice>()) return !fixed(slice->starts);
  if (const auto* pad = value.as<op::Pad>()) return !fixed(pad->before);
  bool is_symbolic = value.as<op::Sizes>() != nullptr;
  if (const auto* composite = value.as<op::Composite>())
    ir::for_each_size(*composite,
                      [&](Dim size) { is_symbolic = is_symbolic || !size.is_constant(); });
  return is_symbolic;
}

/// Quantized weights stay so. Vectors, such as biases, are not worth it.
bool expands_weights(Value value) {
  const auto is_long = [](Dim size) { return size != 1; };
  return ir::is_any<op::Unpack>(value) ||
         (ir::is_any<op::Dequantize>(value) && std::ranges::count_if(value.shape(), is_long) > 1);
}

/// Padding lets a window be far larger than its operand.
bool has_too_many_taps(Value value, int64_t count) {
  const auto* pool = value.as<op::WindowReduce>();
  if (pool == nullptr) return false;
  auto taps = static_cast<double>(count);
  for (const Dim& size : pool->window.size) taps *= static_cast<double>(size.max());
  return taps > kMostTaps;
}

/// 1 where a <= b and 0 elsewhere, which the simplifier decides if it can.
Dim at_most(Dim a, Dim b) { return min(max(b - a + 1, 0), 1); }

std::optional<Dim> apply_to_sizes(Function function, const Dims& x, bool on_bools) {
  const bool divisible = x.size() == 2 && always_nonnegative(x[0]) && always_nonnegative(x[1]);
  // clang-format off
  switch (function) {
    case Function::copy: return x[0];
    case Function::negate: return -x[0];
    case Function::abs: return max(x[0], -x[0]);
    case Function::relu: return max(x[0], 0);
    case Function::add: return x[0] + x[1];
    case Function::subtract: return x[0] - x[1];
    case Function::multiply: return x[0] * x[1];
    case Function::divide: return divisible ? std::optional(x[0] / x[1]) : std::nullopt;
    case Function::remainder: return divisible ? std::optional(x[0] % x[1]) : std::nullopt;
    case Function::min: return min(x[0], x[1]);
    case Function::max: return max(x[0], x[1]);
    case Function::less: return at_most(x[0] + 1, x[1]);
    case Function::less_equal: return at_most(x[0], x[1]);
    case Function::equal: return at_most(x[0], x[1]) * at_most(x[1], x[0]);
    case Function::select: return x[0] * x[1] + (1 - x[0]) * x[2];
    case Function::bit_and: return on_bools ? std::optional(min(x[0], x[1])) : std::nullopt;
    case Function::bit_or: return on_bools ? std::optional(max(x[0], x[1])) : std::nullopt;
    case Function::bit_xor: return on_bools ? std::optional((x[0] + x[1]) % 2) : std::nullopt;
    default: return std::nullopt;
  }
  // clang-format on
}

/// Operands whose elements are numbered positions in one pool of sizes. Running an operation that
/// only moves elements on the numbers tells where each size goes.
struct Numbered {
  Dims pool;
  Tensors operands;

  Dims sizes_at(const Tensor& numbers) const {
    return transformed(to_integers(numbers), [&](int64_t number) { return pool[number]; });
  }
};

std::optional<Numbered> number_operands(Value value) {
  Numbered numbered;
  for (const Value operand : value.node().operands) {
    if (value.as<op::Gather>() != nullptr && !numbered.operands.empty()) {
      if (constant_of(operand) == nullptr) return std::nullopt;
      numbered.operands.push_back(*constant_of(operand));
      continue;
    }
    const auto contents = contents_of(operand);
    if (!contents) return std::nullopt;
    std::vector<int64_t> numbers(contents->size());
    std::iota(numbers.begin(), numbers.end(), numbered.pool.size());
    numbered.pool = concatenated(numbered.pool, *contents);
    numbered.operands.emplace_back(taut::evaluate(operand.shape(), {}), numbers);
  }
  return numbered;
}

std::optional<Dims> map_sizes(Value value, const Numbered& numbered, const Shape& shape) {
  const auto columns = transformed(numbered.operands, [&](const Tensor& numbers) {
    return numbered.sizes_at(broadcast(numbers, shape));
  });
  Dims results;
  for (std::size_t i = 0; i < columns[0].size(); ++i) {
    const auto result = apply_to_sizes(value.as<op::Map>()->function,
                                       transformed(columns, [&](const Dims& c) { return c[i]; }),
                                       value.element() == DataType::boolean);
    if (!result) return std::nullopt;
    results.push_back(grouped(*result));
  }
  return results;
}

std::optional<Dims> result_sizes(Value value, const Numbered& numbered, const Shape& shape) {
  if (value.as<op::Map>() != nullptr) return map_sizes(value, numbered, shape);
  if (value.as<op::Cast>() != nullptr) {
    if (value.element() == DataType::int32 || value.element() == DataType::int64)
      return numbered.pool;
    if (value.element() != DataType::boolean) return std::nullopt;
    return transformed(numbered.pool, [](Dim size) { return min(max(size, -size), 1); });
  }
  if (const auto* reduce = value.as<op::Reduce>()) {
    if (reduce->reduction != ir::Reduction::product || element_count(shape) != 1)
      return std::nullopt;
    return Dims{grouped(product(numbered.pool))};
  }
  if (!is_view(value) && !ir::is_any<op::Concat, op::Gather, op::Pad>(value)) return std::nullopt;
  return numbered.sizes_at(evaluate(value.node().op, numbered.operands)[0]);
}

/// Counting the ones of a mask that has nothing else gives a size.
Value count_ones(Value value) {
  const auto* sum = value.as<op::Reduce>();
  if (sum == nullptr || sum->reduction != ir::Reduction::sum ||
      value.element() != DataType::int64 || scalar_of(value.operand()) != 1.0)
    return {};
  const Dim count = product(permuted(value.operand().shape(), sum->axes));
  return broadcast_to(sizes(value.graph(), {count}, {}), value.shape());
}

const Tensor& tensor_of(const ir::Op& constant) {
  const auto* weight = std::get_if<op::Weight>(&constant);
  return weight != nullptr ? weight->tensor : std::get<op::Constant>(constant).tensor;
}

std::shared_ptr<const ir::Recipe> recipe_of(const ir::Op& constant) {
  const auto* weight = std::get_if<op::Weight>(&constant);
  return weight != nullptr && weight->recipe ? weight->recipe
                                             : std::make_shared<ir::Recipe>(ir::Recipe{constant});
}

}  // namespace

ir::Op fold(const ir::Op& operation, const std::vector<ir::Op>& constants) {
  Tensor result = evaluate(operation, transformed(constants, tensor_of))[0];
  const auto is_weight = [](const ir::Op& x) { return std::holds_alternative<op::Weight>(x); };
  if (std::ranges::none_of(constants, is_weight)) return op::Constant{std::move(result)};
  return op::Weight{std::move(result), std::make_shared<ir::Recipe>(ir::Recipe{
                                           operation, transformed(constants, recipe_of)})};
}

Value fold_constant(Value value, int64_t most_elements) {
  const auto count = value.type().count().constant();
  if (!count || !to_constants(value.shape()) || *count > most_elements || is_constant(value) ||
      ir::is_any<op::Input, op::Custom, op::Collective, op::Fusion>(value) ||
      value.node().results.size() > 1 || has_symbolic_attribute(value) || expands_weights(value) ||
      has_too_many_taps(value, *count)) {
    return {};
  }
  // A broadcast stays a view, so that what it repeats is stored once.
  const bool is_shape =
      !is_float(value.element()) && value.rank() <= 1 && *count <= kLongestShapeTensor;
  if (value.as<op::Broadcast>() != nullptr && !is_shape && *count > 1) return {};

  int64_t operand_count = 0;
  for (const Value operand : value.node().operands) {
    const Value repeated = operand.as<op::Broadcast>() != nullptr ? operand.operand() : operand;
    const auto size = operand.type().count().constant();
    if (!is_constant(repeated) || !to_constants(operand.shape()) || !size) return {};
    if (repeated != operand && (is_view(value) || *size > kAlwaysWorthStoring)) return {};
    if (is_contraction(value) && *size > kMostMultiplications / std::max<int64_t>(*count, 1))
      return {};
    operand_count += present_contents(repeated)->count();
  }
  if (*count > std::max(kAlwaysWorthStoring, 2 * operand_count)) return {};
  // The importer relies on small ones.
  if (!value.graph().pay_for_folding(*count) && *count > kAlwaysFolded) return {};

  const auto operands = transformed(value.node().operands, [](Value operand) {
    const ir::Op& operation = operand.node().op;
    return is_constant(operand) ? operation : fold(operation, {operand.operand().node().op});
  });
  return value.graph().add(fold(value.node().op, operands));
}

Value fold_sizes(Value value) {
  if (const Value count = count_ones(value)) return count;
  const auto shape = to_constants(value.shape());
  const auto holds_sizes = [](Value operand) { return operand.as<op::Sizes>() != nullptr; };
  if (!shape || element_count(*shape) > kLongestShapeTensor || has_symbolic_attribute(value) ||
      std::ranges::none_of(value.node().operands, holds_sizes)) {
    return {};
  }
  const auto numbered = number_operands(value);
  const auto contents = numbered ? result_sizes(value, *numbered, *shape) : std::nullopt;
  return contents ? ir::sizes(value.graph(), *contents, *shape, value.element()) : Value();
}

}  // namespace taut::reference
