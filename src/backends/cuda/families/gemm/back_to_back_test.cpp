// Two matmuls with a wide intermediate.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "narrow_mlp_after_a_norm",
     .graph = R"(
        size m 1 333 700
        %i = input "i" f32[m,8]  %e = constant f32[8,96] ?  %x = dot %i %e
        %g = constant f32[1,96] ?  %v = constant f32[96,192] ?  %b = constant f32[1,192] ?
        %w = constant f32[192,96] ?  %c = constant f32[1,96] ?
        %n = normalize %x [1] 1e-06 true  %a = multiply %n %g  %p = dot %a %v  %s = add %p %b  %h = gelu %s
        %q = dot %h %w  %t = add %q %c  %y = add %t %x
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("back_to_back", kHopper)}},
    {.name = "mlp_of_two_chunks",
     .graph = R"(
        %x = input "x" f32[301,32]  %v = constant f32[32,128] ?  %w = constant f32[128,64] ?
        %p = dot %x %v  %h = relu %p  %y = dot %h %w
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("back_to_back", kHopper)}},
    {.name = "mlp_with_streamed_weights",
     .graph = R"(
        %x = input "x" f32[8500,16]  %v = constant f32[16,832] ?  %w = constant f32[832,32] ?
        %p = dot %x %v  %h = relu %p  %y = dot %h %w
        return "y" %y)",
     .precisions = {bf16},
     .families = {takes("back_to_back", kHopper)}},
    {.name = "between_two_bottlenecks",
     .graph = R"(
        %i = input "i" f32[3,8,95,97]  %e = constant f32[128,8,1,1] ?  %f = constant f32[8,8,3,1] ?
        %v = constant f32[128,8,1,1] ?  %b = constant f32[1,128,1,1] ?  %w = constant f32[32,128,1,1] ?
        %r = conv %i %e [1,1] [1,1] [1,1] [0,0] [0,0] 1  %x = conv %i %f [3,1] [1,1] [1,1] [1,0] [1,0] 1
        %p = conv %x %v [1,1] [1,1] [1,1] [0,0] [0,0] 1  %s = add %p %b  %t = add %s %r  %h = relu %t
        %y = conv %h %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %z = reduce %h max [2,3]
        return "y" %y "z" %z)",
     .precisions = {fp16},
     .families = {takes("back_to_back", kHopper)}},
});

}  // namespace
}  // namespace taut::tests
