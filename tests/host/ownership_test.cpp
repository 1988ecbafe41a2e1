// A plan depends on no memory or file of the caller's.
#include <filesystem>

#include "base/input_file.h"
#include "base/tensor.h"
#include "support/support.h"

namespace taut::tests {
namespace {

TEST(Ownership, APlanKeepsNoneOfTheCallersElements) {
  std::vector<float> elements(100000, 1);
  Network network;
  const Tensor weights = Tensor::wrap(DataType::float32, {100000}, elements.data(), nullptr);
  const auto x = network.add_input("x", DataType::float32, {std::int64_t{100000}});
  network.mark_output(network.add_operator("Add", {x, network.add_constant(weights)})[0], "y");
  const Plan plan = Builder(Device::cpu()).build(network, {.effort = Effort::quick});
  std::ranges::fill(elements, 2);
  const Tensor zeros(DataType::float32, {100000});
  const auto outputs = Engine(plan, Device::cpu()).create_context().run({{"x", zeros}});
  EXPECT_EQ(real_at(outputs.at("y"), 0), 1);
}

TEST(Ownership, AFileThatChangesWhileItIsReadIsRefused) {
  const TemporaryFolder folder;
  const std::string path = folder.file("weights");
  write_file(path, {"old bytes"});
  const InputFile file(path);
  EXPECT_EQ(file.read(4, 5).view, "bytes");
  std::filesystem::resize_file(path, 6);
  EXPECT_THAT([&] { file.read(0, 3); }, fails_with(ErrorCode::io, "changed while"));
}

}  // namespace
}  // namespace taut::tests
