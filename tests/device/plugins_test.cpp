// Plugins that are registered in the process. On a GPU they wait, and compute on the host.
#include <taut/plugin.h>

#include <cmath>
#include <thread>

#include "base/library.h"
#include "base/tensor.h"
#include "device/devices.h"
#include "device/memory.h"

namespace taut::tests {
namespace {

using Value = Network::Value;
using testing::ElementsAre;

const runtime::Backend& wait_for(const plugin::Call& call) {
  if (call.device == DeviceKind::cpu) return runtime::backend_for(Device::cpu());
  Library("the driver", {"libcuda.so.1"}).function<int(void*)>("cuStreamSynchronize")(call.stream);
  return runtime::backend_for(Device::cuda());
}

/// Adds `amount` to its first input in place, and also gives the first half of the last input.
class Bump : public plugin::Operator {
 public:
  static constexpr bool kWaits = true;
  static inline std::atomic<void*> last_address = nullptr;
  static inline std::atomic<int> last_candidate = -1;

  explicit Bump(const plugin::Fields& fields)
      : amount_(static_cast<float>(fields.real("amount"))), mood_(fields.text("mood", "calm")) {}

  std::vector<plugin::Signature> describe(
      const std::vector<plugin::Signature>& inputs) const override {
    if (inputs[0].shape.size() != 1) throw std::invalid_argument("it takes vectors");
    require_equal(inputs[0].shape[0], inputs.back().shape[0], "the lengths must be equal");
    return {{inputs[0].type, inputs[0].shape, 0}, {inputs[0].type, {inputs[0].shape[0] / 2}}};
  }

  /// The first is slow, and the second needs workspace.
  int candidates(DeviceKind /*device*/) const override { return mood_ == "torn" ? 2 : 1; }
  int64_t workspace_bytes(const plugin::Call& call) const override {
    return call.candidate == 1 || mood_ == "greedy" ? 4 * call.inputs[0].count() : 0;
  }

  void run(const plugin::Call& call) const override {
    if (mood_ == "cross") throw std::runtime_error("it is in no mood");
    EXPECT_EQ(call.inputs[0].data, call.outputs[0].data);
    last_address = call.outputs[0].data;
    last_candidate = call.candidate;
    const runtime::Backend& backend = wait_for(call);
    std::vector<float> values(call.inputs[0].count());
    const int64_t bytes = 4 * call.inputs[0].count();
    backend.copy(values.data(), call.inputs[0].data, bytes);
    // Far longer than a turn on a GPU that the other shards of the tests share.
    if (mood_ == "torn" && call.candidate == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    for (float& value : values) value += amount_;
    backend.copy(call.outputs[0].data, values.data(), bytes);
    if (workspace_bytes(call) > 0) backend.copy(call.workspace, values.data(), bytes);
    backend.copy(call.outputs[1].data, call.inputs.back().data, 4 * call.outputs[1].count());
  }

 private:
  float amount_;
  std::string mood_;
};

class Plugins : public testing::TestWithParam<Device> {
 protected:
  Plugins() { register_plugin(plugin::define<Bump>("test.Bump")); }

  std::vector<Value> bump(const std::vector<Value>& inputs, const std::string& mood = "calm") {
    return network.add_operator("test.Bump", inputs, {{"amount", 10.0}, {"mood", mood}}, 2);
  }

  Context build(const BuilderConfig& config = {}) const {
    const Plan plan = Builder(GetParam()).build(network, config);
    return Engine(Plan::deserialize(plan.serialize()), GetParam()).create_context();
  }

