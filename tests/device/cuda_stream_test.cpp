// A context on the caller's own stream, and inside a capture of it.
#include <thread>

#include "backends/cuda/run/gpu.h"
#include "base/tensor.h"
#include "device/devices.h"
#include "device/memory.h"

namespace taut::tests {
namespace {

class CallersStream : public testing::TestWithParam<Device> {};

TEST_P(CallersStream, CanCaptureARunThatOutlivesLargerOnes) {
  const Device device = GetParam();
  Network network;
  const auto x = network.add_input("x", DataType::float32, {"rows", 16});
  network.mark_output(network.add_softmax(network.add_matrix_multiply(
                          x, network.add_constant(random_tensor(DataType::float32, {16, 8}, 1)))),
                      "y");
  Context context = Engine(Builder(device).build(network), device).create_context();

  const Tensor input = random_tensor(DataType::float32, {40, 16}, 2);
  Tensor result(DataType::float32, {40, 8});
  DeviceBuffer in(device, input.bytes());
  const DeviceBuffer out(device, result.bytes());
  context.bind("x", {in.data(), input.type(), input.shape(), device});
  context.bind("y", {out.data(), result.type(), result.shape(), device});

  const cuda::ContextScope scope(
      static_cast<const cuda::Gpu&>(runtime::backend_for(device)).context());
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  TAUT_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  TAUT_CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  context.enqueue({stream});  // its first run, which has to allocate
  TAUT_CU(cuStreamEndCapture, stream, &graph);
  TAUT_CU(cuGraphInstantiate, &executable, graph, 0);

  const Tensor want = context.run({{"x", input}}).at("y");
  context.run({{"x", random_tensor(DataType::float32, {400000, 16}, 3)}});
  in.upload(input.data(), input.bytes());
  TAUT_CU(cuGraphLaunch, executable, stream);
  TAUT_CU(cuStreamSynchronize, stream);
  out.download(result.data(), result.bytes());
  EXPECT_TRUE(is_close(result, want, 0));
  TAUT_CU(cuGraphExecDestroy, executable);
  TAUT_CU(cuGraphDestroy, graph);

  // And a plain run is waited for, even once its stream is gone.
  Tensor later(DataType::float32, {40, 8});
  const DeviceBuffer other(device, later.bytes());
  context.bind("x", {in.data(), input.type(), input.shape(), device});
  context.bind("y", {other.data(), later.type(), later.shape(), device});
  context.enqueue({stream});
  TAUT_CU(cuStreamDestroy, stream);
  context.synchronize();
  other.download(later.data(), later.bytes());
  EXPECT_TRUE(is_close(later, want, 0));
}

TEST_P(CallersStream, CanCaptureARunWhoseOutputsShapeFollowsFromData) {
  const Device device = GetParam();
  Network network;
  network.mark_output(
      network.add_operator("NonZero", {network.add_input("x", DataType::int64, {2, 2})})[0], "y");
  Context context = Engine(Builder(device).build(network), device).create_context();
  DeviceBuffer in(device, 32);
  context.bind("x", {in.data(), DataType::int64, {2, 2}, device});

  const cuda::ContextScope scope(
      static_cast<const cuda::Gpu&>(runtime::backend_for(device)).context());
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  TAUT_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  TAUT_CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  context.bind("y", {in.data(), DataType::int64, {2, 2}, device});
  EXPECT_THAT([&] { context.enqueue({stream}); }, fails_with(ErrorCode::unsupported, "unbound"));
  context.unbind();
  context.bind("x", {in.data(), DataType::int64, {2, 2}, device});
  context.enqueue({stream});
  TAUT_CU(cuStreamEndCapture, stream, &graph);
  TAUT_CU(cuGraphInstantiate, &executable, graph, 0);

  for (const auto& [given, want] : {std::pair(Shape{0, 7, 0, 9}, Shape{0, 1, 1, 1}),
                                    {{0, 0, 0, 0}, {}},
                                    {{1, 1, 1, 0}, {0, 0, 1, 0, 1, 0}}}) {
    in.upload(given.data(), 32);
    TAUT_CU(cuGraphLaunch, executable, stream);
    TAUT_CU(cuStreamSynchronize, stream);
    EXPECT_EQ(context.output("y").shape, (Shape{2, length(want) / 2}));
    EXPECT_EQ(to_integers(runtime::download(context.output("y"))), want);
  }
  TAUT_CU(cuGraphExecDestroy, executable);
  TAUT_CU(cuGraphDestroy, graph);
  TAUT_CU(cuStreamDestroy, stream);
}

TEST_P(CallersStream, OrdersTheDefaultStreamsOfTwoThreads) {
  const Device device = GetParam();
  Network network;
  network.mark_output(
      network.add_activation(network.add_input("x", DataType::float32, {64}), Activation::relu),
      "y");
  Context context = Engine(Builder(device).build(network), device).create_context();
  const OnDevice x(device, floats({64}, 1));
  const OnDevice y(device, floats({64}, 2));
  context.bind("x", x.view);
  context.bind("y", y.view);
  context.prepare();

  const auto& gpu = static_cast<const cuda::Gpu&>(runtime::backend_for(device));
  const cuda::ContextScope scope(gpu.context());
  std::atomic<bool> is_first_begun = false;
  const auto hold_back = [](void* flag) {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    *static_cast<std::atomic<bool>*>(flag) = true;
  };
  TAUT_CU(cuLaunchHostFunc, CU_STREAM_PER_THREAD, hold_back, &is_first_begun);
  context.enqueue({CU_STREAM_PER_THREAD});
  std::thread([&] {
    const cuda::ContextScope own_scope(gpu.context());
    context.enqueue({CU_STREAM_PER_THREAD});
    TAUT_CU(cuStreamSynchronize, CU_STREAM_PER_THREAD);
    EXPECT_TRUE(is_first_begun);
  }).join();
  context.synchronize();
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CallersStream);
INSTANTIATE_TEST_SUITE_P(On, CallersStream,
                         testing::ValuesIn(sublist(devices(), 1, length(devices()))),
                         [](const auto& test) { return device_name(test.param); });

}  // namespace
}  // namespace taut::tests
