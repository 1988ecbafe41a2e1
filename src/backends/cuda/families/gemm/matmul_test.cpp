// Matmuls of floats, in every layout and with every kind of epilogue.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "matmul_with_multicast",
     .graph = R"(
        size m 1 1100 4300
        %x = input "x" f32[m,264]  %w = constant f32[264,760] ?  %r = input "r" f32[m,760]
        %v = constant f32[760,8] ?  %t = tanh %r  %d = dot %x %w  %s = add %d %t  %y = dot %s %v
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/wgmma", kHopper)}},
    {.name = "linear_with_residual",
     .graph = R"(
        size m 0 70 300
        %x = input "x" f32[m,136]  %w = constant f32[136,136] ?  %b = constant f32[1,136] ?
        %h = tanh %x  %d = dot %h %w  %s = add %d %b  %r = add %s %h  %y = relu %r
        return "y" %y)",
     .precisions = {fp32, tf32, fp16, bf16},
     .families = {takes("gemm/wgmma", kHopper, {tf32, fp16, bf16}),
                  takes("gemm/multistage", {"sm_80", "sm_120"}, {tf32, fp16, bf16}),
                  takes("vendor/cublaslt", kGpus), takes("gemm", kCpu),
                  declines("gemm/wgmma",
                           "tensor cores take float32 only as tf32, and the precision is fp32",
                           kHopper, {fp32}),
                  declines("gemm/wgmma", "sm_80 has no wgmma instruction", {"sm_80"}),
                  declines("gemm/mma", "it is for a small K or N, not K = 136 and N = 136", kGpus,
                           {fp16, bf16})}},
    {.name = "two_layers_with_gelu",
     .graph = R"(
        %x = input "x" f32[3,43,72]  %w = constant f32[72,1032] ?  %b = constant f32[1,1,1032] ?  %v = constant f32[1032,40] ?
        %d = dot %x %w  %s = add %d %b  %g = gelu %s  %y = dot %g %v
        return "y" %y)",
     .families = {takes("gemm/wgmma", kHopper, {fp16}),
                  takes("gemm/multistage", kWithoutWgmma, {fp16}), takes("gemm/mma", kGpus, {fp16}),
                  takes("vendor/cublaslt", kGpus), takes("gemm", kCpu)}},
    {.name = "many_tiles",
     .graph = R"(
        size m 1 4500 18000
        %x = input "x" f32[m,24]  %w = constant f32[24,200] ?  %b = constant f32[1,200] ?  %v = constant f32[200,24] ?
        %h = tanh %x  %d = dot %h %w  %s = add %d %b  %g = silu %s  %e = dot %g %v  %y = add %e %h
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("gemm/mma", kGpus)}},
    {.name = "long_sums",
     .graph = R"(
        %x = input "x" f32[70,3072]  %w = constant f32[3072,88] ?  %r = input "r" f32[70,88]
        %h = tanh %r  %d = dot %x %w  %s = add %d %h  %y = exp %s  %z = softmax %h [1]
        return "y" %y "z" %z)",
     .precisions = {fp16, bf16},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("vendor/cublaslt", kGpus)}},
    {.name = "epilogue_with_several_stores",
     .graph = R"(
        %x = input "x" f32[2,35,64]  %w = constant f32[64,48] ?  %p = constant f32[1,35,48] ?  %v = constant f32[35,16] ?
        %d = dot %x %w  %s = add %d %p  %g = sigmoid %s  %t = transpose %g [0,2,1]  %y = dot %t %v  %z = softmax %s [2]
        return "y" %y "z" %z)",
     .families = {takes("gemm/wgmma", kHopper, {fp16}),
                  takes("gemm/multistage", kWithoutWgmma, {fp16}),
                  takes("gemm/mma", kGpus, {fp16})}},
    {.name = "batched_and_strided",
     .graph = R"(
        size n 1 9 24
        %x = input "x" f32[3,n,48]  %y = input "y" f32[3,16,n]
        %e = tanh %x  %f = tanh %y  %a = slice %e [0,0,8] [1,1,1] [3,n,16]  %b = slice %e [0,0,32] [1,1,1] [3,n,16]
        %bt = transpose %b [0,2,1]  %s = dot %a %bt  %ft = transpose %f [0,2,1]  %t = dot %s %ft  %u = dot %bt %a
        return "t" %t "u" %u)",
     .families = {declines("gemm/mma", "N = n is not a constant above 0", kGpus),
                  takes("vendor/cublaslt", kGpus)}},
    {.name = "batches_in_every_layout",
     .graph = R"(
        size b 1 3 70
        %x = input "x" f32[b,72,136]  %y = input "y" f32[b,136,200]  %r = input "r" f32[b,72,200]  %z = input "z" f32[b,40,72]
        %e = tanh %x  %f = tanh %y  %g = tanh %r  %h = tanh %z  %d = dot %e %f  %s = add %d %g
        %st = transpose %s [0,2,1]  %ht = transpose %h [0,2,1]  %t = dot %st %ht
        %et = transpose %e [0,2,1]  %u = dot %e %et
        return "t" %t "u" %u)",
     .precisions = {tf32, fp16},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", {"sm_80", "sm_120"}),
                  takes("gemm/multistage", {"sm_75"}, {fp16}), takes("vendor/cublaslt", kGpus)}},
    {.name = "float32_of_any_size",
     .graph = R"(
        size m 1 300 2100  size k 0 67 80  size n 1 131 260
        %x = input "x" f32[2,m,k]  %y = input "y" f32[2,k,n]  %z = input "z" f32[2,256,m]  %w = constant f32[256,128] ?
        %d = dot %x %y  %r = relu %d  %t = transpose %z [0,2,1]  %e = dot %z %r  %f = dot %t %e  %u = transpose %e [0,2,1]  %g = dot %u %w
        return "f" %f "g" %g)",
     .precisions = {fp32},
     .families = {takes("gemm/simt", kGpus), takes("vendor/cublaslt", kGpus)}},
    {.name = "odd_wide_matmul",
     .graph = R"(
        %x = input "x" f32[300,203]  %w = constant f32[203,331] ?  %b = constant f32[1,331] ?  %v = constant f32[331,102] ?
        %d = dot %x %w  %s = add %d %b  %g = relu %s  %y = dot %g %v
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("vendor/cublaslt", kGpus)}},
    {.name = "weights_beyond_the_cache",
     .graph = R"(
        %x = input "x" f32[70,2048]  %w = constant f32[2048,4424] ?  %r = input "r" f32[70,4424]
        %h = tanh %r  %d = dot %x %w  %s = add %d %h  %y = softmax %s [1]
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma)}},
    // The widths that fill the SMs best are 80, 144 and 224.
    {.name = "odd_tiles",
     .graph = R"(
        %x = input "x" f32[1490,128]  %u = constant f32[128,760] ?  %v = constant f32[760,3064] ?  %w = constant f32[128,2296] ?
        %r = input "r" f32[1490,760]  %t = tanh %r  %b = constant f32[1,760] ?  %e = constant f32[3064,8] ?  %f = constant f32[2296,8] ?
        %p = dot %x %u  %s = add %p %b  %h = add %s %t  %g = dot %h %v  %y = dot %g %e
        %n = negate %x  %q = dot %n %w  %z = dot %q %f
        return "y" %y "z" %z)",
     .precisions = {fp16},
     .families = {takes("gemm/wgmma", kHopper)}},
    {.name = "large_tiles_with_ragged_edges",
     .graph = R"(
        size m 90 2100 9000
        %x = input "x" f32[m,328]  %w = constant f32[328,760] ?  %b = constant f32[1,760] ?  %r = input "r" f32[m,760]
        %d = dot %x %w  %s = add %d %b  %y = add %s %r
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/multistage", kWithoutWgmma),
                  declines("gemm/multistage", "mma.sync is slower than gemm/wgmma", kHopper)}},
    {.name = "gated_mlp",
     .graph = R"(
        %x = input "x" f32[2,75,64]  %w = constant f32[64,168] ?  %v = constant f32[64,168] ?  %u = constant f32[168,64] ?
        %g = dot %x %w  %a = silu %g  %l = dot %x %v  %h = multiply %a %l  %y = dot %h %u
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("gemm/mma", kGpus)}},
    {.name = "overlapping_branches",
     .graph = R"(
        %x = input "x" f32[300,64]  %w = constant f32[64,64] ?  %v = constant f32[64,2048] ?  %u = constant f32[2048,64] ?
        %h = tanh %x  %a = dot %h %w  %a2 = softmax %a [0]  %a3 = dot %a2 %w  %a4 = softmax %a3 [1]
        %g = softmax %h [0]  %b = dot %g %v  %b2 = dot %b %u  %c = normalize %h [0] 0.001 true  %c2 = dot %c %w
        %s = add %a4 %b2  %y = add %s %c2
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("gemm/mma", kGpus)}},
});

}  // namespace
}  // namespace taut::tests
