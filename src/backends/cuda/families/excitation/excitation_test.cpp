// Squeeze-and-excite blocks.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "excitation_of_an_image",
     .graph = R"(
        size n 1 3 5  size h 1 6 31
        %i = input "i" f32[n,8,h,7]  %e = constant f32[72,8,1,1] ?  %x = conv %i %e [1,1] [1,1] [1,1] [0,0] [0,0] 1
        %v = constant f32[10,72,1,1] ?  %b = constant f32[1,10,1,1] ?
        %w = constant f32[72,10,1,1] ?  %c = constant f32[1,72,1,1] ?
        %m = reduce %x mean [2,3]  %p = conv %m %v [1,1] [1,1] [1,1] [0,0] [0,0] 1  %s = add %p %b  %u = silu %s
        %q = conv %u %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %t = add %q %c  %g = sigmoid %t
        %z = multiply %x %g  %r = add %z %x  %f = constant f32[8,72,3,1] ?
        %y = conv %r %f [3,1] [1,1] [1,1] [1,0] [1,0] 1
        return "y" %y)",
     .families = {takes("excitation", kGpus)}},
    {.name = "excitation_of_weights",
     .graph = R"(
        %i = input "i" f32[2,8,20,19]  %e = constant f32[24,8,1,1] ?  %x = conv %i %e [1,1] [1,1] [1,1] [0,0] [0,0] 1
        %v = constant f32[6,24,1,1] ?  %w = constant f32[24,6,1,1] ?  %f = constant f32[16,24,1,1] ?
        %m = reduce %x mean [2,3]  %p = conv %m %v [1,1] [1,1] [1,1] [0,0] [0,0] 1  %u = relu %p
        %q = conv %u %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %g = sigmoid %q
        %z = multiply %x %g  %y = conv %z %f [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {fp16, bf16},
     .families = {takes("excitation", kGpus)}},
    {.name = "excitation_with_its_gate_returned",
     .graph = R"(
        %x = input "x" f32[40,13,648]  %v = input "v" f32[24,648]  %w = constant f32[24,648] ?
        %m = reduce %x mean [1]  %r = reshape %m [40,648]  %t = transpose %v [1,0]  %p = dot %r %t
        %u = relu %p  %q = dot %u %w  %g = sigmoid %q
        return "g" %g)",
     .precisions = {fp32},
     .families = {takes("excitation", kHopper)}},
});

}  // namespace
}  // namespace taut::tests
