// Weights of 4 and 8 bits, from one row to enough for dequantizing them first.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

constexpr const char* kLayers = R"(
    size m 1 20 130
    %x = input "x" f32[m,1184]  %w = constant f32[1184,96] ?  %b = constant f32[1,96] ?  %v = constant f32[96,37] ?  %u = constant f32[37,8] ?
    %0 = dot %x %w  %1 = add %0 %b  %2 = silu %1  %3 = dot %2 %v  %y = dot %3 %u
    return "y" %y)";

const bool kRegistered = register_quantized_cases({
    {.name = "weights_of_4_bits",
     .graph = kLayers,
     .precisions = {fp32, fp16, bf16},
     .weight_type = DataType::int4,
     .families = {takes("weight_only", kGpus, {fp16, bf16}), takes("weight_only", kCpu),
                  takes("weight_only/streaming", kGpus, {fp16, bf16}),
                  takes("weight_only/wgmma", kHopper, {fp16, bf16}),
                  takes("gemm/multistage", {"sm_80"}, {fp16, bf16}),
                  declines("weight_only", "it takes 16-bit floats, not float32", kGpus, {fp32}),
                  declines("vendor/cublaslt",
                           "M = 1 is too few rows to repay dequantizing the weights first",
                           kGpus)}},
    {.name = "weights_of_8_bits",
     .graph = kLayers,
     .precisions = {fp16, bf16},
     .weight_type = DataType::int8,
     .families = {takes("weight_only", kAllTargets), takes("weight_only/streaming", kGpus),
                  takes("weight_only/wgmma", kHopper),
                  declines("weight_only/integer", "it takes weights of 4 bits, not 8",
                           kFromHopper)}},
    {.name = "weights_of_4_bits_after_a_norm",
     .graph = R"(
        size m 1 3 520
        %x = input "x" f32[m,2304]  %w = constant f32[2304,200] ?  %r = input "r" f32[m,200]
        %n = normalize %x [1] 1e-05 false  %0 = dot %n %w  %y = add %0 %r
        return "y" %y)",
     .precisions = {fp16},
     .weight_type = DataType::int4,
     .families = {takes("weight_only/streaming", kGpus), takes("gemm/wgmma", kHopper),
                  takes("vendor/cublaslt", kGpus)}},
    {.name = "one_row_through_an_mlp",
     .graph = R"(
        size m 1 1 2
        %x = input "x" f32[m,544]  %w = constant f32[544,16576] ?  %v = constant f32[8288,52] ?  %r = input "r" f32[m,52]
        %n = normalize %x [1] 1e-05 false  %0 = dot %n %w
        %1 = slice %0 [0,0] [1,1] [m,8288]  %2 = slice %0 [0,8288] [1,1] [m,8288]  %3 = silu %1  %4 = multiply %3 %2
        %5 = dot %4 %v  %y = add %5 %r
        return "y" %y)",
     .precisions = {fp16},
     .weight_type = DataType::int4,
     .families = {takes("weight_only/integer", kFromHopper)}},
    {.name = "one_row_by_other_blocks",
     .graph = R"(
        %x = input "x" f32[1,4608]  %step = constant f32[] [0.0004]  %middle = constant f32[] [128]  %small = constant f32[] [0.05]
        %af = constant f32[96,2304] ?  %a = quantize %af %step %middle u8  %as = constant f16[96,9] ?
        %au = unpack %a %as f32 4 4608 512  %at = transpose %au [1,0]  %0 = dot %x %at  %1 = multiply %0 %small
        %bf = constant f32[416,48] ?  %b = quantize %bf %step %middle u8  %bs = constant f32[416,3] ?  %bz = constant f32[416,3] ?
        %bu = unpack %b %bs %bz f32 4 96 32  %bt = transpose %bu [1,0]  %2 = dot %1 %bt  %3 = multiply %2 %small
        %cf = constant f32[21,208] ?  %c = quantize %cf %step %middle u8  %cs = constant f32[21,1] ?
        %cu = unpack %c %cs f32 4 416 416  %ct = transpose %cu [1,0]  %4 = dot %3 %ct
        %y = concat %0 %4 1
        return "y" %y)",
     .precisions = {fp16, bf16},
     .families = {takes("weight_only/integer", kFromHopper)}},
    {.name = "one_row_of_outliers_and_zeros",
     .graph = R"(
        %x = input "x" f32[1,1792]  %w = constant f32[2048,16400] ?  %none = constant f32[] [0]
        %2 = multiply %x %x  %4 = multiply %2 %2  %8 = multiply %4 %4  %9 = multiply %8 %x
        %z = broadcast %none [1,256]  %r = concat %z %9 1  %y = dot %r %w
        return "y" %y)",
     .precisions = {fp16},
     .weight_type = DataType::int4,
     .families = {takes("weight_only/integer", kFromHopper),
                  declines("weight_only/integer", "sm_80 lacks TMA and clusters", {"sm_80"})}},
    {.name = "wide_weights_of_4_bits",
     .graph = R"(
        size m 2 7 13
        %x = input "x" f32[m,256]  %w = constant f32[256,19001] ?  %y = dot %x %w
        return "y" %y)",
     .precisions = {fp16},
     .weight_type = DataType::int4,
     .families = {takes("weight_only/streaming", kFromAmpere)}},
    {.name = "weights_of_4_bits_in_many_tiles",
     .graph = R"(
        %x = input "x" f32[8500,128]  %w = constant f32[128,504] ?  %y = dot %x %w
        return "y" %y)",
     .precisions = {fp16},
     .weight_type = DataType::int4,
     .families = {takes("weight_only/wgmma", kHopper), takes("gemm/wgmma", kHopper)}},
    {.name = "long_weights_of_4_bits",
     .graph = R"(
        size m 12 30 64
        %x = input "x" f32[m,11008]  %w = constant f32[11008,72] ?  %y = dot %x %w
        return "y" %y)",
     .precisions = {fp16},
     .weight_type = DataType::int4,
     .families = {takes("weight_only/wgmma", kHopper),
                  declines("weight_only", "M = 30 is too many rows to beat wgmma", kHopper)}},
    {.name = "other_blocks_of_weights",
     .graph = R"(
        %x = input "x" f32[5,1536]  %step = constant f32[] [0.0004]  %middle = constant f32[] [128]
        %af = constant f32[96,768] ?  %a = quantize %af %step %middle u8  %as = constant f16[96,3] ?
        %au = unpack %a %as f32 4 1536 512  %at = transpose %au [1,0]  %0 = dot %x %at
        %bf = constant f32[96,96] ?  %b = quantize %bf %step %middle u8  %bs = constant f32[96,6] ?
        %bu = unpack %b %bs f32 8 96 16  %bt = transpose %bu [1,0]  %1 = multiply %0 %step  %2 = dot %1 %bt
        %cf = constant f32[40,96] ?  %c = quantize %cf %step %middle u8  %cs = constant f32[40,2] ?
        %cu = unpack %c %cs f32 8 96 48  %ct = transpose %cu [1,0]  %3 = multiply %2 %step  %4 = dot %3 %ct
        %y = concat %0 %4 1
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("weight_only/streaming", kGpus), takes("weight_only/wgmma", kHopper),
                  declines("weight_only/wgmma",
                           "a block has 48 weights, which is not a power of two", kHopper)}},
    {.name = "packed_table",
     .graph = R"(
        %ids = input "ids" i64[2,5]  %t = constant f32[1100,64] ?  %y = gather %t %ids 0
        return "y" %y)",
     .precisions = {fp16},
     .weight_type = DataType::int8,
     .families = {takes("elementwise", kGpus)}},
    {.name = "imported_weights",
     .graph = R"(
        %x = input "x" f32[3,128]  %step = constant f32[] [0.001]  %none = constant f32[] [0]
        %wf = constant f32[128,64] ?  %wq = quantize %wf %step %none e4m3fn  %w = dequantize %wq %step %none
        %cf = constant f32[24,32] ?  %middle = constant f32[] [128]  %c = quantize %cf %step %middle u8  %s = constant f16[24,2] ?  %z = constant f32[24,2] ?
        %u = unpack %c %s %z f32 4 64 32  %v = transpose %u [1,0]  %0 = dot %x %w  %y = dot %0 %v
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("weight_only", kAllTargets)}},
});

}  // namespace
}  // namespace taut::tests
