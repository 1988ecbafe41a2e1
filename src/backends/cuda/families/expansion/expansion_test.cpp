// The first layers of inverted residual blocks.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "expansion_of_wide_images",
     .graph = R"(
        size h 1 17 41  size w 1 37 75
        %x = input "x" f32[3,24,h,w]  %e = constant f32[88,24,1,1] ?  %b = constant f32[1,88,1,1] ?
        %f = constant f32[88,1,3,5] ?  %c = constant f32[1,88,1,1] ?
        %p = conv %x %e [1,1] [1,1] [1,1] [0,0] [0,0] 1  %s = add %p %b  %u = silu %s
        %d = conv %u %f [3,5] [2,2] [1,1] [1,2] [1,2] 88  %t = add %d %c  %y = relu %t
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("expansion", kGpus)}},
    {.name = "expansion_of_narrow_images",
     .graph = R"(
        size n 1 2 50
        %x = input "x" f32[n,112,9,7]  %e = constant f32[160,112,1,1] ?  %b = constant f32[1,160,1,1] ?  %f = constant f32[160,1,5,5] ?
        %p = conv %x %e [1,1] [1,1] [1,1] [0,0] [0,0] 1  %s = add %p %b
        %y = conv %s %f [5,5] [1,1] [1,1] [2,3] [2,1] 160
        return "y" %y)",
     .precisions = {fp16, bf16},
     .families = {takes("expansion", kFromAmpere)}},
    {.name = "expansion_and_excitation",
     .graph = R"(
        size n 1 3 40
        %x = input "x" f32[n,40,15,27]  %e = constant f32[120,40,1,1] ?  %f = constant f32[120,1,3,3] ?
        %p = conv %x %e [1,1] [1,1] [1,1] [0,0] [0,0] 1  %u = sigmoid %p
        %d = conv %u %f [3,3] [1,1] [1,1] [1,1] [1,1] 120  %a = silu %d
        %v = constant f32[10,120,1,1] ?  %w = constant f32[120,10,1,1] ?
        %m = reduce %a mean [2,3]  %h = conv %m %v [1,1] [1,1] [1,1] [0,0] [0,0] 1  %r = silu %h
        %q = conv %r %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %g = sigmoid %q  %z = multiply %a %g
        %o = constant f32[8,120,3,1] ?  %y = conv %z %o [3,1] [1,1] [1,1] [1,0] [1,0] 1
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("expansion", kGpus)}},
    {.name = "expansion_by_a_stem",
     .graph = R"(
        size n 1 3 20  size w 1 67 90
        %x = input "x" f32[n,3,45,w]  %e = constant f32[40,3,3,3] ?  %b = constant f32[1,40,1,1] ?  %f = constant f32[40,1,3,3] ?
        %p = conv %x %e [3,3] [2,2] [1,1] [1,1] [1,1] 1  %s = add %p %b  %u = sigmoid %s
        %d = conv %u %f [3,3] [1,1] [1,1] [1,1] [1,1] 40  %a = silu %d
        %v = constant f32[8,40,1,1] ?  %k = constant f32[40,8,1,1] ?
        %m = reduce %a mean [2,3]  %h = conv %m %v [1,1] [1,1] [1,1] [0,0] [0,0] 1
        %q = conv %h %k [1,1] [1,1] [1,1] [0,0] [0,0] 1  %g = sigmoid %q  %z = multiply %a %g
        %o = constant f32[8,40,3,1] ?  %y = conv %z %o [3,1] [1,1] [1,1] [1,0] [1,0] 1
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("expansion/stem", kGpus)}},
    {.name = "strided_expansion_by_a_stem",
     .graph = R"(
        %x = input "x" f32[2,1,30,25]  %e = constant f32[16,1,3,3] ?  %f = constant f32[16,1,5,5] ?
        %p = conv %x %e [3,3] [1,1] [1,1] [1,1] [1,1] 1  %y = conv %p %f [5,5] [2,2] [1,1] [1,2] [2,2] 16
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("expansion/stem", kGpus)}},
    {.name = "expansion_with_a_pixel_of_nan",
     .graph = R"(
        %i = input "i" f32[2,8,12,43]  %k = input "k" f32[2,1,12,43]  %n = constant f32[] [0.97]  %a = add %k %n
        %r = sqrt %a  %x = multiply %i %r  %e = constant f32[16,8,1,1] ?  %f = constant f32[16,1,2,3] ?
        %p = conv %x %e [1,1] [1,1] [1,1] [0,0] [0,0] 1  %y = conv %p %f [2,3] [2,1] [1,1] [0,1] [1,1] 16
        return "y" %y)",
     .precisions = {bf16},
     .families = {takes("expansion", kFromAmpere)}},
});

const bool kQuantizedRegistered = register_quantized_cases({
    {.name = "quantized_expansion",
     .graph = R"(
        %x = input "x" f32[3,16,19,35]  %s = constant f32[48,16,3,3] ?  %e = constant f32[96,48,1,1] ?  %b = constant f32[1,96,1,1] ?
        %f = constant f32[96,1,3,3] ?  %o = constant f32[32,96,1,1] ?
        %0 = conv %x %s [3,3] [1,1] [1,1] [1,1] [1,1] 1  %1 = relu %0
        %2 = conv %1 %e [1,1] [1,1] [1,1] [0,0] [0,0] 1  %3 = add %2 %b  %4 = relu %3
        %5 = conv %4 %f [3,3] [1,1] [1,1] [1,1] [1,1] 96  %6 = relu %5  %y = conv %6 %o [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {int8, fp8},
     .families = {takes("expansion", kFromAmpere)}},
});

}  // namespace
}  // namespace taut::tests
