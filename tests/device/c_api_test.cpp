// What only C callers meet. The Rust tests go through the rest of the C interface.
#include <gmock/gmock.h>
#include <taut/c_api.h>

#include <array>
#include <future>

#include "device/devices.h"

namespace taut::tests {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <class Struct>
Struct sized() {
  Struct made{};
  made.struct_size = sizeof made;
  return made;
}

void expect_ok(TautStatus status) { ASSERT_EQ(status, TAUT_OK) << taut_last_error(); }

void expect_refused(TautStatus status, const char* message, int code = TAUT_INVALID_ARGUMENT) {
  EXPECT_EQ(status, code);
  EXPECT_THAT(taut_last_error(), HasSubstr(message));
}

constexpr int64_t kFour = 4;

TautTensor vector_of(const char* name, void* data, TautDevice device = {}) {
  return {sizeof(TautTensor), name, TAUT_FLOAT32, device, 1, &kFour, nullptr, data};
}

/// y = a - b
class CInterface : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    expect_ok(taut_device_parse(to_string(GetParam()).c_str(), &device));
    expect_ok(taut_network_create(&network));
    for (const char* name : {"a", "b"}) {
      const TautTensorInfo input{sizeof input, name, TAUT_FLOAT32, 1, &kFour, nullptr};
      expect_ok(taut_network_add_input(network, &input));
    }
    const char* value = nullptr;
    expect_ok(taut_network_add_element_wise(network, "a", "b", TAUT_SUBTRACT, &value));
    expect_ok(taut_network_mark_output(network, value, "y"));
    expect_ok(taut_build(device, network, nullptr, &plan));
    TautEngine* engine = nullptr;
    expect_ok(taut_engine_create(plan, device, nullptr, &engine));
    expect_ok(taut_context_create(engine, nullptr, &context));
    taut_engine_destroy(engine);
  }

  void TearDown() override {
    taut_network_destroy(network);
    taut_plan_destroy(plan);
    taut_context_destroy(context);
  }

  TautDevice device{};
  TautNetwork* network = nullptr;
  TautPlan* plan = nullptr;
  TautContext* context = nullptr;
  std::array<float, 4> a{5, 6, 7, 8}, b{1, 1, 2, 2};
};

TEST_P(CInterface, TakesTheStructsOfOtherReleases) {
  struct Later {
    TautTensor known;
    int64_t added = 0;
  };
  std::array<Later, 2> inputs{{{vector_of("a", a.data())}, {vector_of("b", b.data())}}};
  for (Later& input : inputs) input.known.struct_size = sizeof input;
  const TautTensorList* outputs = nullptr;
  expect_ok(taut_context_run(context, &inputs[0].known, 2, &outputs));
  const auto* y = static_cast<const float*>(outputs->tensors[0]->data);
  EXPECT_THAT(std::vector(y, y + 4), ElementsAre(4, 5, 5, 6));
  taut_free(outputs);
  inputs[1].added = 1;
  expect_refused(taut_context_run(context, &inputs[0].known, 2, &outputs), "sets a member",
                 TAUT_UNSUPPORTED);

  auto earlier = sized<TautBuilderConfig>();
  earlier.threads = -1;
  TautPlan* built = nullptr;
  expect_refused(taut_build(device, network, &earlier, &built), "-1 threads");
  earlier.struct_size = offsetof(TautBuilderConfig, ranges);
  expect_ok(taut_build(device, network, &earlier, &built));
  taut_plan_destroy(built);
  earlier.struct_size = 0;
  expect_refused(taut_build(device, network, &earlier, &built), "set it to its sizeof");
}

TEST_P(CInterface, RefusesWhatIsMissingOrOutOfRange) {
  TautPlan* none = nullptr;
  const char* value = nullptr;
  const TautTensorList* outputs = nullptr;
  expect_refused(taut_plan_load(nullptr, &none), "the path is NULL");
  expect_refused(taut_plan_deserialize("junk", 4, &none), "plan", TAUT_INVALID_PLAN);
  expect_refused(taut_build(device, network, nullptr, nullptr), "the result is NULL");
  expect_refused(taut_build({7, 0}, network, nullptr, &none), "7 is not a kind of device");
  expect_refused(taut_context_enqueue(nullptr, nullptr), "the context is NULL");
  expect_refused(taut_network_add_activation(network, "a", 99, &value), "not an activation");
  expect_refused(taut_context_run(context, nullptr, 2, &outputs), "is NULL");
  const std::array twice{vector_of("a", a.data()), vector_of("a", a.data())};
  expect_refused(taut_context_run(context, twice.data(), 2, &outputs), "is given twice");
  const TautTensor hollow = vector_of("c", nullptr);
  expect_refused(taut_network_add_constant(network, &hollow, &value), "has no data");
  EXPECT_TRUE(none == nullptr && value == nullptr && outputs == nullptr);
  taut_free(nullptr);
  taut_plan_destroy(nullptr);

  // Each thread has a message of its own.
  EXPECT_EQ(std::async(std::launch::async, [] { return std::string(taut_last_error()); }).get(),
            "");
}

TEST_P(CInterface, LetsNoExceptionThrough) {
  auto config = sized<TautBuilderConfig>();
  config.progress = [](void*, const char*, int64_t, int64_t) -> int32_t { throw 1; };
  TautPlan* built = nullptr;
  expect_refused(taut_build(device, network, &config, &built), "threw", TAUT_INTERNAL);
}

TEST_P(CInterface, ReportsCompletionWithAStatus) {
  using Outcome = std::pair<TautStatus, std::string>;
  const auto submit = [&] {
    std::promise<Outcome> promise;
    const auto done = [](void* user, TautStatus status, const char* message) {
      static_cast<std::promise<Outcome>*>(user)->set_value({status, message});
    };
    expect_ok(taut_context_submit(context, taut_context_stream(context), done, &promise));
    Outcome outcome = promise.get_future().get();
    expect_ok(taut_context_check(context));  // waits for the completion to return
    return outcome;
  };
  EXPECT_EQ(submit(), Outcome(TAUT_INVALID_ARGUMENT, "input \"a\" is missing"));

  TautBuffer* buffer = nullptr;
  expect_ok(taut_buffer_create(device, 48, &buffer));
  const std::array<float, 8> both{5, 6, 7, 8, 1, 1, 2, 2};
  expect_ok(taut_buffer_upload(buffer, both.data(), sizeof both));
  auto* memory = static_cast<float*>(taut_buffer_data(buffer));
  for (const TautTensor& tensor :
       {vector_of("a", memory, device), vector_of("b", memory + 4, device),
        vector_of("y", memory + 8, device)})
    expect_ok(taut_context_bind(context, &tensor));
  EXPECT_EQ(submit(), Outcome(TAUT_OK, ""));

  const TautTensor *y = nullptr, *integers = nullptr;
  expect_ok(taut_context_output(context, "y", &y));
  expect_ok(taut_tensor_cast(y, TAUT_INT8, &integers));
  const auto* first = static_cast<const int8_t*>(integers->data);
  EXPECT_THAT(std::vector(first, first + 4), ElementsAre(4, 5, 5, 6));
  taut_free(y);
  taut_free(integers);
  taut_buffer_destroy(buffer);
}

INSTANTIATE_TEST_SUITE_P(On, CInterface, testing::ValuesIn(devices()),
                         [](const auto& test) { return device_name(test.param); });

}  // namespace
}  // namespace taut::tests
