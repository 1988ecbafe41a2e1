// Convolutions over fewer than 8 channels, in 16 bits.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "stems_of_classifiers",
     .graph = R"(
        size h 1 21 40
        %x = input "x" f32[2,3,h,35]  %w = constant f32[64,3,7,7] ?  %b = constant f32[1,64,1,1] ?
        %v = constant f32[16,3,3,3] ?  %p = constant f32[96,3,4,4] ?
        %c = conv %x %w [7,7] [2,2] [1,1] [3,3] [3,3] 1  %s = add %c %b  %y = silu %s
        %z = conv %x %v [3,3] [2,2] [1,1] [0,0] [2,1] 1  %q = conv %x %p [4,4] [4,4] [1,1] [3,0] [0,0] 1
        return "y" %y "z" %z "q" %q)",
     .precisions = {fp16},
     .families = {takes("stem", kGpus)}},
    {.name = "stem_with_many_tiles",
     .graph = R"(
        %x = input "x" f32[5,150,171,3]  %w = constant f32[70,3,3,2] ?
        %t = transpose %x [0,3,1,2]  %y = conv %t %w [3,2] [1,1] [1,1] [1,1] [1,0] 1
        return "y" %y)",
     .precisions = {bf16},
     .families = {takes("stem", kGpus)}},
    // A block of 8 warps has more threads than words of weights to stage. Racecheck sees an
    // overrun.
    {.name = "stem_with_few_weights",
     .graph = R"(
        %x = input "x" f32[180,1,32,32]  %w = constant f32[16,1,2,2] ?
        %y = conv %x %w [2,2] [2,2] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("stem", kGpus)}},
    {.name = "stem_and_max_pool",
     .graph = R"(
        size h 1 45 150
        %x = input "x" f32[7,3,h,139]  %w = constant f32[80,3,5,3] ?  %b = constant f32[1,80,1,1] ?
        %c = conv %x %w [5,3] [2,2] [1,1] [2,1] [2,1] 1  %s = add %c %b
        %p = window_reduce %s max [3,3] [2,2] [1,1] [1,1] [1,1]  %e = constant f32[8,80,1,1] ?
        %y = conv %p %e [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("stem/pool", kGpus)}},
    {.name = "stem_and_wide_max_pool",
     .graph = R"(
        %x = input "x" f32[40,1,61,50]  %w = constant f32[24,1,3,3] ?  %e = constant f32[8,24,1,1] ?
        %c = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %p = window_reduce %c max [3,3] [3,3] [1,1] [0,2] [2,0]
        %r = relu %p  %y = conv %r %e [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {fp16, bf16},
     .families = {takes("stem/pool", kFromAmpere)}},
    {.name = "stem_and_max_pool_before_a_projection",
     .graph = R"(
        %x = input "x" f32[3,3,70,90]  %w = constant f32[64,3,7,7] ?  %e = constant f32[16,64,3,3] ?
        %f = constant f32[96,16,1,1] ?  %g = constant f32[96,64,1,1] ?
        %c = conv %x %w [7,7] [2,2] [1,1] [3,3] [3,3] 1  %r = relu %c
        %p = window_reduce %r max [3,3] [2,2] [1,1] [1,1] [1,1]  %m = conv %p %e [3,3] [1,1] [1,1] [1,1] [1,1] 1
        %a = conv %m %f [1,1] [1,1] [1,1] [0,0] [0,0] 1  %b = conv %p %g [1,1] [1,1] [1,1] [0,0] [0,0] 1  %y = add %a %b
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("stem/pool", kGpus)}},
    {.name = "stems_of_signals_and_volumes",
     .graph = R"(
        %s = input "s" f32[3,1,1003]  %w = input "w" f32[5,1,9]  %x = input "x" f32[2,7,5,9,11]  %v = constant f32[24,7,3,3,3] ?
        %y = conv %s %w [9] [3] [1] [4] [4] 1  %z = conv %x %v [3,3,3] [2,1,2] [1,1,1] [1,1,1] [1,0,1] 1
        return "y" %y "z" %z)",
     .precisions = {fp16},
     .families = {takes("stem", kGpus)}},
});

const bool kQuantizedRegistered = register_quantized_cases({
    {.name = "stem_and_quantized_max_pool",
     .graph = R"(
        %x = input "x" f32[2,3,37,41]  %w = constant f32[32,3,3,3] ?  %e = constant f32[32,32,3,3] ?
        %c = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1
        %p = window_reduce %c max [2,3] [2,2] [1,1] [0,0] [1,1]
        %y = conv %p %e [3,3] [1,1] [1,1] [1,1] [1,1] 1
        return "y" %y)",
     .precisions = {int8, fp8},
     .families = {takes("stem/pool", kHopper)}},
});

}  // namespace
}  // namespace taut::tests
