// What a server asks of contexts: profiles, its own memory, and completions.
#include <atomic>

#include "base/tensor.h"
#include "device/devices.h"
#include "device/memory.h"
#include "runtime/execution.h"

namespace taut::tests {
namespace {

using testing::ElementsAre;

class Serving : public testing::TestWithParam<Device> {
 protected:
  static Plan plan(const std::vector<Profile>& profiles = {
                       {{"x", {{1, 32}, {8, 32}, {4096, 32}}}}}) {
    Network network;
    auto value = network.add_input("x", DataType::float32, {"rows", 32});
    for (const unsigned seed : {1, 2}) {
      value = network.add_activation(
          network.add_matrix_multiply(value, network.add_constant(floats({32, 32}, seed))),
          Activation::relu);
    }
    network.mark_output(value, "y");
    return Builder(GetParam()).build(network, {.profiles = profiles, .effort = Effort::quick});
  }

  static Plan data_dependent_plan() {
    Network network;
    network.mark_output(
        network.add_operator("NonZero", {network.add_input("x", DataType::int64, {4})})[0], "y");
    return Builder(GetParam()).build(network);
  }

  /// Returns the input and the output.
  static std::pair<OnDevice, OnDevice> bind(Context& context, int64_t rows, unsigned seed = 3) {
    std::pair both(OnDevice(GetParam(), floats({rows, 32}, seed)),
                   OnDevice(GetParam(), Tensor(DataType::float32, {rows, 32})));
    context.bind("x", both.first.view);
    context.bind("y", both.second.view);
    return both;
  }

