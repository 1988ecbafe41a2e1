#include <filesystem>
#include <fstream>

#include "plan/access.h"
#include "support/support.h"

namespace taut::tests {
namespace {

Network small_network() {
  Network network;
  const auto x = network.add_input("x", DataType::float32, {"batch", 16});
  const auto product = network.add_matrix_multiply(
      x, network.add_constant(random_tensor(DataType::float32, {16, 8}, 1)));
  network.mark_output(network.add_softmax(product), "y");
  return network;
}

const Builder kBuilder(Device::cpu());

Tensor run(const Plan& plan) {
  return Engine(plan, Device::cpu())
      .create_context()
      .run({{"x", random_tensor(DataType::float32, {3, 16}, 2)}})
      .at("y");
}

TEST(Plan, KeepsItsDescriptionAndItsResultsInAFile) {
  const TemporaryFolder folder;
  const Plan built = kBuilder.build(
      small_network(),
      {.precision = Precision::bf16, .profiles = {{{"x", {{1, 16}, {4, 16}, {9, 16}}}}}});
  built.save(folder.file("plan"));
  const Plan loaded = Plan::load(folder.file("plan"));
  loaded.save(folder.file("plan"));  // over the file that it is mapped from
  EXPECT_EQ(loaded.serialize(), built.serialize());
  EXPECT_EQ(loaded.precision(), Precision::bf16);
  EXPECT_EQ(loaded.profiles().at(0).at("x").max, (Shape{9, 16}));
  EXPECT_EQ(loaded.outputs().at(0).shape, (Shape{-1, 8}));
  EXPECT_THAT(loaded.outputs().at(0).sizes, testing::ElementsAre("batch", "8"));
  EXPECT_TRUE(is_close(run(loaded), run(built), 0));
}

TEST(Plan, AnyDamageIsRefusedOrLiesInPadding) {
  const std::vector<std::byte> bytes = kBuilder.build(small_network()).serialize();
  for (std::size_t i = 0; i < bytes.size(); i += 7) {
    std::vector<std::byte> damaged = bytes;
    damaged[i] ^= std::byte{0x10};
    try {
      ASSERT_EQ(Plan::deserialize(damaged).serialize(), bytes) << i;
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::invalid_plan) << i;
    }
    ASSERT_THAT([&] { return Plan::deserialize(std::span(bytes).first(i)); },
                fails_with(ErrorCode::invalid_plan, ""))
        << i;
  }
}

TEST(Plan, CodeFromAnotherReleaseIsBuiltAgainFromThePortableForm) {
  const Plan current = kBuilder.build(small_network());
  plan::Contents contents = PlanAccess::contents(current);
  contents.targets.at(0).interface_version += 1;
  contents.targets.at(0).program = "unreadable";
  const Plan other = PlanAccess::make(contents);
  EXPECT_THAT(other.targets(), testing::IsEmpty());
  EXPECT_THAT([&] { return run(other); },
              fails_with(ErrorCode::incompatible_plan, "taut build PLAN -o PLAN --device cpu"));
  EXPECT_TRUE(is_close(run(kBuilder.retarget(other)), run(current), 0));
}

TEST(TimingCache, GivesTheSamePlanAndShrugsOffDamage) {
  const TemporaryFolder folder;
  const auto build = [&](const char* expected) {
    const LogCapture log(Severity::verbose);
    const Plan plan = kBuilder.build(small_network(), {.timing_cache = folder.path()});
    EXPECT_THAT(log.text(), testing::HasSubstr(expected));
    return plan.serialize();
  };
  const auto cold = build("2 of them not in the timing cache");
  EXPECT_EQ(build("0 of them not in the timing cache"), cold);
  std::ofstream(std::filesystem::directory_iterator(folder.path())->path(), std::ios::app)
      << "junk";
  EXPECT_EQ(build("1 of them not in the timing cache"), cold);
}

TEST(Builder, ReportsProgressAndCanBeCancelled) {
  std::vector<std::string> phases;
  const auto record = [&](const Progress& progress) {
    EXPECT_LE(progress.done, progress.total);
    find_or_add(phases, std::string(progress.phase));
    return true;
  };
  kBuilder.build(small_network(), {.progress = record});
  EXPECT_THAT(phases,
              testing::ElementsAre("importing", "optimising", "compiling", "tuning", "packing"));
  for (const std::string& phase : phases) {
    const auto stop = [&](const Progress& progress) {
      return progress.phase != phase || progress.done == 0;
    };
    EXPECT_THAT([&] { return kBuilder.build(small_network(), {.progress = stop}); },
                fails_with(ErrorCode::cancelled, "cancelled"));
  }
}

TEST(Builder, RefusesProfilesThatDoNotFit) {
  const auto refused = [](const Profile& profile, const char* message) {
    EXPECT_THAT([&] { return kBuilder.build(small_network(), {.profiles = {profile}}); },
                fails_with(ErrorCode::invalid_argument, message));
  };
  refused({{"z", ShapeRange::fixed({1, 16})}},
          R"(there is a shape for "z", but the inputs are "x")");
  refused({{"x", ShapeRange::fixed({1, 17})}},
          "is declared as batchx16, so it cannot have shape 1x17");
  refused({{"x", {{2, 16}, {1, 16}, {3, 16}}}}, "must ascend");
}

TEST(Network, ChecksEachLayerAsItIsAdded) {
  Network network;
  const auto x = network.add_input("x", DataType::float32, {1, 48, 8, 8});
  const auto weights = network.add_constant(Tensor(DataType::float32, {4, 64, 3, 3}));
  EXPECT_THAT(
      [&] { return network.add_convolution(x, weights); },
      fails_with(ErrorCode::invalid_model,
                 R"(node "Conv_0" (Conv): weights have 64 input channels, but the input has 48)"));
  EXPECT_THAT(
      [&] {
        return network.add_operator("Relu", {x}, {{"alpha", 1.0}});
      },
      fails_with(ErrorCode::unsupported, R"(attribute "alpha")"));
  EXPECT_THAT([&] { return network.add_input("x", DataType::int8, {}); },
              fails_with(ErrorCode::invalid_argument, "taken"));
  EXPECT_THAT([&] { return kBuilder.build(network); },
              fails_with(ErrorCode::invalid_model, "no outputs"));
  EXPECT_EQ(network.info(network.add_pooling(x, Pooling::max, {2, 2}, {.strides = {2, 2}})).shape,
            (Shape{1, 48, 4, 4}));
}

}  // namespace
}  // namespace taut::tests
