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
    {.name = "large_depthwise",
     .graph = R"(
        %x = input "x" f32[8,96,42,45]  %w = constant f32[96,1,3,3] ?  %y = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 96
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("depthwise", kGpus)}},
});

}  // namespace
}  // namespace taut::tests
