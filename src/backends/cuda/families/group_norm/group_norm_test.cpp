// Norms and pools whose moments come from the convolution or the matmul before them.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    // The mean is far from zero, and tiles straddle the images. The image is made of
    // whole numbers, since the norm would magnify any difference in how it is rounded.
    {.name = "group_norm_after_a_convolution",
     .graph = R"(
        size h 1 51 52
        %x = input "x" f32[3,8,h,71]  %w = constant f32[48,8,3,3] ?  %b = constant f32[1,48,1,1] ?
        %g = constant f32[1,48,1,1] ?  %v = constant f32[8,48,1,1] ?  %far = constant f32[] [200]
        %xs = sign %x  %ws = sign %w  %bs = sign %b
        %c = conv %xs %ws [3,3] [1,1] [1,1] [1,1] [1,1] 1  %e = add %c %bs  %f = add %e %far
        %r = reshape %f [3,4,852*h]  %n = normalize %r [2] 1e-05 true  %o = reshape %n [3,48,h,71]
        %s = multiply %o %g  %a = silu %s  %y = conv %a %v [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("group_norm", kHopper)}},
    {.name = "instance_norm_of_volumes",
     .graph = R"(
        %x = input "x" f32[2,8,16,32,32]  %w = constant f32[24,8,1,2,2] ?  %v = constant f32[8,24,1,1,1] ?
        %c = conv %x %w [1,2,2] [1,1,1] [1,1,1] [0,1,1] [0,0,0] 1  %n = normalize %c [2,3,4] 1e-05 true
        %a = relu %n  %y = conv %a %v [1,1,1] [1,1,1] [1,1,1] [0,0,0] [0,0,0] 1
        return "y" %y)",
     .precisions = {fp16, bf16},
     .families = {takes("group_norm", kHopper)}},
    // So few tiles with so long a K split it.
    {.name = "rms_group_norm_after_a_matmul",
     .graph = R"(
        size b 1 2 3
        %x = input "x" f32[b,260,1536]  %w = constant f32[1536,128] ?  %d = dot %x %w
        %r = reshape %d [b,260,2,64]  %y = normalize %r [1,3] 1e-06 false
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("group_norm", kHopper)}},
    {.name = "pool_of_a_residual_sum",
     .graph = R"(
        %x = input "x" f32[1,35001,16]  %r = input "r" f32[1,35001,72]  %w = constant f32[16,72] ?
        %d = dot %x %w  %s = add %d %r  %a = relu %s  %y = reduce %a mean [1]
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("group_norm", kHopper)}},
});

}  // namespace
}  // namespace taut::tests
