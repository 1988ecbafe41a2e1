#include "device/cases.h"

namespace taut::tests {

std::vector<Case> contraction_cases() {
  const std::vector<Precision> all{Precision::fp32, Precision::tf32, Precision::fp16,
                                   Precision::bf16};
  return {
      {"linear_with_residual", R"(
        size m 0 70 300
        %x = input "x" f32[m,136]  %w = constant f32[136,136] ?  %b = constant f32[1,136] ?
        %h = tanh %x  %d = dot %h %w  %s = add %d %b  %r = add %s %h  %y = relu %r
        return "y" %y)",
       all},
      {"relu_keeps_nan", R"(
        %x = input "x" f32[2,32,12,12]  %near = constant f32[] [0.998]  %a = add %x %near  %h = sqrt %a
        %w = constant f32[32,32,3,3] ?  %b = constant f32[1,32,1,1] ?  %v = constant f32[144,32] ?
        %c = conv %h %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %s = add %c %b  %r = relu %s  %y = tanh %r
        %m = reshape %h [64,144]  %d = dot %m %v  %e = relu %d  %z = tanh %e
        return "y" %y "z" %z)"},
      {"two_layers_with_gelu", R"(
        %x = input "x" f32[3,43,72]  %w = constant f32[72,1032] ?  %b = constant f32[1,1,1032] ?  %v = constant f32[1032,40] ?
        %d = dot %x %w  %s = add %d %b  %g = gelu %s  %y = dot %g %v
        return "y" %y)"},
      {"many_tiles",
       R"(
        size m 1 4500 18000
        %x = input "x" f32[m,24]  %w = constant f32[24,200] ?  %b = constant f32[1,200] ?  %v = constant f32[200,24] ?
        %h = tanh %x  %d = dot %h %w  %s = add %d %b  %g = silu %s  %e = dot %g %v  %y = add %e %h
        return "y" %y)",
       {Precision::fp16}},
      {"long_sums",
       R"(
        %x = input "x" f32[70,3072]  %w = constant f32[3072,88] ?  %r = input "r" f32[70,88]
        %h = tanh %r  %d = dot %x %w  %s = add %d %h  %y = exp %s  %z = softmax %h [1]
        return "y" %y "z" %z)",
       {Precision::fp16, Precision::bf16}},
      {"odd_matmul", R"(
        %x = input "x" f32[13,37]  %w = constant f32[37,21] ?  %b = constant f32[1,21] ?  %row = input "row" f32[13,1]
        %d = dot %x %w  %s = add %d %b  %t = silu %s  %u = multiply %t %row  %y = transpose %u [1,0]
        return "y" %y "s" %s)"},
      {"epilogue_with_several_stores", R"(
        %x = input "x" f32[2,35,64]  %w = constant f32[64,48] ?  %p = constant f32[1,35,48] ?  %v = constant f32[35,16] ?
        %d = dot %x %w  %s = add %d %p  %g = sigmoid %s  %t = transpose %g [0,2,1]  %y = dot %t %v  %z = softmax %s [2]
        return "y" %y "z" %z)"},
      {"matrix_times_vector", R"(
        %x = input "x" f32[1,520]  %w = constant f32[520,200] ?  %v = constant f32[200,1] ?
        %d = dot %x %w  %y = dot %d %v
        return "y" %y)"},
      {"batched_and_strided", R"(
        size n 1 9 24
        %x = input "x" f32[3,n,48]  %y = input "y" f32[3,16,n]
        %e = tanh %x  %f = tanh %y  %a = slice %e [0,0,8] [1,1,1] [3,n,16]  %b = slice %e [0,0,32] [1,1,1] [3,n,16]
        %bt = transpose %b [0,2,1]  %s = dot %a %bt  %ft = transpose %f [0,2,1]  %t = dot %s %ft  %u = dot %bt %a
        return "t" %t "u" %u)"},
      {"batches_in_every_layout",
       R"(
        size b 1 3 70
        %x = input "x" f32[b,72,136]  %y = input "y" f32[b,136,200]  %r = input "r" f32[b,72,200]  %z = input "z" f32[b,40,72]
        %e = tanh %x  %f = tanh %y  %g = tanh %r  %h = tanh %z  %d = dot %e %f  %s = add %d %g
        %st = transpose %s [0,2,1]  %ht = transpose %h [0,2,1]  %t = dot %st %ht
        %et = transpose %e [0,2,1]  %u = dot %e %et
        return "t" %t "u" %u)",
       {Precision::tf32, Precision::fp16}},
      {"odd_wide_matmul",
       R"(
        %x = input "x" f32[300,203]  %w = constant f32[203,331] ?  %b = constant f32[1,331] ?  %v = constant f32[331,102] ?
        %d = dot %x %w  %s = add %d %b  %g = relu %s  %y = dot %g %v
        return "y" %y)",
       {Precision::fp16}},
      {"weights_beyond_the_cache",
       R"(
        %x = input "x" f32[70,2048]  %w = constant f32[2048,4424] ?  %r = input "r" f32[70,4424]
        %h = tanh %r  %d = dot %x %w  %s = add %d %h  %y = softmax %s [1]
        return "y" %y)",
       {Precision::fp16}},
      {"gated_mlp",
       R"(
        %x = input "x" f32[2,75,64]  %w = constant f32[64,168] ?  %v = constant f32[64,168] ?  %u = constant f32[168,64] ?
        %g = dot %x %w  %a = silu %g  %l = dot %x %v  %h = multiply %a %l  %y = dot %h %u
        return "y" %y)",
       {Precision::fp16}},
      {"empty_sum", R"(
        size k 0 3 8
        %x = input "x" f32[4,k]  %y = input "y" f32[k,8]  %z = dot %x %y
        return "z" %z)"},
      {"integer_and_double_matmuls",
       R"(
        %x = input "x" i32[5,7]  %y = input "y" i32[7,3]  %a = input "a" f64[2,4,6]  %b = input "b" f64[2,6,5]
        %z = dot %x %y  %c = dot %a %b
        return "z" %z "c" %c)",
       {Precision::fp32}},
      {"residual_block", R"(
        size n 1 2 5
        %x = input "x" f32[n,64,9,7]  %w = constant f32[64,64,3,3] ?  %b = constant f32[1,64,1,1] ?  %v = constant f32[40,64,1,1] ?
        %h = tanh %x  %c = conv %h %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %s = add %c %b  %r = add %s %h  %a = relu %r
        %y = conv %a %v [1,1] [2,2] [1,1] [0,0] [0,0] 1
        return "y" %y)",
       all},
      {"image_stem", R"(
        %x = input "x" f32[2,3,29,34]  %w = constant f32[16,3,7,7] ?  %b = constant f32[1,16,1,1] ?  %p = constant f32[24,3,4,4] ?
        %c = conv %x %w [7,7] [2,2] [1,1] [3,3] [3,3] 1  %s = add %c %b  %y = silu %s
        %z = conv %x %p [4,4] [4,4] [1,1] [0,0] [0,0] 1
        return "y" %y "z" %z)"},
      {"stems_with_overlapping_blocks", R"(
        size h 1 21 40
        %x = input "x" f32[2,3,h,19]  %v = constant f32[32,3,3,3] ?  %w = constant f32[16,3,11,2] ?
        %y = conv %x %v [3,3] [2,2] [1,1] [1,1] [1,1] 1  %z = conv %x %w [11,2] [4,3] [1,1] [5,0] [5,0] 1
        return "y" %y "z" %z)"},
      {"narrow_groups_of_an_input", R"(
        %x = input "x" f32[2,12,9,7]  %w = constant f32[8,3,3,3] ?
        %y = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 4
        return "y" %y)"},
      {"odd_convolutions", R"(
        %x = input "x" f32[2,18,11,10]  %w = constant f32[15,6,3,2] ?  %v = input "v" f32[5,18,2,3]  %u = constant f32[36,1,3,3] ?
        %a = conv %x %w [3,2] [2,1] [1,3] [0,2] [1,1] 3  %b = conv %x %v [2,3] [1,1] [2,1] [1,0] [0,2] 1
        %c = conv %x %u [3,3] [1,1] [1,1] [1,1] [1,1] 18
        return "a" %a "b" %b "c" %c)"},
      {"uneven_windows", R"(
        %x = input "x" f32[3,72,12,17]  %w = constant f32[24,72,2,3] ?  %v = constant f32[80,24,3,3] ?
        %a = conv %x %w [2,3] [1,2] [2,1] [1,0] [0,2] 1  %b = conv %a %v [3,3] [2,2] [1,1] [0,0] [1,1] 1
        return "b" %b)"},
      {"groups",
       R"(
        size n 1 3 40
        %x = input "x" f32[n,96,10,9]  %w = constant f32[96,4,3,3] ?  %b = constant f32[1,96,1,1] ?  %v = constant f32[176,24,1,3] ?  %u = constant f32[20,88,1,1] ?
        %h = tanh %x  %c = conv %h %w [3,3] [1,1] [1,1] [1,1] [1,1] 24  %s = add %c %b  %r = add %s %h
        %d = conv %r %v [1,3] [2,1] [1,2] [0,2] [0,1] 4  %y = conv %d %u [1,1] [1,1] [1,1] [0,0] [0,0] 2
        return "y" %y)",
       {Precision::tf32, Precision::fp16}},
      {"long_grouped_filter",
       R"(
        %x = input "x" f32[2,96,150]  %w = constant f32[96,48,128] ?  %y = conv %x %w [128] [1] [1] [64] [64] 2
        return "y" %y)",
       {Precision::fp16}},
      {"concatenated_branches", R"(
        size n 1 2 90
        %x = input "x" f32[n,32,13,11]  %w = constant f32[64,32,1,1] ?  %v = constant f32[24,64,3,3] ?  %u = constant f32[16,120,1,1] ?
        %h = tanh %x  %c = conv %h %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %a = relu %c  %b = conv %a %v [3,3] [1,1] [1,1] [1,1] [1,1] 1
        %p = window_reduce %h max [3,3] [1,1] [1,1] [1,1] [1,1]  %j = concat %b %a %p 1  %y = conv %j %u [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)"},
      {"overlapping_branches",
       R"(
        %x = input "x" f32[300,64]  %w = constant f32[64,64] ?  %v = constant f32[64,2048] ?  %u = constant f32[2048,64] ?
        %h = tanh %x  %a = dot %h %w  %a2 = softmax %a [0]  %a3 = dot %a2 %w  %a4 = softmax %a3 [1]
        %g = softmax %h [0]  %b = dot %g %v  %b2 = dot %b %u  %c = normalize %h [0] 0.001 true  %c2 = dot %c %w
        %s = add %a4 %b2  %y = add %s %c2
        return "y" %y)",
       {Precision::fp16}},
      {"squeeze_and_excite", R"(
        size n 1 3 5
        %x = input "x" f32[n,40,12,11]  %w = constant f32[40,40,1,1] ?  %v = constant f32[24,40,1,1] ?  %b = constant f32[1,24,1,1] ?
        %h = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %m = reduce %h mean [2,3]  %e = conv %m %w [1,1] [1,1] [1,1] [0,0] [0,0] 1
        %g = sigmoid %e  %t = multiply %h %g  %c = conv %t %v [1,1] [1,1] [1,1] [0,0] [0,0] 1  %y = add %c %b
        return "y" %y)"},
      {"one_and_three_axes", R"(
        %x = input "x" f32[2,16,41]  %w = constant f32[24,16,3] ?  %d = constant f32[24,1,5] ?
        %y = input "y" f32[1,8,4,5,6]  %v = constant f32[8,8,2,3,3] ?
        %c = conv %x %w [3] [2] [1] [1] [1] 1  %g = gelu %c  %a = conv %g %d [5] [1] [2] [8] [0] 24
        %b = conv %y %v [2,3,3] [1,1,2] [1,1,1] [0,1,1] [1,1,1] 1
        return "a" %a "b" %b)"},
      {"depthwise", R"(
        size h 5 15 37
        %x = input "x" f32[3,24,h,14]  %w = constant f32[24,1,3,3] ?  %b = constant f32[1,24,1,1] ?  %v = constant f32[24,1,5,5] ?
        %t = tanh %x  %c = conv %t %w [3,3] [1,1] [1,1] [1,1] [1,1] 24  %s = add %c %b  %a = silu %s
        %y = conv %a %v [5,5] [2,2] [1,1] [1,2] [2,2] 24
        return "y" %y)"},
      {"large_depthwise",
       R"(
        %x = input "x" f32[8,96,42,45]  %w = constant f32[96,1,3,3] ?  %y = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 96
        return "y" %y)",
       {Precision::fp16}},
  };
}

