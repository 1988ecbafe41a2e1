// A warp's queries share their choice of how to compute the softmax, which must not show in the
// bits.
#include "base/tensor.h"
#include "builder/pipeline.h"
#include "device/devices.h"
#include "plan/access.h"

namespace taut::tests {
namespace {

class AttentionRows : public testing::TestWithParam<Device> {};

TEST_P(AttentionRows, DoNotDependOnEachOther) {
  const auto graph = parse_graph(R"(
    %q = input "q" f32[1,4,100,2,64]  %k = input "k" f32[1,4,900,64]  %gains = input "gains" f32[1,1,1,2,1]
    %scaled = multiply %q %gains  %rows = reshape %scaled [1,4,200,64]
    %a = attention %rows %k %k 0.5 false  %y = reshape %a [1,4,100,2,64]
    return "y" %y)");
  const BuilderConfig config{
      .precision = Precision::fp16, .vendor_libraries = false, .effort = Effort::quick};
  builder::ProgressReporter progress({});
  builder::optimize(*graph, config, progress);
  plan::Contents contents = builder::make_portable(*graph, config);
  builder::add_targets(contents, GetParam(), config, progress);
  Context context = Engine(PlanAccess::make(contents), GetParam()).create_context();

  const Tensor q = random_tensor(DataType::float32, {1, 4, 100, 2, 64}, 1);
  const Tensor k = random_tensor(DataType::float32, {1, 4, 900, 64}, 2);
  const auto even_rows = [&](float gain_of_odd_rows) {
    const Tensor gains({1, 1, 1, 2, 1}, std::vector{1.0F, gain_of_odd_rows});
    const Tensor y = context.run({{"q", q}, {"k", k}, {"gains", gains}}).at("y");
    return gather_strided(y.data(), y.type(), {400, 64}, {128, 1});
  };
  EXPECT_TRUE(identical(even_rows(1), even_rows(100)));
}

INSTANTIATE_TEST_SUITE_P(On, AttentionRows, testing::ValuesIn(devices()),
                         [](const auto& test) { return device_name(test.param); });

}  // namespace
}  // namespace taut::tests
