#include "tools/check/probes.h"

namespace taut::tools {

const std::vector<Probe>& all_probes() {
  using enum Precision;
  static const std::vector<Probe> probes{
      {R"(%x = input "x" f32[150,256]  %w = constant f32[256,192] #0  %b = constant f32[1,192] #1
          %d = dot %x %w  %s = add %d %b  %y = relu %s  return "y" %y)",
       {fp32, tf32, fp16, bf16, int8, fp8},
       {{256, 192}, {1, 192}}},
      {R"(%x = input "x" f32[300,32]  %w = constant f32[32,48] #0  %y = dot %x %w  return "y" %y)",
       {fp16, bf16},
       {{32, 48}}},
      {R"(%x = input "x" f32[2,512]  %w = constant f32[512,1024] #0
          %n = normalize %x [1] 1e-05 false  %y = dot %n %w  return "y" %y)",
       {fp16},
       {{512, 1024}}},
      {R"(%x = input "x" f32[3,1024]  %w = constant f32[1024,96] #0  %y = dot %x %w  return "y" %y)",
       {fp16},
       {{1024, 96}},
       DataType::int4},
      {R"(%x = input "x" f32[1,4352]  %w = constant f32[4352,40] #0  %y = dot %x %w  return "y" %y)",
       {fp16},
       {{4352, 40}},
       DataType::int4},
      {R"(%x = input "x" f32[150,256]  %w = constant f32[64,4,192] #0
          %m = constant f32[1,4,1] [1,0,0,1]  %p = multiply %w %m  %s = reshape %p [256,192]
          %y = dot %x %s  return "y" %y)",
       {fp16, int8},
       {{64, 4, 192}}},
      {R"(%x = input "x" f32[300,128]  %s = input "s" f32[300,5]  %c = top_k %s 1 2 true
          %w = constant f32[5,64,128] #0  %y = grouped_matmul %x %w %c  return "y" %y)",
       {fp32, fp16},
       {{5, 64, 128}}},
      {R"(%x = input "x" f32[3,128]  %s = input "s" f32[3,5]  %c = top_k %s 1 2 true
          %w = constant f32[5,64,128] #0  %y = grouped_matmul %x %w %c  return "y" %y)",
       {fp16},
       {{5, 64, 128}}},
      {R"(%x = input "x" f32[2,64,17,15]  %w = constant f32[64,64,3,3] #0  %h = tanh %x
          %c = conv %h %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %r = relu %c  %y = tanh %r
          return "y" %y)",
       {fp32, fp16, int8},
       {{64, 64, 3, 3}}},
      {R"(%x = input "x" f32[1,64,3,11,9]  %w = constant f32[64,64,3,3,3] #0  %h = tanh %x
          %y = conv %h %w [3,3,3] [1,1,1] [1,1,1] [1,1,1] [1,1,1] 1  return "y" %y)",
       {fp16},
       {{64, 64, 3, 3, 3}}},
      {R"(%x = input "x" f32[2,3,21,35]  %w = constant f32[64,3,7,7] #0
          %y = conv %x %w [7,7] [2,2] [1,1] [3,3] [3,3] 1  return "y" %y)",
       {fp16},
       {{64, 3, 7, 7}}},
      {R"(%x = input "x" f32[3,24,15,14]  %w = constant f32[24,1,3,3] #0  %h = tanh %x
          %y = conv %h %w [3,3] [1,1] [1,1] [1,1] [1,1] 24  return "y" %y)",
       {fp16},
       {{24, 1, 3, 3}}},
      {R"(%x = input "x" f32[100,8,17,9]  %w = constant f32[8,1,5,5] #0  %h = tanh %x
          %c = conv %h %w [5,5] [1,1] [1,1] [2,2] [2,2] 8
          %y = window_reduce %c sum [2,2] [1,1] [1,1] [0,0] [0,0]  return "y" %y)",
       {fp16},
       {{8, 1, 5, 5}}},
      {R"(%x = input "x" f32[2,3,30,25]  %s = constant f32[16,3,3,3] #0
          %f = constant f32[16,1,3,3] #1  %e = constant f32[48,16,1,1] #2  %g = constant f32[48,1,3,3] #3
          %a = conv %x %s [3,3] [2,2] [1,1] [1,1] [1,1] 1  %b = conv %a %f [3,3] [1,1] [1,1] [1,1] [1,1] 16
          %c = conv %b %e [1,1] [1,1] [1,1] [0,0] [0,0] 1  %r = silu %c
          %y = conv %r %g [3,3] [2,2] [1,1] [1,1] [1,1] 48  return "y" %y)",
       {fp16},
       {{16, 3, 3, 3}, {16, 1, 3, 3}, {48, 16, 1, 1}, {48, 1, 3, 3}}},
      {R"(%x = input "x" f32[2,3,33,35]  %w = constant f32[32,3,3,3] #0
          %d = constant f32[32,1,7,7] #1  %v = constant f32[8,32,1,1] #2  %u = constant f32[32,8,1,1] #3
          %c = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1
          %p = window_reduce %c max [3,3] [2,2] [1,1] [1,1] [1,1]
          %e = conv %p %d [7,7] [1,1] [1,1] [3,3] [3,3] 32  %m = reduce %e mean [2,3]
          %f = conv %m %v [1,1] [1,1] [1,1] [0,0] [0,0] 1  %r = relu %f
          %g = conv %r %u [1,1] [1,1] [1,1] [0,0] [0,0] 1  %y = sigmoid %g  return "y" %y)",
       {fp16},
       {{32, 3, 3, 3}, {32, 1, 7, 7}, {8, 32, 1, 1}, {32, 8, 1, 1}}},
      {R"(%x = input "x" f32[150,64]  %w = constant f32[64,256] #0  %v = constant f32[256,64] #1
          %d = dot %x %w  %h = gelu %d  %y = dot %h %v  return "y" %y)",
       {fp16},
       {{64, 256}, {256, 64}}},
      {R"(%x = input "x" f32[150,128]  %w = constant f32[128,136] #0  %v = constant f32[136,64] #1
          %g = constant f32[64,96] #2  %o = constant f32[48,8] #3
          %d = dot %x %w  %n = normalize %d [1] 1e-05 true  %h = dot %n %v
          %t = dot %h %g  %a = slice %t [0,0] [1,1] [150,48]  %b = slice %t [0,48] [1,1] [150,48]
          %s = silu %a  %p = multiply %s %b  %y = dot %p %o
          return "y" %y)",
       {fp16},
       {{128, 136}, {136, 64}, {64, 96}, {48, 8}}},
      {R"(%x = input "x" f32[2,260,16]  %w = constant f32[16,128] #0  %d = dot %x %w
          %r = reshape %d [2,260,2,64]  %y = normalize %r [1,3] 1e-05 true  return "y" %y)",
       {fp16},
       {{16, 128}}},
      {R"(%q = input "q" f32[2,3,150,64]  %k = input "k" f32[2,3,150,64]
          %v = input "v" f32[2,3,150,64]  %y = attention %q %k %v 0.5 true  return "y" %y)",
       {fp32, fp16}},
      {R"(%q = input "q" f32[2,4,1,64]  %k = input "k" f32[2,4,700,64]
          %v = input "v" f32[2,4,700,64]  %y = attention %q %k %v 0.5 false  return "y" %y)",
       {fp16}},
      {R"(%x = input "x" f32[37,776]  %n = normalize %x [1] 1e-05 true  %y = softmax %n [1]
          return "y" %y)",
       {fp32}},
      {R"(%x = input "x" f32[5,3,488]  %h = input "h" f32[3,122]  %c = input "c" f32[3,122]
          %w = constant f32[122,488] #0
          %0 %1 %2 = rnn %x %w %h %c "lstm" "forward" ["sigmoid","tanh","tanh"] [0,0,0] [0,0,0]
            false true
          return "a" %0 "b" %1 "c" %2)",
       {fp16},
       {{122, 488}}},
      {R"(%x = input "x" f32[4,7,37]  %h = input "h" f32[7,37]  %w = constant f32[37,37] #0
          %y = rnn %x %w %h "rnn" "forward" ["tanh"] [0] [0] false false  return "y" %y)",
       {fp32},
       {{37, 37}}},
      {R"(%x = input "x" f32[4,70,300]  %h = input "h" f32[70,300]  %w = constant f32[300,300] #0
          %y = rnn %x %w %h "rnn" "forward" ["relu"] [0] [0] false false  return "y" %y)",
       {fp16},
       {{300, 300}}},
      {R"(%x = input "x" f32[3,700]  %a = sort %x false  %b = top_k %x 1 5 true
          %e = abs %x  %c = prefix %e sum  return "a" %a "b" %b "c" %c)",
       {fp32}},
      {R"(%x = input "x" f32[9,5]  %f = input "f" f32[40]  %v = input "v" f32[40,5]
          %three = constant f32[] [3]  %s = multiply %f %three  %i = cast %s i64
          %y = scatter %x %i %v max  return "y" %y)",
       {fp32}},
      {R"(%b = input "b" f32[1,1,300,4]  %s = input "s" f32[1,2,300]  %c = constant f32[] [-0.9]
          %e = less %c %s  %t = constant f32[] [0.1]  %y = nms %b %s %e %t 200 300 false false
          return "y" %y)",
       {fp32}},
      {R"(%x = input "x" f32[3,400,1]  %y = fft %x 201 false  return "y" %y)", {fp32}},
  };
  return probes;
}

}  // namespace taut::tools
