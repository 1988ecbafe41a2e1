// Seeded graphs of views, broadcasts and reductions: the plan against the unoptimised reference.
// TAUT_RANDOM_GRAPHS sets how many.
#include <cstdlib>
#include <random>

#include "base/tensor.h"
#include "builder/pipeline.h"
#include "device/devices.h"
#include "ir/algorithms.h"
#include "ir/control.h"
#include "ir/text.h"
#include "plan/access.h"
#include "reference/evaluate.h"

namespace taut::tests {
namespace {

using namespace ir;

class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : engine_(seed) {
    for (const auto& [name, own] : {std::pair("a", n_), {"b", m_}}) {
      Dims sizes = shape();
      sizes[below(length(sizes))] = own;
      values_.push_back(graph_->add(op::Input{name, {DataType::float32, sizes}}));
    }
    for (int steps = 4 + below(16); steps > 0; --steps) {
      const Value made = step(recent());
      if (made.rank() > 0 && made.rank() <= 5 && made.type().count().max() <= 40000)
        values_.push_back(made);
    }
    graph_->add_output("last", values_.back());
    graph_->add_output("other", choose(values_));
    graph_->remove_unused_nodes();
  }

  Graph& graph() const { return *graph_; }
  Bindings sizes(int round) { return {{n_, round == 0 ? 0 : 1 + below(9)}, {m_, 1 + below(20)}}; }

 private:
  int below(int count) { return static_cast<int>(engine_() % count); }
  template <class T>
  T choose(const std::vector<T>& options) {
    return options[below(length(options))];
  }
  Value recent() { return below(3) > 0 ? values_.back() : choose(values_); }
  Dim size() { return choose<Dim>({1, 2, 3, 5, 8, 16, n_, m_}); }

  Dims shape() {
    Dims result(1 + below(3));
    std::ranges::generate(result, [&] { return size(); });
    return result;
  }

  /// An earlier value that repeats to the shape of `x`, which may be `x` itself.
  Value partner(Value x) {
    Values fitting = values_;
    std::erase_if(fitting, [&](Value y) {
      return y.rank() > x.rank() || std::ranges::any_of(axis_range(-y.rank(), 0), [&](int i) {
               return y.size(i) != 1 && y.size(i) != x.size(i);
             });
    });
    return choose(fitting);
  }

  Value weights(const Shape& shape) {
    return constant(*graph_, random_tensor(DataType::float32, shape, engine_()));
  }

  Value view(Value x, int axis) {
    const Dim extent = x.size(axis);
    Dims shape = x.shape();
    // clang-format off
    switch (below(7)) {
      case 0: return move_axis(x, axis, below(x.rank()));
      case 1: return flip(x, axis);
      case 2: return slice(x, axis, extent / 3, extent / 2);
      case 3: shape.insert(shape.begin() + axis, size()); return broadcast_to(with_axis(x, axis), shape);
      case 4: return reshape(x, {product(sublist(shape, 0, axis)), product(sublist(shape, axis, x.rank()))});
      case 5: return pad_axis(x, axis, below(3), below(3), 0.5);
      default: return concat({x, broadcast_to(partner(x), shape)}, axis);
    }
    // clang-format on
  }

  Value step(Value x) {
    const int axis = below(x.rank());
    const auto width = x.size(-1).constant().value_or(0);
    // clang-format off
    switch (below(14)) {
      case 0: return map(choose<Function>({Function::tanh, Function::relu, Function::gelu, Function::negate, Function::sigmoid}), {x});
      case 1:
      case 2: return map(choose<Function>({Function::add, Function::subtract, Function::multiply, Function::max}), {x, partner(x)});
      case 3: return sum(x, {axis}) * 0.25;
      case 4: return maximum(reduce(Reduction::max, x, axis_range(axis, x.rank())), -2);
      case 5: return graph_->add(op::Softmax{{axis}}, {x});
      case 6: return width > 0 && width <= 64 ? matmul(x, weights({width, choose<int64_t>({1, 7, 8, 24})})) : x * 2;
      case 7: return running(Reduction::sum, x, axis) * 0.25;
      case 8: return take_along(x, axis, argsort(x, axis));
      case 9: return gather(x, axis, {true_positions(equal(remainder(iota(*graph_, x.size(axis)), number(*graph_, 3)), 0))});
      default: return view(x, axis);
    }
    // clang-format on
  }

  std::mt19937 engine_;
  Dim n_ = Dim::symbol("n", {0, 4, 9}), m_ = Dim::symbol("m", {1, 7, 20});
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Values values_;
};

/// Such as the sum of a row less its sorted self: zero but for rounding, which has no digits to
/// compare.
bool is_cancelled(const Tensor& tensor) {
  return std::ranges::all_of(to_reals(tensor), [](double x) { return std::abs(x) < 1e-6; });
}

testing::AssertionResult agrees(const Tensor& got, const Tensor& want) {
  if (got.shape() == want.shape() && is_cancelled(got) && is_cancelled(want))
    return testing::AssertionSuccess();
  return is_close(got, want, 1e-3);
}

void check_graph(unsigned seed, Device device) {
  RandomGraph original(seed);
  SCOPED_TRACE(format("seed {}:\n{}", seed, print(original.graph())));
  const RandomGraph copy(seed);
  builder::ProgressReporter progress({});
  builder::optimize(copy.graph(), {}, progress);
  plan::Contents contents = builder::make_portable(copy.graph(), {});
  builder::add_targets(contents, device, runnable({}), progress);
  Context context = Engine(PlanAccess::make(contents), device).create_context();
  for (int round = 0; round < 3; ++round) {
    const Bindings sizes = original.sizes(round);
    const auto inputs = transformed(original.graph().inputs(), [&](Value input) {
      return random_tensor(input.element(), evaluate(input.shape(), sizes),
                           seed + round + input.rank());
    });
    const auto wanted = reference::evaluate(original.graph(), inputs);
    const auto got = context.run({{"a", inputs[0]}, {"b", inputs[1]}});
    EXPECT_TRUE(agrees(got.at("last"), wanted[0]));
    EXPECT_TRUE(agrees(got.at("other"), wanted[1]));
  }
}

using RandomGraphs = testing::TestWithParam<std::tuple<Device, int>>;
constexpr int kParts = 16;

TEST_P(RandomGraphs, MatchTheReference) {
  const auto [device, part] = GetParam();
  const char* asked = std::getenv("TAUT_RANDOM_GRAPHS");
  const int count = asked != nullptr ? std::stoi(asked) : 640;
  for (int seed = part; seed < count && !HasFailure(); seed += kParts)
    EXPECT_NO_THROW(check_graph(seed, device)) << "seed " << seed;
}

INSTANTIATE_TEST_SUITE_P(On, RandomGraphs,
                         testing::Combine(testing::ValuesIn(devices()), testing::Range(0, kParts)),
                         [](const auto& test) {
                           return format("{}_{}", device_name(std::get<0>(test.param)),
                                         std::get<1>(test.param));
                         });

}  // namespace
}  // namespace taut::tests
