#include "host/rewrites.h"

namespace taut::tests {
namespace {

constexpr const char* kRepeats = R"("nearest" "asymmetric" "floor")";

/// Whether the resize is gone. The results stand either way.
bool folds(const std::string& image, const std::string& resize, const std::string& method,
           const std::string& weights, const std::string& window) {
  const auto graph =
      rewritten(passes::fold_upsampling,
                format(R"(size h 1 9 20  %x = input "x" {}  %s = constant f64[2] [2,2.1]
    %w = constant {} ?  %u = resize %x {} {} -0.75 false false 0  %y = conv %u %w {}  return %y)",
                       image, weights, resize, method, window));
  return operations(*graph).find("resize") == std::string::npos;
}

bool folds_doubling(const std::string& method, const std::string& weights = "f32[3,4,3,3]",
                    const std::string& window = "[3,3] [1,1] [1,1] [1,1] [1,1] 1") {
  return folds("f32[2,4,h,8]", "[2,3] [2*h,16] false", method, weights, window);
}

TEST(FoldUpsampling, TakesJustTheResizesThatRepeatEachPixel) {
  EXPECT_TRUE(folds_doubling(kRepeats));
  EXPECT_TRUE(folds_doubling(R"("nearest" "asymmetric" "legacy")"));
  EXPECT_TRUE(folds_doubling(R"("nearest" "tf_half_pixel_for_nn" "floor")"));
  EXPECT_TRUE(folds_doubling(R"("nearest" "half_pixel" "round_prefer_floor")"));
  EXPECT_TRUE(folds_doubling(R"("nearest" "half_pixel_symmetric" "round_prefer_ceil")"));
  EXPECT_FALSE(folds_doubling(R"("nearest" "half_pixel" "floor")"));
  EXPECT_FALSE(folds_doubling(R"("nearest" "asymmetric" "round_prefer_ceil")"));
  EXPECT_FALSE(folds_doubling(R"("nearest" "tf_half_pixel_for_nn" "round_prefer_floor")"));
  EXPECT_FALSE(folds_doubling(R"("nearest" "align_corners" "floor")"));
  EXPECT_FALSE(folds_doubling(R"("linear" "asymmetric" "floor")"));
  // A scale of 2.1 gives these sizes too, but other pixels.
  EXPECT_FALSE(folds("f32[2,4,9,8]", "%s [2,3] [18,16] true", kRepeats, "f32[3,4,3,3]",
                     "[3,3] [1,1] [1,1] [1,1] [1,1] 1"));
}

TEST(FoldUpsampling, TakesAnyPaddingFactorAndNumberOfAxes) {
  EXPECT_TRUE(folds_doubling(kRepeats, "f32[3,4,3,3]", "[3,3] [1,1] [1,1] [0,2] [0,1] 1"));
  EXPECT_TRUE(folds_doubling(kRepeats, "f32[3,4,5,3]", "[5,3] [1,1] [1,1] [3,0] [2,3] 1"));
  EXPECT_TRUE(
      folds("f32[1,4,130]", "[2] [390] false", kRepeats, "f32[2,4,7]", "[7] [1] [1] [2] [4] 1"));
  EXPECT_TRUE(folds("f32[1,2,4,6,6]", "[3,4] [12,12] false", kRepeats, "f32[2,2,3,3,3]",
                    "[3,3,3] [1,1,1] [1,1,1] [2,1,1] [0,1,1] 1"));
}

TEST(FoldUpsampling, LeavesWindowsThatWouldNeedWeightsOfZeroOrSaveNothing) {
  EXPECT_FALSE(folds_doubling(kRepeats, "f32[3,4,4,4]", "[4,4] [1,1] [1,1] [1,1] [2,2] 1"));
  EXPECT_FALSE(folds_doubling(kRepeats, "f32[3,4,3,3]", "[3,3] [2,2] [1,1] [1,1] [1,1] 1"));
  EXPECT_FALSE(folds_doubling(kRepeats, "f32[3,4,3,3]", "[3,3] [1,1] [2,2] [2,2] [2,2] 1"));
  EXPECT_FALSE(folds_doubling(kRepeats, "f32[4,2,3,3]", "[3,3] [1,1] [1,1] [1,1] [1,1] 2"));
  EXPECT_FALSE(folds_doubling(kRepeats, "f32[3,4,1,1]", "[1,1] [1,1] [1,1] [0,0] [0,0] 1"));
}

}  // namespace
}  // namespace taut::tests
