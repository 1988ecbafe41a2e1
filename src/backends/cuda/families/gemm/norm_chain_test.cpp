// Norms and gates that the matmuls around them compute.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "norm_before_a_block",
     .graph = R"(
        size m 1 70 300
        %x = input "x" f32[2,m,384]  %r = input "r" f32[2,m,200]  %v = constant f32[384,200] ?
        %g = constant f32[1,1,200] ?  %s = constant f32[1,1,200] ?
        %w = constant f32[200,136] ?  %b = constant f32[1,1,136] ?  %far = constant f32[] [3]
        %d = dot %x %v  %e = add %d %far  %h = add %e %r  %n = normalize %h [2] 1e-05 true
        %p = multiply %n %g  %a = add %p %s  %q = dot %a %w  %t = add %q %b  %y = gelu %t
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/norm", kHopper)}},
    {.name = "norm_that_is_a_residual",
     .graph = R"(
        %x = input "x" f32[131,64]  %v = constant f32[64,128] ?
        %g = constant f32[1,128] ?  %s = constant f32[1,128] ?
        %w = constant f32[128,768] ?  %u = constant f32[768,128] ?  %b = constant f32[1,128] ?
        %h = dot %x %v  %n = normalize %h [1] 1e-12 true  %p = multiply %n %g  %a = add %p %s
        %q = dot %a %w  %t = relu %q  %o = dot %t %u  %c = add %o %b  %y = add %c %a
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/norm", kHopper)}},
    {.name = "gate_between_norm_and_matmul",
     .graph = R"(
        size m 1 150 200
        %x = input "x" f32[m,64]  %v = constant f32[64,264] ?  %g = constant f32[1,264] ?
        %w = constant f32[264,200] ?  %u = constant f32[264,200] ?  %o = constant f32[200,16] ?
        %h = dot %x %v  %n = normalize %h [1] 1e-06 false  %p = multiply %n %g
        %a = dot %p %w  %b = dot %p %u  %s = silu %a  %t = multiply %s %b  %y = dot %t %o
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/norm", kHopper)}},
    {.name = "gated_pointwise_convolution",
     .graph = R"(
        %x = input "x" f32[3,256,1500]  %w = constant f32[512,256,1] ?  %b = constant f32[1,512,1] ?
        %c = conv %x %w [1] [1] [1] [0] [0] 1  %s = add %c %b
        %l = slice %s [0,0,0] [1,1,1] [3,256,1500]  %r = slice %s [0,256,0] [1,1,1] [3,256,1500]
        %g = sigmoid %r  %t = multiply %l %g  %f = constant f32[256,1,3] ?  %y = conv %t %f [3] [1] [1] [1] [1] 256
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/gated", kHopper)}},
    {.name = "rms_norm_after_a_convolution",
     .graph = R"(
        %x = input "x" f32[3,16,9,11]  %v = constant f32[72,16,3,3] ?
        %g = constant f32[1,1,1,72] ?  %w = constant f32[72,40] ?
        %c = conv %x %v [3,3] [1,1] [1,1] [1,1] [1,1] 1  %h = transpose %c [0,2,3,1]
        %n = normalize %h [3] 1e-06 false  %p = multiply %n %g  %y = dot %p %w
        return "y" %y)",
     .precisions = {bf16},
     .families = {takes("gemm/norm", kHopper)}},
});

}  // namespace
}  // namespace taut::tests
