// Convolutions with stride 1. Only those over three axes are taken however small they are.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "volumes",
     .graph = R"(
        size d 1 3 4
        %x = input "x" f32[2,64,d,11,9]  %w = constant f32[64,64,3,3,3] ?  %b = constant f32[1,64,1,1,1] ?  %v = constant f32[3,64,2,2,3] ?
        %h = tanh %x  %c = conv %h %w [3,3,3] [1,1,1] [1,1,1] [1,1,1] [1,1,1] 1  %s = add %c %b  %r = add %s %h
        %y = conv %r %v [2,2,3] [1,1,1] [2,3,2] [2,0,1] [0,1,2] 1
        return "y" %y)",
     .precisions = {tf32, fp16},
     .families = {takes("direct_conv", kHopper),
                  declines("direct_conv", "sm_80 has no wgmma instruction", {"sm_80"})}},
    {.name = "many_small_planes",
     .graph = R"(
        %x = input "x" f32[33,40,41,1,2]  %w = constant f32[48,40,1,3,3] ?  %v = constant f32[160,48,2,1,2] ?
        %c = conv %x %w [1,3,3] [1,1,1] [1,1,1] [0,1,1] [0,2,1] 1  %y = conv %c %v [2,1,2] [1,1,1] [1,1,1] [0,0,0] [0,0,0] 1
        return "y" %y)",
     .precisions = {bf16},
     .families = {takes("direct_conv", kHopper)}},
    {.name = "large_image_and_long_signal",
     .graph = R"(
        %x = input "x" f32[1,8,101,93]  %w = constant f32[32,8,3,3] ?  %s = input "s" f32[3,8,3001]  %v = constant f32[22,8,7] ?
        %y = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %z = conv %s %v [7] [1] [5] [15] [15] 1
        return "y" %y "z" %z)",
     .precisions = {fp16},
     .families = {takes("direct_conv", kHopper)}},
});

const bool kQuantized = register_quantized_cases({
    {.name = "quantized_volume",
     .graph = R"(
        %x = input "x" f32[1,32,4,9,10]  %w = constant f32[32,32,3,3,3] ?  %v = constant f32[16,32,3,3,3] ?
        %c = conv %x %w [3,3,3] [1,1,1] [1,1,1] [1,1,1] [1,1,1] 1  %r = relu %c
        %y = conv %r %v [3,3,3] [1,1,1] [1,1,1] [1,1,1] [1,1,1] 1
        return "y" %y)",
     .precisions = {int8},
     .families = {takes("direct_conv", kHopper)}},
});

}  // namespace
}  // namespace taut::tests
