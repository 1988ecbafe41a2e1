// Weights that are 2:4 sparse, from one row to several tiles for each SM.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "sparse_layers",
     .graph = R"(
        size m 1 50 200
        %x = input "x" f32[m,584]  %w = constant f32[584,200] ?2:4  %b = constant f32[1,200] ?
        %r = input "r" f32[m,200]  %v = constant f32[200,187] ?2:4
        %0 = dot %x %w  %1 = add %0 %b  %2 = relu %1  %3 = add %2 %r  %y = dot %3 %v
        return "y" %y)",
     .precisions = {fp32, fp16, bf16},
     .families = {takes("sparse", kHopper, {fp16, bf16}),
                  declines("sparse", "sm_80 has no wgmma instruction", {"sm_80"}, {fp16})}},
    {.name = "sparse_pointwise_convolution",
     .graph = R"(
        %x = input "x" f32[2,128,9,7]  %h = tanh %x  %w = constant f32[64,128,1,1] ?2:4
        %y = conv %h %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  return "y" %y)",
     .precisions = {fp16},
     .families = {takes("sparse", kHopper)}},
    {.name = "sparse_many_tiles",
     .graph = R"(
        %x = input "x" f32[9000,64]  %w = constant f32[64,504] ?2:4  %b = constant f32[1,504] ?
        %v = constant f32[504,8] ?  %p = dot %x %w  %s = add %p %b  %y = dot %s %v
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("sparse", kHopper)}},
    {.name = "sparse_but_tiny",
     .graph = R"(%x = input "x" f32[40,16]  %w = constant f32[16,8] ?2:4  %y = dot %x %w
        return "y" %y)",
     .precisions = {fp16},
     .families = {declines("sparse", "N = 8 and K = 16 are too small to compress the weights",
                           kHopper)}},
});

const bool kRegisteredQuantized = register_quantized_cases({
    {.name = "sparse_in_8_bits",
     .graph = R"(
        %x = input "x" f32[150,624]  %w = constant f32[624,256] ?2:4  %b = constant f32[1,256] ?
        %v = constant f32[256,120] ?2:4  %0 = dot %x %w  %1 = add %0 %b  %2 = relu %1  %y = dot %2 %v
        return "y" %y)",
     .precisions = {int8, fp8},
     .families = {takes("sparse", kHopper)}},
});

}  // namespace
}  // namespace taut::tests
