// Matmuls and convolutions of 8-bit values. The harness calibrates the graphs of floats.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

/// For graphs that are quantized as other tools write them.
const std::string kNumbers = R"(
    %fine = constant f32[] [0.004]  %step = constant f32[] [0.021]  %none = constant f32[] [0]
    %low = constant f32[] [-37]  %high = constant f32[] [141]
  )";

const bool kRegistered = register_quantized_cases({
    {.name = "calibrated_bottleneck",
     .graph = R"(
        size n 1 3 150
        %x = input "x" f32[n,3,26,22]  %s = constant f32[64,3,3,3] ?  %b = constant f32[1,64,1,1] ?  %c = constant f32[1,256,1,1] ?
        %w1 = constant f32[64,64,3,3] ?  %w2 = constant f32[256,64,1,1] ?  %w3 = constant f32[256,64,1,1] ?  %w4 = constant f32[48,256,3,1] ?
        %0 = conv %x %s [3,3] [1,1] [1,1] [1,1] [1,1] 1  %1 = relu %0  %p = window_reduce %1 max [3,3] [2,2] [1,1] [1,1] [1,1]
        %2 = conv %p %w1 [3,3] [1,1] [1,1] [1,1] [1,1] 1  %3 = add %2 %b  %4 = relu %3
        %5 = conv %4 %w2 [1,1] [1,1] [1,1] [0,0] [0,0] 1  %6 = add %5 %c
        %7 = conv %p %w3 [1,1] [1,1] [1,1] [0,0] [0,0] 1  %8 = add %7 %c  %9 = add %6 %8  %r = relu %9
        %y = conv %r %w4 [3,1] [2,2] [1,1] [1,0] [1,0] 1
        return "y" %y)",
     .precisions = {int8, fp8},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("gemm/mma", kGpus), takes("gemm", kCpu)}},
    {.name = "calibrated_residual_before_a_pool",
     .graph = R"(
        size n 1 2 190
        %x = input "x" f32[n,3,13,11]  %s = constant f32[208,3,3,3] ?  %w = constant f32[208,208,1,1] ?
        %0 = conv %x %s [3,3] [1,1] [1,1] [1,1] [1,1] 1  %1 = relu %0
        %2 = conv %1 %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %3 = add %2 %1  %4 = relu %3  %y = reduce %4 mean [2,3]
        return "y" %y)",
     .precisions = {int8, fp8},
     .families = {takes("gemm/wgmma", kHopper)}},
    {.name = "calibrated_encoder",
     .graph = R"(
        size b 1 2 70
        %x = input "x" f32[b,50,128]  %wq = constant f32[128,128] ?  %wo = constant f32[128,128] ?
        %w1 = constant f32[128,584] ?  %b1 = constant f32[1,1,584] ?  %w2 = constant f32[584,128] ?  %b2 = constant f32[1,1,128] ?
        %n = normalize %x [2] 0.001 true  %p = dot %n %wq  %h = reshape %p [b,50,2,64]  %q = transpose %h [0,2,1,3]
        %a = attention %q %q %q 0.05 false  %t = transpose %a [0,2,1,3]  %j = reshape %t [b,50,128]  %o = dot %j %wo  %r = add %o %n
        %m = normalize %r [2] 0.001 true  %0 = dot %m %w1  %1 = add %0 %b1  %g = gelu %1  %2 = dot %g %w2  %3 = add %2 %b2  %y = add %3 %m
        return "y" %y)",
     .precisions = {int8, fp8},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("gemm/mma", kGpus, {int8}), takes("gemm/mma", {"sm_120"}),
                  takes("gemm", kCpu)}},
    {.name = "calibrated_long_and_odd_sums",
     .graph = R"(
        %x = input "x" f32[70,3072]  %w = constant f32[3072,96] ?  %v = constant f32[96,37] ?  %u = constant f32[37,5] ?
        %0 = dot %x %w  %1 = tanh %0  %2 = dot %1 %v  %y = dot %2 %u
        return "y" %y)",
     .precisions = {int8, fp8},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("gemm/mma", kGpus, {int8}), takes("gemm/mma", {"sm_120"})}},
    {.name = "calibrated_branches",
     .graph = R"(
        %x = input "x" f32[2,32,13,11]  %w = constant f32[64,32,1,1] ?  %v = constant f32[96,16,3,3] ?  %u = constant f32[24,160,1,1] ?
        %c = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %a = relu %c  %b = conv %x %v [3,3] [1,1] [2,1] [2,1] [2,1] 2
        %j = concat %a %b 1  %y = conv %j %u [1,1] [1,1] [1,1] [0,0] [0,0] 1
        return "y" %y)",
     .precisions = {int8, fp8},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("gemm/mma", kGpus)}},
    {.name = "convolutions_with_zero_points",
     .graph = kNumbers + R"(
        %x = input "x" f32[2,3,19,17]  %wf = constant f32[32,3,3,3] ?  %df = constant f32[32,1,3,3] ?  %vf = constant f32[24,16,3,3] ?
        %wq = quantize %wf %fine %none i8  %w = dequantize %wq %fine %none  %dq = quantize %df %step %none i8  %d = dequantize %dq %step %none
        %vq = quantize %vf %fine %high u8  %v = dequantize %vq %fine %high
        %xq = quantize %x %step %low i8  %0 = dequantize %xq %step %low  %1 = conv %0 %w [3,3] [2,2] [1,1] [1,1] [1,1] 1
        %2 = quantize %1 %step %high u8  %3 = dequantize %2 %step %high  %4 = conv %3 %d [3,3] [1,1] [1,1] [1,1] [1,1] 32  %5 = add %4 %3
        %6 = quantize %5 %step %low i8  %7 = dequantize %6 %step %low  %y = conv %7 %v [3,3] [1,1] [1,1] [0,1] [0,1] 2
        return "y" %y)",
     .precisions = {fp32},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("gemm/mma", kGpus), takes("depthwise", kAllTargets)}},
    {.name = "matmuls_with_zero_points",
     .graph = "size m 0 9 80" + kNumbers + R"(
        %x = input "x" f32[3,m,48]  %k = input "k" f32[3,48,32]  %wf = constant f32[32,40] ?
        %wq = quantize %wf %fine %none i8  %w = dequantize %wq %fine %none
        %xq = quantize %x %step %high u8  %a = dequantize %xq %step %high  %kq = quantize %k %step %low i8  %b = dequantize %kq %step %low
        %0 = dot %a %b  %1 = quantize %0 %step %low i8  %2 = dequantize %1 %step %low  %y = dot %2 %w
        return "y" %y)",
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("gemm/mma", kGpus)}},
    {.name = "the_largest_products",
     .graph = R"(
        %x = input "x" bool[20,640]  %full = constant u8[] [255]  %less = constant u8[] [254]  %wf = constant f32[640,32] ?
        %tiny = constant f32[] [0.0001]  %none = constant f32[] [0]  %w = quantize %wf %tiny %none i8
        %a = select %x %full %less  %0 = dot %a %w  %y = cast %0 f32
        return "y" %y)",
     .precisions = {fp32},
     .families = {takes("gemm/wgmma", kHopper), takes("gemm/multistage", kWithoutWgmma),
                  takes("gemm/mma", kGpus),
                  declines("vendor/cublaslt", "it is not used for uint8", kGpus)}},
});

}  // namespace
}  // namespace taut::tests