std::vector<Case> attention_cases() {
  return {
      {"self_attention_with_padding",
       R"(
        size b 0 2 3  size s 1 77 200
        %x = input "x" f32[b,s,3,2,64]  %m = input "m" bool[b,1,1,s]  %zero = constant f32[] [0]  %low = constant f32[] [-3.4028235e38]
        %h = sin %x  %t = transpose %h [2,0,3,1,4]  %bias = select %m %zero %low
        %q5 = slice %t [0,0,0,0,0] [1,1,1,1,1] [1,b,2,s,64]  %q = reshape %q5 [b,2,s,64]
        %k5 = slice %t [1,0,0,0,0] [1,1,1,1,1] [1,b,2,s,64]  %k = reshape %k5 [b,2,s,64]
        %v5 = slice %t [2,0,0,0,0] [1,1,1,1,1] [1,b,2,s,64]  %v = reshape %v5 [b,2,s,64]
        %y = attention %q %k %v %bias 0.5 false
        return "y" %y)",
       {Precision::fp32, Precision::fp16, Precision::bf16}},
      {"causal_attention", R"(
        %q = input "q" f32[2,3,150,32]  %k = input "k" f32[2,3,150,32]  %v = input "v" f32[2,3,150,32]
        %y = attention %q %k %v 0.7 true
        return "y" %y)"},
      {"attention_over_a_cache", R"(
        size s 1 3 70  size t 0 131 140
        %q = input "q" f32[1,2,s,128]  %k = input "k" f32[1,2,t,128]  %v = input "v" f32[1,2,t,128]
        %y = attention %q %k %v 0.3 true
        return "y" %y)"},
      {"attention_with_a_full_bias", R"(
        %q = input "q" f32[2,2,19,40]  %k = input "k" f32[2,2,70,40]  %v = input "v" f32[2,2,70,24]  %bias = input "bias" f32[1,2,19,70]
        %a = attention %q %k %v %bias 0.5 false  %y = tanh %a
        return "y" %y)"},
      {"attention_with_hidden_rows", R"(
        %q = input "q" f32[2,1,20,16]  %k = input "k" f32[2,1,9,16]  %m = input "m" bool[2,1,20,1]
        %zero = constant f32[] [0]  %none = constant f32[] [-inf]  %bias = select %m %zero %none
        %y = attention %q %k %k %bias 1 false
        return "y" %y)"},
      {"attention_with_selects", R"(
        %q = input "q" f32[3,2,70,32]  %k = input "k" f32[3,2,90,32]  %v = input "v" f32[3,2,90,32]
        %keys = input "keys" bool[3,1,1,90]  %rows = input "rows" bool[3,1,70,1]  %big = constant f32[] [1000]
        %zero = constant f32[] [0]  %low = constant f32[] [-1e7]  %none = constant f32[] [-inf]
        %large = multiply %q %big  %all = broadcast %low [3,1,1,90]  %by_key = select %keys %zero %low  %by_row = select %rows %zero %none
        %x = attention %large %k %v %all 1 false hiding -5e6
        %y = attention %q %k %v %by_key 0.5 true hiding -5e6
        %z = attention %q %k %v %by_row 0.5 false hiding -1e30 unguarded
        return "x" %x "y" %y "z" %z)"},
      {"heads_of_96",
       R"(
        %q = input "q" f32[1,2,70,80]  %k = input "k" f32[1,2,150,80]  %v = input "v" f32[1,2,150,96]
        %y = attention %q %k %v 0.4 false
        return "y" %y)",
       {Precision::fp16}},
      {"grouped_heads", R"(
        size s 1 90 300
        %q = input "q" f32[2,6,s,128]  %k = input "k" f32[2,2,s,128]  %v = input "v" f32[2,2,s,128]
        %y = attention %q %k %v 0.3 true
        return "y" %y)"},
      {"many_tiles_with_a_mask",
       R"(
        %q = input "q" f32[30,5,200,32]  %k = input "k" f32[30,1,270,32]  %m = input "m" bool[30,1,1,70]
        %zero = constant f32[] [0]  %none = constant f32[] [-inf]  %tail = select %m %zero %none  %bias = pad %tail %zero [0,0,0,200] [0,0,0,0]
        %y = attention %q %k %k %bias 0.5 false
        return "y" %y)",
       {Precision::fp16}},
      {"many_heads",
       R"(
        %q = input "q" f32[9,12,197,64]  %k = input "k" f32[9,12,37,64]  %y = attention %q %k %k 0.5 false
        return "y" %y)",
       {Precision::fp16}},
      {"odd_and_large_heads", R"(
        %q = input "q" f32[1,2,11,13]  %k = input "k" f32[1,2,35,13]  %v = input "v" f32[1,2,35,7]
        %a = input "a" f32[1,1,18,256]  %b = input "b" f32[1,1,6,264]
        %x = attention %q %k %v 0.5 false  %y = attention %a %a %a 0.1 false  %z = attention %b %b %b 0.1 true
        return "x" %x "y" %y "z" %z)"},
  };
}

}  // namespace taut::tests
