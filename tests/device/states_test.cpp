// Outputs that live in inputs, against the same network without that.
#include <limits>
#include <set>

#include "base/tensor.h"
#include "device/devices.h"
#include "device/memory.h"
#include "runtime/execution.h"

namespace taut::tests {
namespace {

using Value = Network::Value;
using Inputs = std::map<std::string, Tensor>;

constexpr int64_t kHeads = 2;
constexpr int64_t kWidth = 64;

Value integers(Network& network, const Shape& values) {
  return network.add_constant(Tensor({length(values)}, values));
}

/// One layer of a decoder: the attention's result, and the keys and values so far.
std::array<Value, 3> attend(Network& network, const Value& x, const Value& keys,
                            const Value& values, unsigned seed) {
  const auto project = [&](unsigned offset) {
    return network.add_matrix_multiply(
        x, network.add_constant(floats({kWidth, kWidth}, seed + offset)));
  };
  const Value all_keys = network.add_concatenation({keys, project(0)}, 2);
  const Value all_values = network.add_concatenation({values, project(1)}, 2);
  return {network.add_operator("Attention", {x, all_keys, all_values})[0], all_keys, all_values};
}

Network decoder() {
  Network network;
  const auto input = [&](const std::string& name, const std::string& length) {
    return network.add_input(name, DataType::float32, {"batch", kHeads, length, kWidth});
  };
  const Value x = input("x", "new");
  const Value keys = input("keys", "past");
  const auto [y, all_keys, all_values] = attend(network, x, keys, input("values", "past"), 1);
  network.mark_output(y, "y");
  network.mark_output(all_keys, "next_keys");
  network.mark_output(all_values, "next_values");
  return network;
}

/// Its cache is [keys and values of two layers, batch, heads, length, width].
Network stacked_decoder() {
  Network network;
  Value x = network.add_input("x", DataType::float32, {"batch", kHeads, "new", kWidth});
  const Value cache =
      network.add_input("cache", DataType::float32, {4, "batch", kHeads, "past", kWidth});
  const auto part = [&](int64_t number) {
    return network.add_gather(cache, network.add_constant(Tensor(Shape{}, Shape{number})));
  };
  std::vector<Value> parts;
  for (const int first : {0, 2}) {
    const auto [y, keys, values] = attend(network, x, part(first), part(first + 1), first);
    for (const Value& made : {keys, values})
      parts.push_back(network.add_operator("Unsqueeze", {made, integers(network, {0})})[0]);
    x = y;
  }
  network.mark_output(x, "y");
  network.mark_output(network.add_concatenation(parts, 0), "next_cache");
  return network;
}

class States : public testing::TestWithParam<Device> {
 protected:
  static Context context_for(const Network& network, const BuilderConfig& config) {
    const Plan built = Builder(GetParam()).build(network, runnable(config));
    return Engine(Plan::deserialize(built.serialize()), GetParam()).create_context();
  }

  /// Runs `steps` on memory that stays bound, and compares every output after each.
  static void expect_same(const Network& network, BuilderConfig config, const Inputs& first,
                          int axis, const std::vector<Tensor>& steps, double tolerance = 1e-5) {
    for (const auto& entry : first) config.states.push_back({entry.first, "next_" + entry.first});
    Context in_place = context_for(network, config);
    config.states.clear();
    config.effort = Effort::quick;
    Context plain = context_for(network, config);

    Inputs inputs = first;
    std::map<std::string, OnDevice> storages;
    for (const auto& [name, tensor] : first) storages.emplace(name, with_room(tensor, axis));
    for (const Tensor& x : steps) {
      inputs["x"] = x;
      const Inputs want = plain.run({inputs.begin(), inputs.end()});
      const Inputs easy = in_place.run({inputs.begin(), inputs.end()});
      const OnDevice given(GetParam(), x);
      const OnDevice y(GetParam(), Tensor(x.type(), want.at("y").shape()));
      in_place.bind("x", given.view);
      in_place.bind("y", y.view);
      for (const auto& [name, storage] : storages) {
        axis < 0 ? in_place.bind(name, storage.view)
                 : in_place.bind_state(name, storage.view, inputs[name].shape()[axis]);
      }
      in_place.submit().get();
      for (const auto& [name, tensor] : want) {
        EXPECT_TRUE(is_close(easy.at(name), tensor, tolerance)) << name;
        EXPECT_TRUE(is_close(runtime::download(in_place.output(name)), tensor, tolerance)) << name;
      }
      for (const auto& [name, storage] : storages) {
        EXPECT_EQ(in_place.output("next_" + name).data, storage.view.data);
        inputs[name] = want.at("next_" + name);
      }
    }
  }

