// Reductions along and across memory.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "layer_norm",
     .graph = R"(
        size n 0 7 600
        %x = input "x" f32[n,776]  %r = input "r" f32[n,776]  %g = constant f32[1,776] ?  %b = constant f32[1,776] ?
        %s = add %x %r  %m = normalize %s [1] 0.00001 true  %t = multiply %m %g  %y = add %t %b
        return "y" %y "s" %s)",
     .precisions = {fp32, fp16, bf16},
     .families = {takes("reduce", kGpus), takes("generic", kCpu)}},
    // Half-split pairs, then adjacent ones.
    {.name = "rotary_embedding_after_a_norm_of_each_head",
     .graph = R"(
        size n 0 7 50
        %x = input "x" f32[n,3,48]  %c = input "c" f32[1,n,48]  %s = input "s" f32[1,n,48]  %g = constant f32[1,1,48] ?
        %m = normalize %x [2] 0.00001 false  %w = multiply %m %g  %t = transpose %w [1,0,2]  %p = multiply %t %c
        %a = slice %t [0,0,0] [1,1,1] [3,n,24]  %b = slice %t [0,0,24] [1,1,1] [3,n,24]  %d = negate %b
        %r = concat %d %a 2  %q = multiply %r %s  %y = add %p %q
        %l = normalize %x [2] 0.00001 true  %u = reshape %l [n,3,24,2]  %f = slice %u [0,0,0,1] [1,1,1,-1] [n,3,24,2]
        %v = reshape %f [n,3,48]  %e = multiply %v %g  %z = add %l %e
        return "y" %y "z" %z)",
     .families = {takes("reduce", kGpus), takes("generic", kCpu)}},
    {.name = "softmax_of_any_length",
     .graph = R"(
        size n 1 33 5000
        %x = input "x" f32[3,n]  %y = softmax %x [1]
        return "y" %y)",
     .families = {takes("reduce", kGpus), takes("generic", kCpu)}},
    {.name = "norms_across_memory",
     .graph = R"(
        %x = input "x" f32[2,12,9,8]  %a = normalize %x [1] 0.001 false  %b = softmax %x [0,2]  %c = normalize %x [2,3] 0.001 true
        return "a" %a "b" %b "c" %c)",
     .families = {takes("reduce", kGpus), takes("generic", kCpu)}},
    {.name = "reductions",
     .graph = R"(
        size n 0 5 300
        %x = input "x" f32[n,6,16]  %i = input "i" i64[n,3]  %m = input "m" bool[4,n]
        %a = reduce %x sum [0]  %b = reduce %x max [0,1,2]  %c = reduce %x mean [1]  %d = reduce %x min [2]
        %e = reduce %i sum [0]  %f = reduce %i product [1]  %g = reduce %m max [1]
        return "a" %a "b" %b "c" %c "d" %d "e" %e "f" %f "g" %g)",
     .precisions = {fp32},
     .families = {takes("reduce", kGpus), takes("generic", kCpu)}},
    {.name = "group_norm_channels_last",
     .graph = R"(
        size h 1 37 40
        %x = input "x" f32[2,h,31,40]  %g = constant f32[1,40,1,1] ?  %k = constant f32[1,4,1] ?
        %t = transpose %x [0,3,1,2]  %r = reshape %t [2,4,310*h]  %n = normalize %r [2] 0.00001 true  %m = multiply %n %k
        %b = reshape %m [2,40,h,31]  %s = multiply %b %g  %a = silu %s  %y = transpose %a [0,2,3,1]
        return "y" %y)",
     .precisions = {fp32, fp16},
     .families = {takes("reduce", kGpus), takes("generic", kCpu)}},
    {.name = "instance_norm_far_from_zero",
     .graph = R"(
        %x = input "x" f32[1,4099,24]  %c = constant f32[] [7]  %s = add %x %c
        %y = normalize %s [1] 0.00001 true  %m = reduce %s mean [1]
        return "y" %y "m" %m)",
     .precisions = {fp32},
     .families = {takes("reduce", kGpus), takes("generic", kCpu)}},
    {.name = "few_long_rows",
     .graph = R"(
        size n 0 40001 50000
        %x = input "x" f32[2,n]  %z = input "z" f32[2,40960]  %i = input "i" i32[n,3]  %w = input "w" f32[3,n]
        %a = softmax %x [1]  %b = normalize %z [1] 0.00001 true  %c = reduce %i sum [0]  %d = reduce %w max [0,1]
        return "a" %a "b" %b "c" %c "d" %d)",
     .precisions = {fp32},
     .families = {takes("reduce", kGpus), takes("generic", kCpu)}},
    {.name = "pools",
     .graph = R"(
        size h 3 11 30
        %x = input "x" f32[2,16,h,13]  %w = constant f32[24,16,1,1] ?  %c = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1
        %a = window_reduce %c max [3,3] [2,2] [1,1] [1,1] [1,1]  %b = window_reduce %x sum [2,3] [1,2] [2,1] [0,2] [1,0]
        %g = reduce %c mean [2,3]  %s = sigmoid %g  %y = multiply %c %s
        return "a" %a "b" %b "y" %y)",
     .families = {takes("reduce", kGpus), takes("generic", kCpu)}},
});

}  // namespace
}  // namespace taut::tests
