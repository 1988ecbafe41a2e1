// Depthwise convolutions with strides, uneven padding and epilogues.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "depthwise",
     .graph = R"(
        size h 5 15 37
        %x = input "x" f32[3,24,h,14]  %w = constant f32[24,1,3,3] ?  %b = constant f32[1,24,1,1] ?  %v = constant f32[24,1,5,5] ?
        %t = tanh %x  %c = conv %t %w [3,3] [1,1] [1,1] [1,1] [1,1] 24  %s = add %c %b  %a = silu %s
        %y = conv %a %v [5,5] [2,2] [1,1] [1,2] [2,2] 24
        return "y" %y)",
     .families = {takes("depthwise", kAllTargets),
                  declines("vendor/cudnn", "it is not used for depthwise convolutions", kGpus)}},
    {.name = "wide_dilated_and_3d_depthwise",
     .graph = R"(
        size h 1 9 14
        %x = input "x" f32[2,4,h,19]  %w = constant f32[4,1,13,13] ?  %v = constant f32[4,1,3,3] ?
        %a = conv %x %w [13,13] [1,1] [1,1] [6,6] [6,6] 4  %b = conv %x %v [3,3] [1,1] [2,5] [2,4] [2,6] 4
        %y = input "y" f32[2,4,5,4,6]  %u = constant f32[4,1,3,2,3] ?
        %c = conv %y %u [3,2,3] [2,1,2] [1,2,2] [1,1,2] [1,1,2] 4
        return "a" %a "b" %b "c" %c)",
     .precisions = {fp32},
     .families = {takes("depthwise", kAllTargets)}},
    {.name = "depthwise_on_tensor_cores",
     .graph = R"(
        size h 1 13 31
        %i = input "i" f32[2,8,h,21]  %e = constant f32[40,8,1,1] ?  %x = conv %i %e [1,1] [1,1] [1,1] [0,0] [0,0] 1
        %w = constant f32[40,1,7,7] ?  %b = constant f32[1,40,1,1] ?  %v = constant f32[40,1,3,4] ?  %f = constant f32[8,40,1,1] ?
        %c = conv %x %w [7,7] [1,1] [1,1] [3,3] [3,3] 40  %s = add %c %b  %r = add %s %x
        %d = conv %r %v [3,4] [2,2] [1,1] [1,2] [1,0] 40  %t = silu %d  %y = conv %t %f [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {fp16, bf16},
     .families = {takes("depthwise/mma", kGpus)}},
    {.name = "depthwise_with_a_channel_of_nan",
     .graph = R"(
        %i = input "i" f32[1,8,14,14]  %k = constant f32[1,8,1,1] [2,2,2,-2,2,2,2,2]  %a = add %i %k  %x = sqrt %a
        %w = constant f32[8,1,7,5] ?  %c = conv %x %w [7,5] [1,1] [1,1] [3,2] [3,2] 8
        %y = window_reduce %c sum [2,2] [1,1] [1,1] [0,0] [0,0]
        return "y" %y)",
     .precisions = {bf16},
     .families = {takes("depthwise/mma", kFromAmpere)}},
    {.name = "depthwise_by_toeplitz_matrices",
     .graph = R"(
        size h 1 19 21  size w 1 33 45
        %i = input "i" f32[8,8,h,w]  %e = constant f32[72,8,3,3] ?  %x = conv %i %e [3,3] [1,1] [1,1] [1,1] [1,1] 1
        %u = constant f32[72,1,7,7] ?  %b = constant f32[1,72,1,1] ?  %v = constant f32[72,1,4,5] ?  %f = constant f32[8,72,1,1] ?
        %c = conv %x %u [7,7] [1,1] [1,1] [3,3] [3,3] 72  %s = add %c %b  %r = silu %s
        %d = conv %r %v [4,5] [1,1] [1,1] [1,4] [2,0] 72  %y = conv %d %f [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {fp16, bf16},
     .families = {takes("depthwise/toeplitz", kHopper)}},
    {.name = "depthwise_with_pixels_of_nan",
     .graph = R"(
        %i = input "i" f32[35,8,21,18]  %k = constant f32[] [0.995]  %a = add %i %k  %x = sqrt %a
        %w = constant f32[8,1,5,5] ?  %v = constant f32[8,1,3,3] ?  %d = conv %x %v [3,3] [1,1] [1,1] [1,1] [1,1] 8
        %c = conv %d %w [5,5] [1,1] [1,1] [2,2] [2,2] 8
        %y = window_reduce %c sum [2,2] [1,1] [1,1] [0,0] [0,0]
        return "y" %y)",
     .precisions = {bf16},
     .families = {takes("depthwise/toeplitz", kHopper)}},
    {.name = "large_depthwise",
     .graph = R"(
        %x = input "x" f32[8,96,42,45]  %w = constant f32[96,1,3,3] ?  %y = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 96
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("depthwise", kGpus)}},
});

}  // namespace
}  // namespace taut::tests
