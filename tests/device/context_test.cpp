// The public API, from a network built layer by layer to its results.
#include <thread>

#include "base/tensor.h"
#include "device/devices.h"
#include "runtime/backend.h"

namespace taut::tests {
namespace {

constexpr int64_t kWords = 50;
constexpr int64_t kWidth = 32;

/// relu(table[ids] * weights), with the same worked out by hand.
class Contexts : public testing::TestWithParam<Device> {
 protected:
  Engine engine(const std::vector<Profile>& profiles = {{{"ids", {{1}, {8}, {300}}}}}) const {
    Network network;
    const auto rows = network.add_gather(network.add_constant(table_),
                                         network.add_input("ids", DataType::int64, {"count"}));
    network.mark_output(
        network.add_activation(network.add_matrix_multiply(rows, network.add_constant(weights_)),
                               Activation::relu),
        "y");
    return Engine(Builder(GetParam()).build(network, {.profiles = profiles}), GetParam());
  }

  static Tensor ids(int64_t count, int64_t seed) {
    Tensor result(DataType::int64, {count});
    for (int64_t& id : result.values<int64_t>()) id = (seed += 7) % kWords;
    return result;
  }

  testing::AssertionResult is_right(const Tensor& got, const Tensor& input) const {
    Tensor want(DataType::float32, {input.count(), kWidth});
    for (int64_t i = 0; i < want.count(); ++i) {
      double sum = 0;
      for (int64_t k = 0; k < kWidth; ++k)
        sum += real_at(table_, integer_at(input, i / kWidth) * kWidth + k) *
               real_at(weights_, k * kWidth + i % kWidth);
      want.values<float>()[i] = static_cast<float>(std::max(sum, 0.0));
    }
    return is_close(got, want, 1e-5);
  }

