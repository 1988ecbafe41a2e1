#include "device/cases.h"

namespace taut::tests {

std::vector<Case> loop_cases() {
  const std::vector<Precision> exact{Precision::fp32};
  return {
      {"sorts",
       R"(
        size n 0 70 5000
        %x = input "x" f32[3,n]  %i = input "i" i8[n,5]  %r = round %x  %l = log %x  %h = cast %x f16
        %a = sort %r false  %b = sort %l true  %c = sort %i true  %d = sort %h false
        return "a" %a "b" %b "c" %c "d" %d)",
       {Precision::fp32}},
      {"long_sort",
       R"(
        %x = input "x" i64[2,70001]  %y = sort %x false  return "y" %y)",
       {Precision::fp32}},
      {"running_totals", R"(
        size n 0 300 5000
        %x = input "x" f32[3,n]  %i = input "i" i32[n,7]  %e = abs %x  %a = prefix %e sum  %b = prefix %i product
        return "a" %a "b" %b)"},
      {"scatters",
       R"(
        size u 0 40 3000
        %x = input "x" f32[9,5]  %f = input "f" f32[u]  %v = input "v" f32[u,5]  %three = constant f32[] [3]
        %s = multiply %f %three  %i = cast %s i64  %e = abs %v
        %a = scatter %x %i %v copy  %b = scatter %x %i %e add  %c = scatter %x %i %v max
        return "a" %a "b" %b "c" %c)",
       {Precision::fp32}},
      {"bitcasts_and_inverse_functions",
       R"(
        %x = input "x" f32[5,24]  %h = input "h" f16[24]  %b = bitcast %x i32  %u = bitcast %h u16  %t = tanh %x
        %s = asin %t  %c = cosh %s  %y = atan %x  %z = asinh %y
        return "b" %b "u" %u "c" %c "z" %z)",
       {Precision::fp32}},
      {"float_functions", R"(
        %x = input "x" f32[3,37]  %y = input "y" f32[3,37]  %k = constant f32[] [6]
        %w = multiply %x %k  %p = abs %w
        %a = negate %x  %b = sign %x  %c = floor %w  %d = ceil %w  %e = round %w  %f = sqrt %p  %g = rsqrt %p
        %h = exp %w  %i = log %p  %j = sin %w  %l = cos %w  %m = tanh %w  %n = erf %w  %o = relu %x
        %q = sigmoid %w  %r = silu %w  %s = gelu %w  %t = gelu_tanh %w  %u = divide %x %y  %v = remainder %w %y
        %z = power %p %y  %aa = min %x %y  %ab = max %x %y  %ac = subtract %x %y
        return "a" %a "b" %b "c" %c "d" %d "e" %e "f" %f "g" %g "h" %h "i" %i "j" %j "l" %l "m" %m "n" %n "o" %o
               "q" %q "r" %r "s" %s "t" %t "u" %u "v" %v "z" %z "aa" %aa "ab" %ab "ac" %ac)"},
      {"special_values", R"(
        %x = input "x" f32[4,6]  %k = constant f32[1,6] [nan,inf,-inf,0,200,-200]  %zero = constant f32[] [0]
        %p = abs %x  %w = multiply %p %k
        %a = exp %w  %b = tanh %w  %c = relu %w  %d = sigmoid %w  %e = max %w %x  %f = min %x %w  %g = is_nan %w
        %h = erf %w  %i = reduce %w max [1]
        return "a" %a "b" %b "c" %c "d" %d "e" %e "f" %f "g" %g "h" %h "i" %i)",
       exact},
      {"integer_functions", R"(
        %x = input "x" i32[5,8]  %y = input "y" i32[5,8]  %u = input "u" u8[5,8]  %l = input "l" i64[5,8]
        %two = constant i32[] [2]  %lowest = constant i32[] [-2147483648]  %big = constant u8[] [200]
        %huge = constant i64[] [4000000000000000001]
        %n = subtract %y %two
        %a = divide %x %n  %b = remainder %x %n  %c = divide %lowest %n  %d = power %n %x  %e = multiply %u %big
        %f = multiply %l %huge  %g = bit_xor %n %x  %h = less %n %x  %i = select %h %n %x  %j = abs %n
        %k = cast %n u8  %m = cast %n bool  %o = cast %f f64  %p = bit_and %h %m  %q = sign %n
        return "a" %a "b" %b "c" %c "d" %d "e" %e "f" %f "g" %g "h" %h "i" %i "j" %j "k" %k "o" %o "p" %p "q" %q)",
       exact},
      {"doubles_and_halves", R"(
        %x = input "x" f64[7,6]  %h = input "h" f16[7,6]  %b = input "b" bf16[7,6]  %k = constant f64[] [10]
        %e = exp %x  %s = reduce %e sum [1]  %r = cast %x bf16  %w = cast %r f32  %t = multiply %h %h  %u = add %b %b
        %y = multiply %x %k  %i = cast %y i16
        return "s" %s "w" %w "t" %t "u" %u "i" %i)",
       exact},
      {"broadcasts", R"(
        size n 0 3 9
        %x = input "x" f32[n,5,16]  %r = input "r" f32[n,1,1]  %c = constant f32[1,5,1] ?  %d = constant f32[1,1,16] ?
        %a = add %x %r  %b = multiply %a %c  %y = subtract %b %d
        return "y" %y)"},
      {"run_time_broadcast", R"(
        size n 1 1 6  size m 1 6 6
        %x = input "x" f32[n,8]  %y = input "y" f32[m,8]
        %a = broadcast %x [max(n,m),8]  %b = broadcast %y [max(n,m),8]  %z = add %a %b
        return "z" %z)",
       exact},
      {"views", R"(
        size n 1 2 3
        %x = input "x" f32[n,6,20]
        %t = transpose %x [2,0,1]  %r = reshape %t [4,5,n*6]  %s = slice %r [3,1,0] [-2,1,2] [2,3,n*3]  %y = exp %s
        return "y" %y "t" %t)"},
      {"pad_and_concat", R"(
        size n 0 2 5
        %x = input "x" f32[2,n,16]  %y = input "y" f32[2,3,16]  %z = input "z" f32[2,n+3,5]  %fill = constant f32[] [7]
        %e = exp %x  %a = concat %e %y 1  %b = concat %a %z %a 2  %p = pad %b %fill [1,0,-2] [0,2,3]  %c = concat %y %y 2
        return "p" %p "c" %c)"},
      {"gathers", R"(
        size n 0 4 7
        %i = input "i" i64[2,n]  %j = input "j" i32[2,1]  %x = input "x" f32[3,4,5]  %table = constant f32[4,24] ?
        %back = constant i64[] [-4]  %negative = add %i %back
        %a = gather %table %i 0  %b = gather %x %negative %j 1  %c = gather %table %i 1
        return "a" %a "b" %b "c" %c)"},
      {"sizes_as_values", R"(
        size n 1 5 40
        %x = input "x" f32[n,2]  %i = iota n  %s = dims i64 [1,2] [n,n*2+1]  %column = reshape %i [n,1]  %a = add %column %s
        %f = cast %a f32  %y = multiply %x %f
        return "y" %y "s" %s)",
       exact},
      {"passthrough", R"(
        %x = input "x" f32[3,4]  %unused = input "unused" i64[2]  %k = constant f32[20] ?  %s = input "s" f32[]  %t = exp %s
        return "a" %x "b" %x "k" %k "t" %t)"},
      {"layer_norm",
       R"(
        size n 0 7 600
        %x = input "x" f32[n,776]  %r = input "r" f32[n,776]  %g = constant f32[1,776] ?  %b = constant f32[1,776] ?
        %s = add %x %r  %m = normalize %s [1] 0.00001 true  %t = multiply %m %g  %y = add %t %b
        return "y" %y "s" %s)",
       {Precision::fp32, Precision::fp16, Precision::bf16}},
      {"softmax_of_any_length", R"(
        size n 1 33 5000
        %x = input "x" f32[3,n]  %y = softmax %x [1]
        return "y" %y)"},
      {"norms_across_memory", R"(
        %x = input "x" f32[2,12,9,8]  %a = normalize %x [1] 0.001 false  %b = softmax %x [0,2]  %c = normalize %x [2,3] 0.001 true
        return "a" %a "b" %b "c" %c)"},
      {"reductions", R"(
        size n 0 5 300
        %x = input "x" f32[n,6,16]  %i = input "i" i64[n,3]  %m = input "m" bool[4,n]
        %a = reduce %x sum [0]  %b = reduce %x max [0,1,2]  %c = reduce %x mean [1]  %d = reduce %x min [2]
        %e = reduce %i sum [0]  %f = reduce %i product [1]  %g = reduce %m max [1]
        return "a" %a "b" %b "c" %c "d" %d "e" %e "f" %f "g" %g)",
       exact},
      {"pools", R"(
        size h 3 11 30
        %x = input "x" f32[2,16,h,13]  %w = constant f32[24,16,1,1] ?  %c = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1
        %a = window_reduce %c max [3,3] [2,2] [1,1] [1,1] [1,1]  %b = window_reduce %x sum [2,3] [1,2] [2,1] [0,2] [1,0]
        %g = reduce %c mean [2,3]  %s = sigmoid %g  %y = multiply %c %s
        return "a" %a "b" %b "y" %y)"},
  };
}

}  // namespace taut::tests
