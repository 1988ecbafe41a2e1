// Convolutions of floats, as implicit GEMMs.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "residual_block",
     .graph = R"(
        size n 1 2 5
        %x = input "x" f32[n,64,9,7]  %w = constant f32[64,64,3,3] ?  %b = constant f32[1,64,1,1] ?  %v = constant f32[40,64,1,1] ?
        %h = tanh %x  %c = conv %h %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %s = add %c %b  %r = add %s %h  %a = relu %r
        %y = conv %a %v [1,1] [2,2] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {fp32, tf32, fp16, bf16},
     .families = {takes("gemm/wgmma", kHopper, {tf32, fp16, bf16}),
                  takes("gemm/multistage", {"sm_80", "sm_120"}, {tf32, fp16, bf16}),
                  takes("gemm/mma", kGpus, {fp16, bf16}),
                  takes("vendor/cudnn", kFromAmpere, {tf32, fp16, bf16}),
                  takes("gemm/simt", kGpus, {fp32}), takes("gemm", kCpu)}},
    // A whole plan runs it as a sub-pixel convolution.
    {.name = "convolution_after_upsampling",
     .graph = R"(
        size h 1 9 14
        %x = input "x" f32[2,32,h,11]  %w = constant f32[24,32,3,3] ?  %b = constant f32[1,24,1,1] ?
        %u = resize %x [2,3] [2*h,22] false "nearest" "asymmetric" "floor" -0.75 false false 0
        %c = conv %u %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %s = add %c %b  %y = silu %s
        return "y" %y)",
     .families = {takes("gemm/wgmma", kHopper, {fp16})}},
    // Transposed convolutions, whose stores drop the border: into a concatenation after a residual,
    // with three filters for each phase, and with the phases innermost.
    {.name = "cropped_pixel_shuffles",
     .graph = R"(
        size h 1 7 12
        %x = input "x" f32[2,32,h,9]  %r = input "r" f32[2,16,2*h,18]  %b = constant f32[1,16,1,1] ?
        %w = constant f32[64,32,2,2] ?  %v = constant f32[12,32,2,2] ?  %u = constant f32[8,32,2,2] ?
        %c = conv %x %w [2,2] [1,1] [1,1] [1,1] [1,1] 1  %c1 = reshape %c [2,2,2,16,h+1,10]  %c2 = transpose %c1 [0,3,4,1,5,2]
        %c3 = reshape %c2 [2,16,2*h+2,20]  %c4 = slice %c3 [0,0,1,1] [1,1,1,1] [2,16,2*h,18]
        %s = add %c4 %b  %t = add %s %r  %a = relu %t  %n = negate %r  %y = concat %a %n 1
        %d = conv %x %v [2,2] [1,1] [1,1] [1,1] [1,1] 1  %d1 = reshape %d [2,2,2,3,h+1,10]  %d2 = transpose %d1 [0,3,4,1,5,2]
        %d3 = reshape %d2 [2,3,2*h+2,20]  %d4 = slice %d3 [0,0,0,1] [1,1,1,1] [2,3,2*h+1,18]  %z = tanh %d4
        %e = conv %x %u [2,2] [1,1] [1,1] [1,1] [1,1] 1  %e1 = reshape %e [2,2,2,2,h+1,10]  %e2 = transpose %e1 [0,1,4,2,5,3]
        %e3 = reshape %e2 [2,2,2*h+2,20]  %q = slice %e3 [0,0,1,0] [1,1,1,1] [2,2,2*h,18]
        return "y" %y "z" %z "q" %q)",
     .families = {takes("gemm/wgmma", kHopper, {fp16}), takes("gemm/mma", kGpus, {fp16}),
                  takes("gemm/simt", kGpus, {fp32})}},
    {.name = "cropped_pixel_shuffle_of_a_large_image",
     .graph = R"(
        %x = input "x" f32[3,16,47,61]  %w = constant f32[64,16,2,2] ?  %b = constant f32[1,16,1,1] ?  %v = constant f32[8,16,1,1] ?
        %c = conv %x %w [2,2] [1,1] [1,1] [1,1] [1,1] 1  %c1 = reshape %c [3,2,2,16,48,62]  %c2 = transpose %c1 [0,3,4,1,5,2]
        %c3 = reshape %c2 [3,16,96,124]  %s = add %c3 %b  %c4 = slice %s [0,0,1,1] [1,1,1,1] [3,16,94,122]
        %y = conv %c4 %v [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("direct_conv", kHopper)}},
    // Over three axes; with a merged filter row; then over the first axis alone, and the others.
    {.name = "strided_volumes",
     .graph = R"(
        size n 1 2 3
        %x = input "x" f32[n,16,7,6,9]  %w = constant f32[24,16,3,2,3] ?  %v = constant f32[8,16,2,3,3] ?
        %t = constant f32[16,16,3,1,1] ?  %s = constant f32[8,16,1,3,3] ?
        %a = conv %x %w [3,2,3] [2,1,2] [1,2,1] [1,0,1] [2,1,1] 1  %b = conv %x %v [2,3,3] [1,2,2] [3,1,1] [1,1,0] [0,1,0] 1
        %c = conv %x %t [3,1,1] [2,1,1] [1,1,1] [1,0,0] [1,0,0] 1  %d = conv %x %s [1,3,3] [1,2,2] [1,1,1] [0,1,1] [0,1,1] 1
        return "a" %a "b" %b "c" %c "d" %d)",
     .precisions = {tf32, fp16},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", {"sm_80", "sm_120"}),
                  takes("gemm/multistage", {"sm_75"}, {fp16}), takes("gemm/mma", kGpus, {fp16})}},
    {.name = "many_filters_over_few_channels",
     .graph = R"(
        %x = input "x" f32[2,3,29,34]  %w = constant f32[136,3,7,7] ?  %b = constant f32[1,136,1,1] ?  %p = constant f32[24,3,5,5] ?
        %c = conv %x %w [7,7] [2,2] [1,1] [3,3] [3,3] 1  %s = add %c %b  %y = silu %s
        %z = conv %x %p [5,5] [5,5] [1,1] [0,0] [0,0] 1
        return "y" %y "z" %z)",
     .families = {takes("gemm/wgmma", kHopper, {fp16}),
                  takes("gemm/multistage", kWithoutWgmma, {fp16}), takes("gemm/mma", kGpus, {fp16}),
                  takes("vendor/cudnn", kGpus, {fp16}), takes("gemm/simt", kGpus, {fp32})}},
    {.name = "few_channels_in_overlapping_blocks",
     .graph = R"(
        size h 1 21 40
        %x = input "x" f32[2,3,h,19]  %v = constant f32[144,3,3,3] ?  %w = constant f32[16,3,11,2] ?
        %y = conv %x %v [3,3] [2,2] [1,1] [1,1] [1,1] 1  %z = conv %x %w [11,2] [4,3] [1,1] [5,0] [5,0] 1
        return "y" %y "z" %z)",
     .families = {takes("gemm/wgmma", kHopper, {fp16}),
                  takes("gemm/multistage", kWithoutWgmma, {fp16}),
                  takes("gemm/mma", kGpus, {fp16})}},
    {.name = "uneven_windows",
     .graph = R"(
        %x = input "x" f32[3,72,12,17]  %w = constant f32[24,72,2,3] ?  %v = constant f32[80,24,3,3] ?
        %a = conv %x %w [2,3] [1,2] [2,1] [1,0] [0,2] 1  %b = conv %a %v [3,3] [2,2] [1,1] [0,0] [1,1] 1
        return "b" %b)",
     .families = {takes("gemm/wgmma", kHopper, {fp16}),
                  takes("gemm/multistage", kWithoutWgmma, {fp16}),
                  takes("vendor/cudnn", kGpus, {fp16}), takes("gemm/simt", kGpus, {fp32})}},
    {.name = "groups",
     .graph = R"(
        size n 1 3 40
        %x = input "x" f32[n,96,10,9]  %w = constant f32[96,4,3,3] ?  %b = constant f32[1,96,1,1] ?  %v = constant f32[176,24,1,3] ?  %u = constant f32[20,88,1,1] ?
        %h = tanh %x  %c = conv %h %w [3,3] [1,1] [1,1] [1,1] [1,1] 24  %s = add %c %b  %r = add %s %h
        %d = conv %r %v [1,3] [2,1] [1,2] [0,2] [0,1] 4  %y = conv %d %u [1,1] [1,1] [1,1] [0,0] [0,0] 2
        return "y" %y)",
     .precisions = {tf32, fp16},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", {"sm_80", "sm_120"}),
                  takes("gemm/multistage", {"sm_75"}, {fp16}), takes("gemm/mma", kGpus, {fp16})}},
    {.name = "volumes_with_odd_groups",
     .graph = R"(
        size d 1 5 9
        %x = input "x" f32[2,10,d,7,6]  %w = constant f32[22,5,3,2,3] ?  %v = constant f32[68,22,1,3,1] ?
        %c = conv %x %w [3,2,3] [1,2,1] [1,1,2] [1,0,2] [1,1,2] 2  %a = relu %c
        %y = conv %a %v [1,3,1] [2,1,1] [1,1,1] [0,0,0] [0,0,0] 1
        return "y" %y)",
     .precisions = {fp32},
     .families = {takes("gemm/simt", kGpus)}},
    {.name = "long_grouped_filter",
     .graph = R"(
        %x = input "x" f32[2,96,150]  %w = constant f32[96,48,128] ?  %y = conv %x %w [128] [1] [1] [64] [64] 2
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma)}},
    {.name = "concatenated_branches",
     .graph = R"(
        size n 1 2 90
        %x = input "x" f32[n,32,13,11]  %w = constant f32[64,32,1,1] ?  %v = constant f32[24,64,3,3] ?  %u = constant f32[16,120,1,1] ?
        %h = tanh %x  %c = conv %h %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %a = relu %c  %b = conv %a %v [3,3] [1,1] [1,1] [1,1] [1,1] 1
        %p = window_reduce %h max [3,3] [1,1] [1,1] [1,1] [1,1]  %j = concat %b %a %p 1  %y = conv %j %u [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .families = {takes("gemm/wgmma", kHopper, {fp16}),
                  takes("gemm/multistage", kWithoutWgmma, {fp16}),
                  takes("gemm/mma", kGpus, {fp16})}},
    {.name = "squeeze_and_excite",
     .graph = R"(
        size n 1 3 5
        %x = input "x" f32[n,40,12,11]  %w = constant f32[40,40,1,1] ?  %v = constant f32[24,40,1,1] ?  %b = constant f32[1,24,1,1] ?
        %h = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %m = reduce %h mean [2,3]  %e = conv %m %w [1,1] [1,1] [1,1] [0,0] [0,0] 1
        %g = sigmoid %e  %t = multiply %h %g  %c = conv %t %v [1,1] [1,1] [1,1] [0,0] [0,0] 1  %y = add %c %b
        return "y" %y)",
     .families = {takes("gemm/wgmma", kHopper, {fp16}),
                  takes("gemm/multistage", kWithoutWgmma, {fp16}),
                  takes("gemm/mma", kGpus, {fp16})}},
});

}  // namespace
}  // namespace taut::tests