 private:
  Tensor table_ = random_tensor(DataType::float32, {kWords, kWidth}, 1);
  Tensor weights_ = random_tensor(DataType::float32, {kWidth, kWidth}, 2);
};

TEST_P(Contexts, HoldOutputsWhoseShapesFollowFromData) {
  Network network;
  network.mark_output(
      network.add_operator("NonZero", {network.add_input("x", DataType::int64, {4})})[0], "y");
  Context context = Engine(Builder(GetParam()).build(network), GetParam()).create_context();
  DeviceBuffer in(GetParam(), 32);
  context.bind("x", {in.data(), DataType::int64, {4}, GetParam()});
  EXPECT_EQ(context.output_shape("y"), (Shape{1, -1}));
  EXPECT_THAT([&] { context.output("y"); },
              fails_with(ErrorCode::invalid_argument, "no run has made it"));
  for (const auto& [given, count] :
       {std::pair(Shape{0, 7, 0, 9}, 2), {{0, 0, 0, 0}, 0}, {{1, 1, 1, 1}, 4}}) {
    in.upload(given.data(), 32);
    context.enqueue();
    context.synchronize();
    EXPECT_EQ(context.output("y").shape, (Shape{1, count}));
  }
  const DeviceBuffer out(GetParam(), 16);
  context.bind("y", {out.data(), DataType::int64, {1, 2}, GetParam()});
  EXPECT_THAT([&] { context.enqueue(); }, fails_with(ErrorCode::invalid_argument, "has shape 1x4"));
}

TEST_P(Contexts, RunOnPinnedInputs) {
  const runtime::Backend& backend = runtime::backend_for(GetParam());
  const runtime::Memory pinned = backend.allocate_pinned(64);
  if (backend.info().architecture.starts_with("sm_87")) {
    EXPECT_TRUE(backend.shares(pinned.get()));
  }
  Context context = engine().create_context();
  for (int64_t seed = 0; seed < 4; ++seed) {
    const Tensor input = ids(8, seed);
    std::ranges::copy(input.values<int64_t>(), static_cast<int64_t*>(pinned.get()));
    EXPECT_TRUE(
        is_right(context.run({{"ids", {pinned.get(), DataType::int64, {8}}}}).at("y"), input));
  }
}

TEST_P(Contexts, FollowNewAddressesAndShapesThroughReplays) {
  Context context = engine().create_context();  // which outlives its engine
  std::vector<DeviceBuffer> kept;               // so that no address comes back
  for (const int64_t count : {8, 8, 8, 8, 3, 300, 8, 3, 3, 3, 8}) {
    const Tensor input = ids(count, length(kept));
    DeviceBuffer in(GetParam(), input.bytes());
    in.upload(input.data(), input.bytes());
    context.bind("ids", {in.data(), input.type(), input.shape(), GetParam()});
    Tensor result(DataType::float32, context.output_shape("y"));
    const DeviceBuffer out(GetParam(), result.bytes());
    context.bind("y", {out.data(), result.type(), result.shape(), GetParam()});
    context.enqueue();
    context.synchronize();
    out.download(result.data(), result.bytes());
    EXPECT_TRUE(is_right(result, input)) << count;
    kept.insert(kept.end(), {in, out});
  }
}

TEST_P(Contexts, ShareAnEngineAcrossThreads) {
  if (is_under_racecheck()) GTEST_SKIP() << "it loses track of launches from several threads";
  const Engine shared = engine();
  std::vector<std::jthread> threads(4);
  for (int number = 0; number < length(threads); ++number) {
    threads[number] = std::jthread([&, number] {
      Context context = shared.create_context({.threads = 1});
      for (int run = 0; run < 150; ++run) {
        const Tensor input =
            ids(1 + (run * 5 + number) % 70, run);  // more shapes than a context keeps
        ASSERT_TRUE(is_right(context.run({{"ids", input}}).at("y"), input));
      }
    });
  }
}

TEST_P(Contexts, TakeStridedInputsAndGrowWithoutAProfile) {
  Context context = engine({}).create_context();
  EXPECT_EQ(context.run({{"ids", ids(0, 0)}}).at("y").shape(), (Shape{0, kWidth}));
  Tensor all = ids(2000, 0);
  const Tensor result =
      context.run({{"ids", {all.data(), all.type(), {1000}, Device::cpu(), {2}}}}).at("y");
  EXPECT_TRUE(is_right(result, gather_strided(all.data(), all.type(), {1000}, {2})));
  EXPECT_GE(context.memory_bytes(), result.bytes());
}

TEST_P(Contexts, ReportABadIndexAndGoOn) {
  Context context = engine().create_context();
  for (const int64_t bad : {kWords, -kWords - 1, int64_t{1} << 40}) {
    EXPECT_THAT(
        [&] {
          return context.run({{"ids", Tensor({2}, std::vector<int64_t>{0, bad})}});
        },
        fails_with(ErrorCode::invalid_argument,
                   R"(an index is out of range in the kernel for "Gather_0")"));
    EXPECT_TRUE(is_right(context.run({{"ids", ids(2, 0)}}).at("y"), ids(2, 0)));
  }
}

TEST_P(Contexts, NameWhatIsWrongWithTheirTensors) {
  Context context =
      engine({{{"ids", {{1}, {2}, {4}}}}, {{"ids", {{10}, {12}, {16}}}}}).create_context();
  const auto refused = [&](const std::map<std::string, TensorView>& inputs, const char* message) {
    EXPECT_THAT([&] { return context.run(inputs); },
                fails_with(ErrorCode::invalid_argument, message));
  };
  EXPECT_TRUE(is_right(context.run({{"ids", ids(16, 0)}}).at("y"), ids(16, 0)));
  refused({{"ids", ids(7, 0)}},
          R"(input "ids" has shape 7, outside profile 0 (1 to 4), and no other profile fits)");
  refused({}, R"(input "ids" is missing)");
  refused({{"id", ids(1, 0)}}, R"(no tensor "id"; its inputs are "ids")");
  refused({{"ids", ids(2, 0).reshaped({1, 2})}}, "has shape 1x2, but the plan takes count");
  refused({{"ids", ids(2, 0).cast(DataType::int32)}}, "is int32, but the plan takes int64");

  const DeviceBuffer buffer(GetParam(), 64);
  context.bind("ids", {buffer.data(), DataType::int64, {2}, GetParam()});
  EXPECT_THAT([&] { context.enqueue(); },
              fails_with(ErrorCode::invalid_argument,
                         R"(output "y" has shape 2x32 for these inputs, but is not bound)"));
}

TEST_P(Contexts, RunAConvolutionalNetworkBuiltLayerByLayer) {
  Network network;
  const auto ones = [&](const Shape& shape) {
    return network.add_constant(Tensor(shape, std::vector<float>(element_count(shape), 1)));
  };
  auto x = network.add_convolution(network.add_input("x", DataType::float32, {-1, 1, 2, 2}),
                                   ones({1, 1, 3, 3}), ones({1}), {.padding = {1, 1}});
  x = network.add_reshape(network.add_pooling(x, Pooling::average, {2, 2}),
                          {0, -1});  // 1 + the sum of the image
  x = network.add_concatenation({x, network.add_element_wise(x, x, ElementWise::multiply)}, 1);
  network.mark_output(network.add_transpose(x, {1, 0}), "powers");
  network.mark_output(network.add_layer_normalization(x, ones({2}), ones({2})), "normalized");
  const auto outputs = Engine(Builder(GetParam()).build(network), GetParam())
                           .create_context()
                           .run({{"x", Tensor({1, 1, 2, 2}, std::vector<float>{1, 2, 3, 4})}});
  EXPECT_TRUE(is_close(outputs.at("powers"), Tensor({2, 1}, std::vector<float>{11, 121}), 1e-6));
  EXPECT_TRUE(is_close(outputs.at("normalized"), Tensor({1, 2}, std::vector<float>{0, 2}), 1e-6));
}

INSTANTIATE_TEST_SUITE_P(On, Contexts, testing::ValuesIn(devices()),
                         [](const auto& test) { return device_name(test.param); });

}  // namespace
}  // namespace taut::tests
