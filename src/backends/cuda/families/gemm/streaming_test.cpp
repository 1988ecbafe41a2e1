// Matmuls of a few rows, with and without a prologue.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "decoding_layer",
     .graph = R"(
        size m 0 1 5
        %x = input "x" f32[m,1,328]  %g = constant f32[1,1,328] ?  %w = constant f32[328,1168] ?  %v = constant f32[584,328] ?
        %n = normalize %x [2] 1e-05 false  %s = multiply %n %g  %both = dot %s %w
        %a = slice %both [0,0,0] [1,1,1] [m,1,584]  %b = slice %both [0,0,584] [1,1,1] [m,1,584]
        %t = silu %a  %gated = multiply %t %b  %down = dot %gated %v  %y = add %down %x
        return "y" %y)",
     .precisions = {fp16, bf16},
     .families = {takes("gemm/streaming", kGpus), takes("gemm/wgmma", kHopper)}},
    {.name = "few_rows_by_many_columns",
     .graph = R"(
        size m 2 13 19
        %x = input "x" f32[m,1096]  %w = constant f32[1096,2731] ?  %b = constant f32[1,2731] ?
        %n = normalize %x [1] 1e-05 true  %p = dot %n %w  %y = add %p %b
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/streaming", kGpus)}},
    {.name = "few_rows_with_k_split_in_a_cluster",
     .graph = R"(
        size m 2 13 19
        %x = input "x" f32[m,2368]  %w = constant f32[2368,2731] ?  %r = input "r" f32[m,2731]
        %p = dot %x %w  %y = add %p %r
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("gemm/streaming", kGpus)}},
    {.name = "few_rows_in_whole_lines",
     .graph = R"(
        size m 1 2 3
        %x = input "x" f32[m,4096]  %w = constant f32[4096,2120] ?  %v = constant f32[4096,20] ?
        %n = normalize %x [1] 1e-05 false  %y = dot %n %w  %z = dot %x %v
        return "y" %y "z" %z)",
     .precisions = {fp16},
     .families = {takes("gemm/streaming", kGpus)}},
});

}  // namespace
}  // namespace taut::tests