  static testing::AssertionResult is_right(const Engine& engine, const OnDevice& x,
                                           const Tensor& y) {
    return is_close(y, engine.create_context().run({{"x", x.view}}).at("y"), 0);
  }
};

TEST_P(Serving, TakesTheNearestProfileUnlessOneIsNamed) {
  const Engine engine(
      plan({{{"x", {{1, 32}, {2, 32}, {64, 32}}}}, {{"x", {{16, 32}, {100, 32}, {200, 32}}}}}),
      GetParam());
  Context context = engine.create_context();
  for (const auto& [rows, profile] : {std::pair(1, 0), {15, 0}, {60, 1}, {200, 1}}) {
    const auto memory = bind(context, rows);
    EXPECT_EQ(context.profile(), profile) << rows;
  }
  context.set_profile(0);
  EXPECT_THAT([&] { context.profile(); },
              fails_with(ErrorCode::invalid_argument, "200x32, outside profile 0 (1x32 to 64x32)"));
  const auto [x, y] = bind(context, 60);
  EXPECT_EQ(context.profile(), 0);
  context.submit().get();
  EXPECT_TRUE(is_close(y.contents(), engine.create_context().run({{"x", x.view}}).at("y"), 1e-5));
  EXPECT_THAT([&] { context.set_profile(2); }, fails_with(ErrorCode::invalid_argument, "has 2"));
}

TEST_P(Serving, HoldsWhatTheBoundShapesNeed) {
  const Counter weights;
  const Counter own;
  {
    const Engine engine(plan(), GetParam(), {weights.allocator(GetParam())});
    EXPECT_EQ(*weights.held, GetParam().kind == DeviceKind::cuda ? 2 * 32 * 32 * 4 : 0);
    Context context = engine.create_context({.allocator = own.allocator(GetParam())});
    EXPECT_EQ(context.memory_bytes(), 0);
    for (const int64_t rows : {4096, 4, 512}) {
      const auto [x, y] = bind(context, rows);
      const int64_t needed = context.needed_memory_bytes();
      EXPECT_EQ(needed, engine.needed_memory_bytes({{"x", {rows, 32}}}));
      EXPECT_GE(needed, rows * 32 * 4);
      context.fit_memory();
      for (int run = 0; run < 3; ++run) context.enqueue();
      context.synchronize();
      EXPECT_EQ(context.memory_bytes(), needed);
      EXPECT_EQ(*own.held, needed);
      EXPECT_TRUE(is_right(engine, x, y.contents()));
    }
  }
  EXPECT_EQ(*weights.held + *own.held, 0);
}

TEST_P(Serving, RunsInTheCallersMemory) {
  const Engine engine(plan(), GetParam());
  const DeviceBuffer shared(GetParam(), engine.needed_memory_bytes({{"x", {64, 32}}}));
  for (int turn = 0; turn < 2; ++turn) {
    Context context = engine.create_context();
    context.set_memory(shared.data(), shared.bytes());
    const auto [x, y] = bind(context, 64, turn);
    context.prepare();
    context.submit().get();
    EXPECT_EQ(context.memory_bytes(), 0);
    EXPECT_TRUE(is_right(engine, x, y.contents()));
    const auto larger = bind(context, 4096);
    EXPECT_THAT([&] { context.enqueue(); }, fails_with(ErrorCode::invalid_argument, "set_memory"));
    context.set_memory(nullptr, 0);
    context.submit().get();
    EXPECT_TRUE(is_right(engine, larger.first, larger.second.contents()));
  }
}

TEST_P(Serving, RefusesAnAllocatorThatFails) {
  const Engine engine(plan(), GetParam());
  const DeviceBuffer buffer(GetParam(), 1 << 20);
  const auto run_with = [&](void* address) {
    const auto give = [=](int64_t) {
      return std::shared_ptr<void>(std::shared_ptr<void>(), address);
    };
    engine.create_context({.allocator = give}).run({{"x", floats({8, 32}, 1)}});
  };
  EXPECT_THAT([&] { run_with(nullptr); }, fails_with(ErrorCode::out_of_memory, "the allocator"));
  EXPECT_THAT([&] { run_with(runtime::offset_by(buffer.data(), 16)); },
              fails_with(ErrorCode::invalid_argument, "aligned"));
}

TEST_P(Serving, AsksForTheMemoryOfOutputsThatAreNotBound) {
  std::vector<DeviceBuffer> given;
  std::vector<Shape> shapes;
  const ContextOptions options{
      .output_allocator = [&](const std::string& name, const Shape& shape, int64_t bytes) {
        EXPECT_EQ(name, "y");
        shapes.push_back(shape);
        return given.emplace_back(GetParam(), bytes).data();
      }};
  const Engine engine(plan(), GetParam());
  Context context = engine.create_context(options);
  for (const unsigned seed : {1, 2, 3}) {
    const OnDevice x(GetParam(), floats({5, 32}, seed));
    context.bind("x", x.view);
    context.submit().get();
    EXPECT_EQ(context.output("y").data, given.back().data());
    EXPECT_TRUE(is_right(engine, x, runtime::download(context.output("y"))));
  }

  shapes.clear();
  Context finder = Engine(data_dependent_plan(), GetParam()).create_context(options);
  const OnDevice x(GetParam(), Tensor({4}, Shape{0, 7, 0, 9}));
  finder.bind("x", x.view);
  finder.submit().get();
  EXPECT_THAT(shapes, ElementsAre(Shape{1, 2}));
  EXPECT_EQ(finder.output("y").data, given.back().data());
  EXPECT_THAT(to_integers(runtime::download(finder.output("y"))), ElementsAre(1, 3));
}

TEST_P(Serving, SubmitsARunWithDeviceSizesAsOneGraph) {
  Context context = Engine(data_dependent_plan(), GetParam()).create_context();
  const OnDevice x(GetParam(), Tensor({4}, Shape{0, 7, 0, 9}));
  context.bind("x", x.view);
  context.prepare();
  context.submit().get();
  EXPECT_THAT(to_integers(runtime::download(context.output("y"))), ElementsAre(1, 3));
  const auto& schedule = ContextAccess::execution(context).shape_binding().schedule;
  EXPECT_EQ(schedule->is_captured(), GetParam().kind == DeviceKind::cuda);
  EXPECT_EQ(context.memory_bytes(), context.needed_memory_bytes());
}

TEST_P(Serving, CannotTellTheMemoryOfARunInStages) {
  Network network;
  const auto count = network.add_input("count", DataType::int64, {1});
  network.mark_output(network.add_operator("ConstantOfShape", {count})[0], "y");
  Context context = Engine(Builder(GetParam()).build(network), GetParam()).create_context();
  const OnDevice three(GetParam(), Tensor({1}, Shape{3}));
  context.bind("count", three.view);
  context.submit().get();
  EXPECT_EQ(context.output("y").shape, Shape{3});
  EXPECT_THAT([&] { context.needed_memory_bytes(); },
              fails_with(ErrorCode::unsupported, "only a run"));
  context.fit_memory();
  EXPECT_EQ(context.memory_bytes(), 0);
}

TEST_P(Serving, SubmitsALoopAsOneGraphWithItsOutputUnbound) {
  Network network;
  network.mark_output(
      network.add_operator("Det", {network.add_input("x", DataType::float32, {2, 3, 3})})[0], "y");
  const Plan looping =
      Builder(GetParam()).build(network, {.precision = Precision::fp32, .effort = Effort::quick});
  Context context = Engine(looping, GetParam()).create_context();
  std::vector<OnDevice> inputs;
  for (const float scale : {1.0F, 2.0F, 3.0F, 4.0F}) {
    const std::vector<float> matrices{0, scale, 0, 2, 0, 0, 0, 0, 1, 1, 5, 6, 0, 2, 7, 0, 0, scale};
    context.bind("x", inputs.emplace_back(GetParam(), Tensor({2, 3, 3}, matrices)).view);
    context.submit().get();
    EXPECT_TRUE(is_close(runtime::download(context.output("y")),
                         Tensor({2}, std::vector{-2 * scale, 2 * scale}), 1e-6));
    const auto& schedule = ContextAccess::execution(context).shape_binding().schedule;
    ASSERT_TRUE(schedule && schedule->has_branches_or_loops());
    EXPECT_EQ(schedule->is_captured(), GetParam().kind == DeviceKind::cuda && scale > 1);
  }
  EXPECT_EQ(context.memory_bytes(), context.needed_memory_bytes());
}

TEST_P(Serving, HandsFailuresToTheCompletion) {
  Context context = Engine(plan(), GetParam()).create_context();
  const std::shared_future<void> result = context.submit();
  EXPECT_THAT([&] { result.get(); }, fails_with(ErrorCode::invalid_argument, "is missing"));
  const auto memory = bind(context, 2);
  EXPECT_NO_THROW(context.submit().get());
}

TEST_P(Serving, LetsACompletionSubmitAgainAndEndTheContext) {
  const Engine engine(plan(), GetParam());
  auto context = std::make_unique<Context>(engine.create_context());
  const auto [x, y] = bind(*context, 9);
  const auto runs = std::make_shared<std::promise<int>>();
  std::future<int> finished = runs->get_future();
  const Completion again = [&, runs,
                            count = std::make_shared<int>(0)](const std::exception_ptr& failure) {
    if (++*count < 20 && !failure) return context->submit(context->stream(), again);
    context.reset();
    runs->set_value(*count);
  };
  context->submit(context->stream(), again);
  EXPECT_EQ(finished.get(), 20);
  EXPECT_TRUE(is_right(engine, x, y.contents()));
}

TEST_P(Serving, QueuesJobsInOrderWithoutWaiting) {
  const Engine engine(plan(), GetParam());
  Context context = engine.create_context();
  const auto [x, y] = bind(context, 9);
  std::promise<void> all_queued;
  const std::future<void> is_all_queued = all_queued.get_future();
  std::vector<int> order;
  context.submit_job([&] {
    is_all_queued.wait();
    context.submit(context.stream(), [&](const std::exception_ptr&) { order.push_back(1); });
  });
  context.submit_job([&] {
    context.execute();
    order.push_back(2);
  });
  context.submit_job([&] { order.push_back(3); });
  all_queued.set_value();
  context.synchronize();
  EXPECT_THAT(order, ElementsAre(1, 2, 3));
  EXPECT_TRUE(is_right(engine, x, y.contents()));
}

TEST_P(Serving, TimesEachStep) {
  const Engine engine(plan(), GetParam());
  Context context = engine.create_context({.nvtx = true});
  std::vector<StepTime> times;
  context.set_profiler([&](const StepTime& time) { times.push_back(time); });
  const auto [x, y] = bind(context, 100);
  context.enqueue();
  EXPECT_TRUE(is_right(engine, x, y.contents()));
  std::vector<std::string> nodes;
  for (int step = 0; const StepTime& time : times) {
    EXPECT_EQ(time.step, step++);
    EXPECT_GT(time.milliseconds, 0);
    EXPECT_FALSE(time.kernel.empty());
    nodes.insert(nodes.end(), time.nodes.begin(), time.nodes.end());
  }
  EXPECT_THAT(nodes, testing::IsSupersetOf({"MatMul_0", "Relu_1", "MatMul_2", "Relu_3"}));
  context.set_profiler({});
  times.clear();
  for (int run = 0; run < 3; ++run) context.submit().get();
  EXPECT_TRUE(times.empty());
}

TEST_P(Serving, OrdersItsRunsAcrossStreams) {
  const Engine engine(plan(), GetParam());
  Context context = engine.create_context();
  const std::array others{engine.create_context(), engine.create_context()};
  std::vector<std::pair<OnDevice, OnDevice>> runs;
  for (unsigned seed = 0; seed < 8; ++seed) runs.push_back(bind(context, 4096, seed));
  for (int i = 0; const auto& [x, y] : runs) {
    context.bind("x", x.view);
    context.bind("y", y.view);
    context.enqueue(others[i++ % 2].stream());
  }
  context.synchronize();
  for (const auto& [x, y] : runs) EXPECT_TRUE(is_right(engine, x, y.contents()));
}

INSTANTIATE_TEST_SUITE_P(On, Serving, testing::ValuesIn(devices()),
                         [](const auto& test) { return device_name(test.param); });

}  // namespace
}  // namespace taut::tests