  /// The room is full of NaN, which must never be read.
  static OnDevice with_room(const Tensor& contents, int axis) {
    Shape shape = contents.shape();
    if (axis >= 0) shape[axis] += 77;
    const Tensor nan = scalar_tensor(contents.type(), std::numeric_limits<double>::quiet_NaN());
    Tensor storage = gather_strided(nan.data(), nan.type(), shape, Shape(shape.size(), 0));
    copy_strided(contents.data(), row_major_strides(contents.shape()), storage.data(),
                 row_major_strides(shape), contents.shape(), element_bytes(contents.type()));
    return {GetParam(), storage};
  }

  static std::vector<Tensor> tokens(DataType type) {
    return transformed(Shape{5, 1, 1, 66, 1}, [&](int64_t count) {
      return random_tensor(type, {2, kHeads, count, kWidth}, count);
    });
  }
};

TEST_P(States, GrowACacheFromNothing) {
  const Tensor empty(DataType::float32, {2, kHeads, 0, kWidth});
  expect_same(decoder(), {}, {{"keys", empty}, {"values", empty}}, 2, tokens(DataType::float32),
              1e-4);
}

TEST_P(States, GrowAStackedCacheInSixteenBits) {
  expect_same(stacked_decoder(), {.precision = Precision::fp16, .io_type = DataType::float16},
              {{"cache", random_tensor(DataType::float16, {4, 2, kHeads, 3, kWidth}, 9)}}, 3,
              tokens(DataType::float16), 2e-2);
}

TEST_P(States, KeepAWideCacheInASixteenBitPlan) {
  const Tensor old = floats({2, kHeads, 4, kWidth}, 8);
  expect_same(decoder(), {.precision = Precision::fp16, .effort = Effort::quick},
              {{"keys", old}, {"values", old}}, 2, tokens(DataType::float32), 1e-2);
}

TEST_P(States, NeverCopyWhatIsAppendedTo) {
  const Plan plan = Builder(GetParam())
                        .build(stacked_decoder(), {.precision = Precision::fp16,
                                                   .io_type = DataType::float16,
                                                   .effort = Effort::quick,
                                                   .states = {{"cache", "next_cache"}}});
  const auto needed = [&](int64_t past) {
    return Engine(plan, GetParam())
        .needed_memory_bytes(
            {{"x", {1, kHeads, 1, kWidth}}, {"cache", {4, 1, kHeads, past, kWidth}}});
  };
  constexpr int64_t kLong = 100000;
  EXPECT_LT(needed(kLong), kLong * kHeads * kWidth / 4);  // an eighth of one layer's keys
}

TEST_P(States, GrowInOneScheduleAndOneGraph) {
  Context context =
      context_for(decoder(), {.vendor_libraries = false,
                              .effort = Effort::quick,
                              .states = {{"keys", "next_keys"}, {"values", "next_values"}}});
  const OnDevice x(GetParam(), floats({1, kHeads, 1, kWidth}, 1));
  const OnDevice y(GetParam(), floats({1, kHeads, 1, kWidth}, 2));
  const OnDevice keys(GetParam(), floats({1, kHeads, 30, kWidth}, 3));
  const OnDevice values(GetParam(), floats({1, kHeads, 30, kWidth}, 4));
  context.bind("x", x.view);
  context.bind("y", y.view);
  std::set<const runtime::Call*> schedules;
  for (int64_t length = 20; length < 30; ++length) {
    context.bind_state("keys", keys.view, length);
    context.bind_state("values", values.view, length);
    const runtime::Schedule& schedule = *ContextAccess::execution(context).shape_binding().schedule;
    schedules.insert(schedule.calls().data());
    EXPECT_EQ(schedule.is_captured(), GetParam().kind == DeviceKind::cuda && length > 21);
    context.execute();
  }
  EXPECT_EQ(length(schedules), 1);
}

TEST_P(States, GrowInPlaceAndInOneGraphBesideALoop) {
  Network network;
  const Value past = network.add_input("past", DataType::float32, {2, "length", 3});
  const Value x = network.add_input("x", DataType::float32, {2, 1, 3, 3, 3});
  const Value row = network.add_operator("Det", {x})[0];
  const Value present = network.add_concatenation({past, row}, 1);
  network.mark_output(present, "present");
  network.mark_output(network.add_operator("ReduceMax", {present})[0], "y");
  BuilderConfig config{.precision = Precision::fp32, .effort = Effort::quick};
  Context plain = context_for(network, config);
  config.states = {{"past", "present"}};
  Context context = context_for(network, config);

  const OnDevice storage(GetParam(), floats({2, 30, 3}, 1));
  const OnDevice y(GetParam(), floats({1, 1, 1}, 2));
  context.bind("y", y.view);
  Tensor contents =
      runtime::download({storage.view.data, DataType::float32, {2, 20, 3}, GetParam(), {90, 3, 1}});
  std::set<const runtime::Call*> schedules;
  std::vector<OnDevice> inputs;
  for (int64_t length = 20; length < 30; ++length) {
    const Tensor matrices = floats({2, 1, 3, 3, 3}, length);
    context.bind("x", inputs.emplace_back(GetParam(), matrices).view);
    context.bind_state("past", storage.view, length);
    const runtime::Schedule& schedule = *ContextAccess::execution(context).shape_binding().schedule;
    schedules.insert(schedule.calls().data());
    EXPECT_TRUE(schedule.has_branches_or_loops());
    EXPECT_EQ(schedule.is_captured(), GetParam().kind == DeviceKind::cuda && length > 21);
    context.execute();
    const auto want = plain.run({{"past", contents}, {"x", matrices}});
    contents = want.at("present");
    EXPECT_TRUE(is_close(runtime::download(context.output("present")), contents, 1e-6));
    EXPECT_TRUE(is_close(y.contents(), want.at("y"), 1e-6));
  }
  EXPECT_EQ(length(schedules), 1);
}

TEST_P(States, TakeOnlyTheNewRowsOfAStaticCacheAndNoneBeyondItsEnd) {
  constexpr int64_t kRows = 4096;
  Network network;
  const Value cache = network.add_input("cache", DataType::float32, {2, kHeads, kRows, kWidth});
  const Value x = network.add_input("x", DataType::float32, {2, kHeads, 3, kWidth});
  const Value starts = network.add_input("starts", DataType::int64, {2});
  const Value next = network.add_operator("TensorScatter", {cache, x, starts})[0];
  network.mark_output(next, "next_cache");
  network.mark_output(network.add_operator("Attention", {x, next, next})[0], "y");
  Context plain = context_for(network, {.effort = Effort::quick});
  Context in_place =
      context_for(network, {.effort = Effort::quick, .states = {{"cache", "next_cache"}}});

  Inputs inputs{{"cache", floats({2, kHeads, kRows, kWidth}, 1)},
                {"x", floats({2, kHeads, 3, kWidth}, 2)},
                {"starts", Tensor({2}, Shape{5, kRows - 3})}};
  const Inputs want = plain.run({inputs.begin(), inputs.end()});
  inputs["y"] = Tensor(DataType::float32, want.at("y").shape());
  std::map<std::string, OnDevice> bound;
  for (const auto& [name, tensor] : inputs)
    in_place.bind(name, bound.try_emplace(name, GetParam(), tensor).first->second.view);
  in_place.execute();
  EXPECT_TRUE(is_close(runtime::download(bound.at("y").view), want.at("y"), 1e-5));
  EXPECT_LT(in_place.memory_bytes(), inputs["cache"].bytes() / 8);

  for (const int64_t outside : {kRows - 2, int64_t{-1}}) {
    const OnDevice beyond(GetParam(), Tensor({2}, Shape{0, outside}));
    in_place.bind("starts", beyond.view);
    EXPECT_THAT([&] { in_place.execute(); },
                fails_with(ErrorCode::invalid_argument, "out of range"));
    EXPECT_TRUE(identical(runtime::download(bound.at("cache").view), want.at("next_cache")));
  }
}

TEST_P(States, AreOverwrittenOnlyWhenNothingNeedsTheOldOnes) {
  Network network;
  const Value x = network.add_input("x", DataType::float32, {48, 48});
  const Value a = network.add_input("a", DataType::float32, {48, 48});
  const Value b = network.add_input("b", DataType::float32, {48, 48});
  const Value c = network.add_input("c", DataType::float32, {48, 48});
  network.mark_output(network.add_transpose(b, {1, 0}), "next_a");
  network.mark_output(network.add_element_wise(a, x, ElementWise::add), "next_b");
  network.mark_output(c, "next_c");
  network.mark_output(a, "y");
  expect_same(network, {},
              {{"a", floats({48, 48}, 1)}, {"b", floats({48, 48}, 2)}, {"c", floats({48, 48}, 3)}},
              -1, transformed(axis_range(4, 8), [](int seed) {
                return floats({48, 48}, seed);
              }));
}

TEST_P(States, SlideAsAWindow) {
  Network network;
  const Value x = network.add_input("x", DataType::float32, {3, "new"});
  const Value all = network.add_concatenation(
      {network.add_input("window", DataType::float32, {3, "past"}), x}, 1);
  network.mark_output(
      network.add_operator("Slice", {all, integers(network, {-6}), integers(network, {1 << 30}),
                                     integers(network, {1})})[0],
      "next_window");
  network.mark_output(network.add_softmax(all), "y");
  expect_same(network, {}, {{"window", floats({3, 2}, 1)}}, 1,
              transformed(Shape{1, 2, 4, 1}, [](int64_t count) {
                return floats({3, count}, count);
              }));
}

TEST_P(States, SayWhatIsWrong) {
  const auto build = [&](const std::vector<State>& states) {
    return context_for(decoder(), {.effort = Effort::quick, .states = states});
  };
  const auto refused = [](const char* text) {
    return fails_with(ErrorCode::invalid_argument, text);
  };
  EXPECT_THAT([&] { build({{"key", "next_keys"}}); }, refused("the inputs are"));
  EXPECT_THAT([&] { build({{"keys", "next_keys"}, {"keys", "next_values"}}); }, refused("twice"));
  EXPECT_THAT(
      [&] {
        context_for(stacked_decoder(), {.states = {{"cache", "y"}}});
      },
      refused("cannot live in"));

  Context context = build({{"keys", "next_keys"}, {"values", "next_values"}});
  const OnDevice x(GetParam(), floats({1, kHeads, 2, kWidth}, 1));
  const OnDevice small(GetParam(), floats({1, kHeads, 8, kWidth}, 1));
  const OnDevice large(GetParam(), floats({1, kHeads, 9, kWidth}, 1));
  context.bind("x", x.view);
  EXPECT_THAT([&] { context.bind("next_keys", small.view); }, refused("cannot be bound"));
  EXPECT_THAT([&] { context.bind_state("x", small.view, 1); }, refused("not a state"));
  EXPECT_THAT([&] { context.bind_state("keys", small.view, 9); }, refused("cannot hold"));
  context.bind_state("keys", small.view, 7);
  context.bind_state("values", large.view, 7);
  EXPECT_THAT([&] { context.enqueue(); }, refused("grows to 9 along axis 2"));
  // Not even the state that has room is written.
  EXPECT_TRUE(is_close(runtime::download(small.view), floats({1, kHeads, 8, kWidth}, 1), 0));
  EXPECT_TRUE(is_close(runtime::download(large.view), floats({1, kHeads, 9, kWidth}, 1), 0));
  context.bind_state("keys", small.view, 3);
  context.bind_state("values", large.view, 3);
  EXPECT_THAT([&] { context.enqueue(); }, refused("must have the same"));
}

INSTANTIATE_TEST_SUITE_P(On, States, testing::ValuesIn(devices()),
                         [](const auto& test) { return device_name(test.param); });

}  // namespace
}  // namespace taut::tests
