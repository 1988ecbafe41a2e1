#include "base/parallel.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace taut {
namespace {

std::optional<int64_t> quota_with(const std::map<std::string, std::string>& files) {
  std::string folder = testing::TempDir() + "cgroupXXXXXX";
  std::filesystem::create_directory(std::string(mkdtemp(folder.data())) + "/cpu");
  for (const auto& [name, text] : files)
    std::ofstream(std::filesystem::path(folder) / name) << text;
  const std::optional<int64_t> quota = container_quota(folder);
  std::filesystem::remove_all(folder);
  return quota;
}

TEST(ContainerQuota, IsReadFromEitherVersionOfControlGroups) {
  EXPECT_EQ(quota_with({{"cpu.max", "250000 100000\n"}}), 3);
  EXPECT_EQ(
      quota_with({{"cpu/cpu.cfs_quota_us", "50000\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}), 1);
}

TEST(ContainerQuota, IsAbsentWithoutALimit) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"cpu.max", "max 100000\n"}}), std::nullopt);
  EXPECT_EQ(quota_with({{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

}  // namespace
}  // namespace taut