  Network network;
  Value x = network.add_input("x", DataType::float32, {"count"});
  Tensor four{{4}, std::vector<float>{1, 2, -3, 4}};
};

TEST_P(Plugins, LeaveOtherReadersTheOldValue) {
  const Value positive = network.add_activation(x, Activation::relu);
  const std::vector<Value> first = bump({positive, positive});
  const std::vector<Value> second = bump({first[0]});
  network.mark_output(network.add_element_wise(second[0], positive, ElementWise::add), "sum");
  network.mark_output(first[1], "half");
  network.mark_output(bump({x})[1], "bumped_half");
  for (const Precision precision : {Precision::fp32, Precision::fp16}) {
    Context context = build({.precision = precision});
    for (int run = 0; run < 3; ++run) {
      const auto outputs = context.run({{"x", four}});
      EXPECT_THAT(to_reals(outputs.at("sum")), ElementsAre(22, 24, 20, 28));
      EXPECT_THAT(to_reals(outputs.at("half")), ElementsAre(1, 2));
      EXPECT_THAT(to_reals(outputs.at("bumped_half")), ElementsAre(11, 12));
      EXPECT_THAT(to_reals(four), ElementsAre(1, 2, -3, 4));
    }
  }
}

TEST_P(Plugins, TakeOverAValueThatNothingElseNeeds) {
  Value value = network.add_activation(x, Activation::relu);
  for (int i = 0; i < 3; ++i) value = bump({value})[0];
  network.mark_output(value, "y");
  const Plan plan = Builder(GetParam()).build(network);
  const Engine engine(plan, GetParam());
  EXPECT_EQ(engine.needed_memory_bytes({{"x", {1024}}}), 4096 + 2048);
  EXPECT_THAT(to_reals(engine.create_context().run({{"x", four}}).at("y")),
              ElementsAre(31, 32, 30, 34));
}

TEST_P(Plugins, UpdateAStateInTheCallersMemory) {
  network.mark_output(bump({x})[0], "y");
  Context context = build({.states = {{"x", "y"}}});
  EXPECT_THAT(steps_of(context, {{"x", four}}), ElementsAre("test.Bump"));
  const OnDevice state(GetParam(), four);
  context.bind("x", state.view);
  for (int run = 0; run < 3; ++run) context.submit().get();
  EXPECT_EQ(Bump::last_address, state.view.data);
  EXPECT_THAT(to_reals(state.contents()), ElementsAre(31, 32, 27, 34));
}

TEST_P(Plugins, RunBesideSizesThatFollowFromData) {
  const std::vector<Value> results = bump({x});
  network.mark_output(network.add_operator("NonZero", {results[1]})[0], "places");
  network.mark_output(bump({network.add_operator("Unique", {results[0]})[0]})[0], "y");
  const auto outputs = build().run({{"x", Tensor({4}, std::vector<float>{-10, 2, 2, 1})}});
  EXPECT_THAT(to_integers(outputs.at("places")), ElementsAre(1));
  EXPECT_THAT(to_reals(outputs.at("y")), ElementsAre(10, 21, 22));
}

TEST_P(Plugins, HaveTheirCandidatesTimedWithinTheWorkspaceLimit) {
  network.mark_output(bump({x}, "torn")[0], "y");
  BuilderConfig config{.profiles = {{{"x", {{4}, {4}, {6}}}}}};
  for (const auto& [limit, candidate] : {std::pair(24, 1), {23, 0}}) {
    config.workspace_limit = limit;
    EXPECT_THAT(to_reals(build(config).run({{"x", four}}).at("y")), ElementsAre(11, 12, 7, 14));
    EXPECT_EQ(Bump::last_candidate, candidate);
  }
  network.mark_output(bump({x}, "greedy")[0], "z");
  EXPECT_THAT([&] { build(config); }, fails_with(ErrorCode::unsupported, "24 bytes of workspace"));
}

TEST_P(Plugins, ExplainTheirFailures) {
  const Value other = network.add_input("other", DataType::float32, {"another"});
  EXPECT_THAT([&] { network.add_operator("test.Bump", {x}, {}, 2); },
              fails_with(ErrorCode::invalid_model, "attribute \"amount\" must be a number"));
  EXPECT_THAT(
      [&] {
        bump({network.add_constant(floats({2, 2}, 1))});
      },
      fails_with(ErrorCode::invalid_model, "plugin \"test.Bump\": it takes vectors"));
  network.mark_output(bump({x, other}, "cross")[0], "y");
  Context context = build();
  EXPECT_THAT(
      [&] {
        context.run({{"x", four}, {"other", floats({5}, 1)}});
      },
      fails_with(ErrorCode::invalid_argument, "the lengths must be equal"));
  EXPECT_THAT(
      [&] {
        context.run({{"x", four}, {"other", four}});
      },
      fails_with(ErrorCode::plugin_failed, "it is in no mood"));
  EXPECT_THAT([] { register_plugin(plugin::define_elementwise("test.Bump", "y = x")); },
              fails_with(ErrorCode::invalid_argument, "another plugin"));
}

TEST_P(Plugins, ThatAreSnippetsFuse) {
  register_plugin(plugin::define_elementwise("test.Formula", R"(
    const float gap = fabsf(x0 - x1);  // a comment
    y0 = gap >= limit && !(x < 0) ? -x * 2.f + 1e1 : pow(x1, 2) / 4 - 1 - 1;
    y1 = max(gap, .5))"));
  const Value other = network.add_constant(Tensor(Shape{}, std::vector<float>{2}));
  const auto results = network.add_operator(
      "test.Formula", {network.add_activation(x, Activation::relu), other}, {{"limit", 1.5}}, 2);
  network.mark_output(network.add_element_wise(results[0], results[1], ElementWise::add), "y");
  Context context = build();
  EXPECT_THAT(to_reals(context.run({{"x", four}}).at("y")), ElementsAre(0, -0.5, 12, 4));
  EXPECT_EQ(steps_of(context, {{"x", four}}).size(), 1);
}

TEST_P(Plugins, ThatAreBadSnippetsAreRefused) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"y = (x", "\")\" is missing at the end"},
      {"y = x +* 2", "a name or a number is missing before \"* 2\""},
      {"y = blur(x)", "no function \"blur\""},
      {"y = min(x)", "min takes 2 arguments"},
      {"y = x * gain", "\"gain\", which is not an input or an attribute"},
      {"z = x", "does not set y"},
      {"y = " + std::string(500, '-') + "x", "nest too deeply"}};
  for (int number = 0; const auto& entry : cases) {
    const std::string name = format("test.Bad{}", number++);
    register_plugin(plugin::define_elementwise(name.c_str(), entry.first.c_str()));
    EXPECT_THAT([&] { network.add_operator(name, {x}); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(entry.second)));
  }
}

INSTANTIATE_TEST_SUITE_P(On, Plugins, testing::ValuesIn(devices()),
                         [](const auto& test) { return device_name(test.param); });

}  // namespace
}  // namespace taut::tests
