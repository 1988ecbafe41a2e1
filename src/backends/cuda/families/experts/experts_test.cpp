// Grouped matmuls, from one row to several tiles for each expert.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

/// Two layers, as in a mixture: the second has a row for each choice. The choices are those of a
/// top-k, so that the experts get uneven numbers of rows.
constexpr const char* kTwoExpertLayers = R"(
    size m 1 9 300
    %x = input "x" f32[m,192]  %s = input "s" f32[m,5]  %c = top_k %s 1 2 true
    %w = constant f32[5,320,192] ?  %v = constant f32[5,37,320] ?
    %0 = grouped_matmul %x %w %c  %1 = silu %0  %2 = reshape %1 [2*m,320]  %d = reshape %c [2*m,1]
    %y = grouped_matmul %2 %v %d
    return "y" %y)";

// An input of integers holds 0 to 3.
const bool kRegistered = register_cases({
    {.name = "experts_in_two_layers",
     .graph = kTwoExpertLayers,
     .precisions = {fp32, tf32, fp16},
     .families = {takes("experts", kCpu), takes("experts/simt", kGpus, {fp32}),
                  takes("experts/mma", kGpus, {fp16}),
                  takes("experts/wgmma", kHopper, {tf32, fp16}),
                  declines("experts/wgmma", "2 rows for 5 experts do not repay copying them first",
                           kHopper, {fp16})}},
    {.name = "experts_repeated_unused_and_counted_from_the_end",
     .graph = R"(
        size m 0 11 47
        %x = input "x" f32[m,72]  %i = input "i" i64[m,3]  %two = constant i64[] [2]  %c = subtract %i %two
        %w = constant f32[7,50,72] ?  %y = grouped_matmul %x %w %c
        return "y" %y)",
     .precisions = {bf16},
     .families = {takes("experts", kCpu), takes("experts/mma", kGpus),
                  takes("experts/wgmma", kHopper)}},
    {.name = "experts_more_than_rows",
     .graph = R"(
        size m 2 60 130
        %x = input "x" f32[m,40]  %i = input "i" i64[m,4]  %w = input "w" f32[200,20,40]  %y = grouped_matmul %x %w %i
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("experts", kCpu), takes("experts/mma", kGpus)}},
    {.name = "experts_of_odd_sizes",
     .graph = R"(
        size t 1 2 40
        %x = input "x" f32[3,37]  %i = input "i" i64[3,t]  %w = constant f32[4,5,37] ?  %y = grouped_matmul %x %w %i
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("experts", kCpu), takes("experts/simt", kGpus),
                  declines("experts/mma",
                           "K = 37 elements of 2 bytes is not a multiple of 16 bytes", kGpus)}},
});

const bool kRegisteredQuantized = register_quantized_cases({
    {.name = "experts_of_4_bits",
     .graph = kTwoExpertLayers,
     .precisions = {fp32, fp16},
     .weight_type = DataType::int4,
     .families = {takes("experts", kCpu), takes("experts/simt", kGpus, {fp32}),
                  takes("experts/mma", kGpus, {fp16}), takes("experts/wgmma", kHopper, {fp16})}},
    {.name = "experts_of_8_bits",
     .graph = R"(
        size m 1 7 30
        %x = input "x" f32[m,80]  %i = input "i" i64[m,2]  %w = constant f32[4,24,80] ?  %y = grouped_matmul %x %w %i
        return "y" %y)",
     .precisions = {bf16},
     .weight_type = DataType::int8,
     .families = {takes("experts", kCpu), takes("experts/mma", kGpus)}},
    {.name = "experts_of_4_bits_and_odd_sizes",
     .graph = R"(
        %x = input "x" f32[5,67]  %i = input "i" i64[5,2]  %w = constant f32[4,9,67] ?  %y = grouped_matmul %x %w %i
        return "y" %y)",
     .precisions = {fp16},
     .weight_type = DataType::int4,
     .families = {takes("experts", kCpu), takes("experts/simt", kGpus)}},
});

}  // namespace
}  // namespace taut::tests
