// Every scalar function, and the views and gathers that fuse with them.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "bitcasts_and_inverse_functions",
     .graph = R"(
        %x = input "x" f32[5,24]  %h = input "h" f16[24]  %b = bitcast %x i32  %u = bitcast %h u16  %t = tanh %x
        %s = asin %t  %c = cosh %s  %y = atan %x  %z = asinh %y
        return "b" %b "u" %u "c" %c "z" %z)",
     .precisions = {fp32},
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "siblings_with_fewer_heads",
     .graph = R"(
        size n 0 3 70
        %q = input "q" f32[2,6,n,24]  %k = input "k" f32[2,2,n,24]  %v = input "v" f32[2,1,n,24]
        %a = exp %k  %b = tanh %q  %c = sin %v
        return "a" %a "b" %b "c" %c)",
     .precisions = {fp32},
     .families = {takes("elementwise", kGpus)}},
    {.name = "float_functions",
     .graph = R"(
        %x = input "x" f32[3,37]  %y = input "y" f32[3,37]  %k = constant f32[] [6]
        %w = multiply %x %k  %p = abs %w
        %a = negate %x  %b = sign %x  %c = floor %w  %d = ceil %w  %e = round %w  %f = sqrt %p  %g = rsqrt %p
        %h = exp %w  %i = log %p  %j = sin %w  %l = cos %w  %m = tanh %w  %n = erf %w  %o = relu %x
        %q = sigmoid %w  %r = silu %w  %s = gelu %w  %t = gelu_tanh %w  %u = divide %x %y  %v = remainder %w %y
        %z = power %p %y  %aa = min %x %y  %ab = max %x %y  %ac = subtract %x %y
        return "a" %a "b" %b "c" %c "d" %d "e" %e "f" %f "g" %g "h" %h "i" %i "j" %j "l" %l "m" %m "n" %n "o" %o
               "q" %q "r" %r "s" %s "t" %t "u" %u "v" %v "z" %z "aa" %aa "ab" %ab "ac" %ac)",
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "special_values",
     .graph = R"(
        %x = input "x" f32[4,6]  %k = constant f32[1,6] [nan,inf,-inf,0,200,-200]  %zero = constant f32[] [0]
        %p = abs %x  %w = multiply %p %k
        %a = exp %w  %b = tanh %w  %c = relu %w  %d = sigmoid %w  %e = max %w %x  %f = min %x %w  %g = is_nan %w
        %h = erf %w  %i = reduce %w max [1]
        return "a" %a "b" %b "c" %c "d" %d "e" %e "f" %f "g" %g "h" %h "i" %i)",
     .precisions = {fp32},
     .families = {takes("reduce", kGpus), takes("generic", kCpu)}},
    {.name = "integer_functions",
     .graph = R"(
        %x = input "x" i32[5,8]  %y = input "y" i32[5,8]  %u = input "u" u8[5,8]  %l = input "l" i64[5,8]
        %two = constant i32[] [2]  %lowest = constant i32[] [-2147483648]  %big = constant u8[] [200]
        %huge = constant i64[] [4000000000000000001]
        %n = subtract %y %two
        %a = divide %x %n  %b = remainder %x %n  %c = divide %lowest %n  %d = power %n %x  %e = multiply %u %big
        %f = multiply %l %huge  %g = bit_xor %n %x  %h = less %n %x  %i = select %h %n %x  %j = abs %n
        %k = cast %n u8  %m = cast %n bool  %o = cast %f f64  %p = bit_and %h %m  %q = sign %n
        return "a" %a "b" %b "c" %c "d" %d "e" %e "f" %f "g" %g "h" %h "i" %i "j" %j "k" %k "o" %o "p" %p "q" %q)",
     .precisions = {fp32},
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "doubles_and_halves",
     .graph = R"(
        %x = input "x" f64[7,6]  %h = input "h" f16[7,6]  %b = input "b" bf16[7,6]  %k = constant f64[] [10]
        %e = exp %x  %s = reduce %e sum [1]  %r = cast %x bf16  %w = cast %r f32  %t = multiply %h %h  %u = add %b %b
        %y = multiply %x %k  %i = cast %y i16
        return "s" %s "w" %w "t" %t "u" %u "i" %i)",
     .precisions = {fp32},
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "broadcasts",
     .graph = R"(
        size n 0 3 9
        %x = input "x" f32[n,5,16]  %r = input "r" f32[n,1,1]  %c = constant f32[1,5,1] ?  %d = constant f32[1,1,16] ?
        %a = add %x %r  %b = multiply %a %c  %y = subtract %b %d
        return "y" %y)",
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "run_time_broadcast",
     .graph = R"(
        size n 1 1 6  size m 1 6 6
        %x = input "x" f32[n,8]  %y = input "y" f32[m,8]
        %a = broadcast %x [max(n,m),8]  %b = broadcast %y [max(n,m),8]  %z = add %a %b
        return "z" %z)",
     .precisions = {fp32},
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "views",
     .graph = R"(
        size n 1 2 3
        %x = input "x" f32[n,6,20]
        %t = transpose %x [2,0,1]  %r = reshape %t [4,5,n*6]  %s = slice %r [3,1,0] [-2,1,2] [2,3,n*3]  %y = exp %s
        return "y" %y "t" %t)",
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "pad_and_concat",
     .graph = R"(
        size n 0 2 5
        %x = input "x" f32[2,n,16]  %y = input "y" f32[2,3,16]  %z = input "z" f32[2,n+3,5]  %fill = constant f32[] [7]
        %e = exp %x  %a = concat %e %y 1  %b = concat %a %z %a 2  %p = pad %b %fill [1,0,-2] [0,2,3]  %c = concat %y %y 2
        return "p" %p "c" %c)",
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "many_rows_of_odd_length",
     .graph = R"(
        %x = input "x" f32[8200,3]  %z = input "z" f32[8200,126]  %c = concat %x %z 1  %y = abs %c
        return "y" %y)",
     .precisions = {fp32},
     .families = {takes("elementwise", kGpus)}},
    {.name = "gathers",
     .graph = R"(
        size n 0 4 7
        %i = input "i" i64[2,n]  %j = input "j" i32[2,1]  %x = input "x" f32[3,4,5]  %table = constant f32[4,24] ?
        %back = constant i64[] [-4]  %negative = add %i %back
        %a = gather %table %i 0  %b = gather %x %negative %j 1  %c = gather %table %i 1
        return "a" %a "b" %b "c" %c)",
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "transposing_tiles",
     .graph = R"(
        size n 0 67 70
        %x = input "x" f16[2,48,56]  %y = input "y" f16[n,64]  %z = input "z" f16[5,6,40,2,2]  %fill = constant f16[] [7]
        %p = pad %x %fill [0,0,8] [0,0,0]  %a = transpose %p [0,2,1]  %b = transpose %y [1,0]  %c = transpose %z [0,3,1,4,2]
        return "a" %a "b" %b "c" %c)",
     .precisions = {fp32},
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "swapped_pairs",
     .graph = R"(
        %x = input "x" f32[1,4,17,64]  %c = input "c" f32[1,1,17,32]  %s = input "s" f32[1,1,17,32]
        %r = rotary %x %c %s true  return "r" %r)",
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "resizes_into_a_concatenation",
     .graph = R"(
        %x = input "x" f32[1,2,4,96]  %y = input "y" f32[1,4,2,96]  %w = constant f32[192,2] ?
        %a = resize %x [1,2] [8,8] false "linear" "half_pixel" "floor" -0.75 false false 0
        %b = resize %y [1,2] [8,8] false "nearest" "asymmetric" "floor" -0.75 false false 0
        %j = concat %a %b 3  %d = dot %j %w  return "d" %d)",
     .precisions = {fp32},
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "constant_indices",
     .graph = R"(
        %x = input "x" f32[3,9]  %fill = constant f32[] [7]  %rows = constant i64[3,1] [2,1,0]
        %near = constant i64[3,4] [1,5,-1,0,8,1,5,-1,3,8,1,5]  %steps = constant i64[7] [2,2,2,4,4,6,6]
        %a = gather %x %rows %near 0  %g = gather %x %steps 1  %b = pad %g %fill [1,3] [0,2]
        return "a" %a "b" %b)",
     .precisions = {fp32},
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "sizes_as_values",
     .graph = R"(
        size n 1 5 40
        %x = input "x" f32[n,2]  %i = iota n  %s = dims i64 [1,2] [n,n*2+1]  %column = reshape %i [n,1]  %a = add %column %s
        %f = cast %a f32  %y = multiply %x %f
        return "y" %y "s" %s)",
     .precisions = {fp32},
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
    {.name = "passthrough",
     .graph = R"(
        %x = input "x" f32[3,4]  %unused = input "unused" i64[2]  %k = constant f32[20] ?  %s = input "s" f32[]  %t = exp %s
        return "a" %x "b" %x "k" %k "t" %t)",
     .families = {takes("elementwise", kGpus), takes("generic", kCpu)}},
});

}  // namespace
}  // namespace taut::tests
