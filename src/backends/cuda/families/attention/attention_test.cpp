// Attention with every kind of mask, head size and grouping.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "self_attention_with_padding",
     .graph = R"(
        size b 0 2 3  size s 1 77 200
        %x = input "x" f32[b,s,3,2,64]  %m = input "m" bool[b,1,1,s]  %zero = constant f32[] [0]  %low = constant f32[] [-3.4028235e38]
        %h = sin %x  %t = transpose %h [2,0,3,1,4]  %bias = select %m %zero %low
        %q5 = slice %t [0,0,0,0,0] [1,1,1,1,1] [1,b,2,s,64]  %q = reshape %q5 [b,2,s,64]
        %k5 = slice %t [1,0,0,0,0] [1,1,1,1,1] [1,b,2,s,64]  %k = reshape %k5 [b,2,s,64]
        %v5 = slice %t [2,0,0,0,0] [1,1,1,1,1] [1,b,2,s,64]  %v = reshape %v5 [b,2,s,64]
        %y = attention %q %k %v %bias 0.5 false
        return "y" %y)",
     .precisions = {fp32, tf32, fp16, bf16},
     .families = {takes("attention/wgmma", kHopper, {fp16, bf16}),
                  takes("attention/mma", kFromAmpere), takes("attention/mma", {"sm_75"}, {fp16}),
                  takes("attention", kCpu),
                  declines("attention/mma", "the tensor cores of sm_75 do not take float32",
                           {"sm_75"}, {fp32}),
                  declines("attention/wgmma", "it takes 16-bit floats, not float32", kHopper,
                           {fp32})}},
    {.name = "causal_attention",
     .graph = R"(
        %q = input "q" f32[2,3,150,32]  %k = input "k" f32[2,3,150,32]  %v = input "v" f32[2,3,150,32]
        %y = attention %q %k %v 0.7 true
        return "y" %y)",
     .families = {takes("attention/wgmma", kHopper, {fp16}), takes("attention/mma", kFromAmpere),
                  takes("vendor/cudnn", kGpus, {fp16})}},
    {.name = "attention_over_a_cache",
     .graph = R"(
        size s 1 3 70  size t 0 131 140
        %q = input "q" f32[1,2,s,128]  %k = input "k" f32[1,2,t,128]  %v = input "v" f32[1,2,t,128]
        %y = attention %q %k %v 0.3 true
        return "y" %y)",
     .families = {takes("attention/mma", kFromAmpere),
                  declines("attention/wgmma",
                           "the number of keys, t, may be 0, which TMA does not take", kHopper,
                           {fp16})}},
    {.name = "decoding_with_grouped_heads",
     .graph = R"(
        size s 1 2 7  size t 0 1100 1300
        %q = input "q" f32[2,6,s,64]  %k = input "k" f32[2,2,t,64]  %v = input "v" f32[2,2,t,64]
        %y = attention %q %k %v 0.3 true
        return "y" %y)",
     .precisions = {fp32, fp16},
     .families = {takes("attention/decoding", kGpus)}},
    {.name = "decoding_with_masks",
     .graph = R"(
        %q = input "q" f32[3,4,1,40]  %k = input "k" f32[3,4,544,40]  %v = input "v" f32[3,4,544,24]
        %m = input "m" bool[3,1,1,544]  %rows = input "rows" bool[3,4,1,1]  %slopes = input "slopes" f32[1,4,1,544]
        %zero = constant f32[] [0]  %low = constant f32[] [-3.4028235e38]  %none = constant f32[] [-inf]
        %by_key = select %m %slopes %low  %by_row = select %rows %zero %none
        %a = attention %q %k %v %by_key 0.5 false cap 2  %x = tanh %a
        %y = attention %q %k %v %by_row 0.5 false
        return "x" %x "y" %y)",
     .precisions = {fp16},
     .families = {takes("attention/decoding", kGpus)}},
    {.name = "attention_with_a_full_bias",
     .graph = R"(
        %q = input "q" f32[2,2,19,40]  %k = input "k" f32[2,2,70,40]  %v = input "v" f32[2,2,70,24]  %bias = input "bias" f32[1,2,19,70]
        %a = attention %q %k %v %bias 0.5 false  %y = tanh %a
        return "y" %y)",
     .families = {takes("attention/mma", kGpus, {fp16}),
                  takes("attention/wgmma", kHopper, {fp16})}},
    {.name = "attention_with_hidden_rows",
     .graph = R"(
        %q = input "q" f32[2,1,20,16]  %k = input "k" f32[2,1,9,16]  %m = input "m" bool[2,1,20,1]
        %zero = constant f32[] [0]  %none = constant f32[] [-inf]  %bias = select %m %zero %none
        %y = attention %q %k %k %bias 1 false
        return "y" %y)",
     .families = {takes("attention/mma", kFromAmpere)}},
    {.name = "attention_with_selects",
     .graph = R"(
        %q = input "q" f32[3,2,70,32]  %k = input "k" f32[3,2,90,32]  %v = input "v" f32[3,2,90,32]
        %keys = input "keys" bool[3,1,1,90]  %rows = input "rows" bool[3,1,70,1]  %big = constant f32[] [1000]
        %zero = constant f32[] [0]  %low = constant f32[] [-1e7]  %none = constant f32[] [-inf]
        %large = multiply %q %big  %all = broadcast %low [3,1,1,90]  %by_key = select %keys %zero %low  %by_row = select %rows %zero %none
        %x = attention %large %k %v %all 1 false hiding -5e6
        %y = attention %q %k %v %by_key 0.5 true hiding -5e6
        %z = attention %q %k %v %by_row 0.5 false hiding -1e30 unguarded
        return "x" %x "y" %y "z" %z)",
     .families = {takes("attention/wgmma", kHopper, {fp16}), takes("attention/mma", kFromAmpere)}},
    {.name = "heads_of_96",
     .graph = R"(
        %q = input "q" f32[1,2,70,80]  %k = input "k" f32[1,2,150,80]  %v = input "v" f32[1,2,150,96]
        %y = attention %q %k %v 0.4 false
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("attention/wgmma", kHopper, {fp16}),
                  takes("attention/mma", kGpus, {fp16})}},
    {.name = "grouped_heads",
     .graph = R"(
        size s 1 90 300
        %q = input "q" f32[2,6,s,128]  %k = input "k" f32[2,2,s,128]  %v = input "v" f32[2,2,s,128]
        %y = attention %q %k %v 0.3 true
        return "y" %y)",
     .families = {takes("attention/wgmma", kHopper, {fp16}), takes("attention/mma", kFromAmpere)}},
    {.name = "many_tiles_with_a_mask",
     .graph = R"(
        %q = input "q" f32[30,5,200,32]  %k = input "k" f32[30,1,270,32]  %m = input "m" bool[30,1,1,70]
        %zero = constant f32[] [0]  %none = constant f32[] [-inf]  %tail = select %m %zero %none  %bias = pad %tail %zero [0,0,0,200] [0,0,0,0]
        %y = attention %q %k %k %bias 0.5 false
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("attention/wgmma", kHopper, {fp16}), takes("attention/mma", kGpus, {fp16}),
                  declines("vendor/cudnn", "it is not used with a bias or a mask", kGpus)}},
    // At every block of keys, once after several, in some rows only, and after masked keys.
    {.name = "scores_that_rise",
     .graph = R"(
        %q = input "q" f32[1,2,200,64]  %k = input "k" f32[1,2,900,64]  %i = iota 900
        %f = cast %i f32  %position = reshape %f [1,1,1,900]  %slopes = constant f32[1,2,1,1] [0.3,0.02]
        %alibi = multiply %position %slopes  %x = attention %q %k %k %alibi 0.125 false
        %along = reshape %f [1,1,900,1]  %rate = constant f32[] [0.01]  %ramp = multiply %along %rate  %growth = floor %ramp
        %ones = sign %q  %signs = sign %k  %large = multiply %signs %growth  %y = attention %ones %large %k 0.25 false
        %m = input "m" bool[1,1,1,300]  %none = constant f32[] [-inf]  %far = constant f32[] [-200]
        %tail = select %m %far %none  %bias = pad %tail %none [0,0,0,600] [0,0,0,0]
        %z = attention %q %k %k %bias 0.125 false
        return "x" %x "y" %y "z" %z)",
     .precisions = {fp16, bf16},
     .families = {takes("attention/wgmma", kHopper)}},
    {.name = "many_heads",
     .graph = R"(
        %q = input "q" f32[9,12,197,64]  %k = input "k" f32[9,12,37,64]  %y = attention %q %k %k 0.5 false
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("attention/wgmma", kHopper, {fp16}),
                  takes("attention/mma", kGpus, {fp16})}},
    {.name = "odd_and_large_heads",
     .graph = R"(
        %q = input "q" f32[1,2,11,13]  %k = input "k" f32[1,2,35,13]  %v = input "v" f32[1,2,35,7]
        %a = input "a" f32[1,1,18,256]  %b = input "b" f32[1,1,6,264]
        %x = attention %q %k %v 0.5 false  %y = attention %a %a %a 0.1 false  %z = attention %b %b %b 0.1 true
        return "x" %x "y" %y "z" %z)",
     .families = {takes("attention/mma", kFromAmpere, {fp16}), takes("attention/scalar", kGpus),
                  takes("attention/wgmma", kHopper, {fp16}),
                  declines("attention/mma", "the head sizes 13 and 7 must be multiples of 8",
                           kFromAmpere)}},
    {.name = "padded_heads",
     .graph = R"(
        %q = input "q" f32[3,4,203,36]  %k = input "k" f32[3,2,211,36]  %v = input "v" f32[3,2,211,33]
        %y = attention %q %k %v 0.2 false
        return "y" %y)",
     .families = {takes("attention/mma", kFromAmpere), takes("attention/wgmma", kHopper, {fp16})}},
    {.name = "heads_of_512",
     .graph = R"(
        %q = input "q" f32[1,2,70,512]  %k = input "k" f32[1,1,110,512]  %v = input "v" f32[1,1,110,496]  %bias = input "bias" f32[1,2,1,110]
        %y = attention %q %k %v %bias 0.1 false
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("attention/wgmma", kHopper),
                  declines("attention/mma", "the head size 512 is more than 256", kHopper)}},
    {.name = "decomposed_position_bias",
     .graph = R"(
        %q = input "q" f32[2,3,192,32]  %k = input "k" f32[2,3,192,32]
        %rows = input "rows" f32[2,3,192,12,1]  %columns = input "columns" f32[2,3,192,1,16]
        %sum = add %rows %columns  %bias = reshape %sum [2,3,192,192]
        %y = attention %q %k %k %bias 0.5 false
        return "y" %y)",
     .families = {takes("attention/wgmma", kHopper, {fp16}), takes("attention/mma", kFromAmpere)}},
    {.name = "relative_positions_under_a_soft_cap",
     .graph = R"(
        size s 1 37 75
        %q = input "q" f32[1,2,s,16]  %k = input "k" f32[1,2,s,16]  %table = input "table" f32[2,9]
        %i = iota s  %row = reshape %i [s,1]  %key = reshape %i [1,s]  %distance = subtract %row %key
        %far = constant i64[] [8]  %size = abs %distance  %bucket = min %size %far
        %picked = gather %table %bucket 1  %bias = reshape %picked [1,2,s,s]
        %y = attention %q %k %k %bias 1 false cap 1.5
        return "y" %y)",
     .families = {takes("attention/wgmma", kHopper, {fp16}), takes("attention/mma", kFromAmpere)}},
    // The sequences are whole, padded on the right, padded on the left, and full of holes.
    {.name = "causal_mask_with_padding",
     .graph = R"(
        %q = input "q" f32[4,9,350,64]  %k = input "k" f32[4,1,350,64]  %m = input "m" bool[4,1,1,350]
        %i = iota 350  %row = reshape %i [1,1,350,1]  %key = reshape %i [1,1,1,350]  %before = less_equal %key %row
        %first = constant i64[4,1,1,1] [0,0,141,0]  %end = constant i64[4,1,1,1] [350,205,350,350]
        %started = less_equal %first %key  %open = less %key %end  %real = bit_and %started %open
        %whole = constant bool[4,1,1,1] [1,1,1,0]  %kept = bit_or %m %whole  %token = bit_and %real %kept
        %visible = bit_and %before %token  %zero = constant f32[] [0]  %low = constant f32[] [-3.4028235e38]
        %bias = select %visible %zero %low  %y = attention %q %k %k %bias 0.75 false
        return "y" %y)",
     .families = {takes("attention/wgmma", kHopper, {fp16}), takes("attention/mma", kFromAmpere)}},
    {.name = "sliding_window",
     .graph = R"(
        %q = input "q" f32[1,9,700,8]  %k = input "k" f32[1,1,700,8]  %m = input "m" bool[1,1,700,1]
        %i = iota 700  %row = reshape %i [1,1,700,1]  %key = reshape %i [1,1,1,700]
        %distance = subtract %row %key  %width = constant i64[] [90]  %size = abs %distance  %near = less %size %width
        %late = constant i64[] [200]  %is_late = less %late %row  %sees = bit_or %m %is_late  %visible = bit_and %near %sees
        %zero = constant f32[] [0]  %low = constant f32[] [-3.4028235e38]  %bias = select %visible %zero %low
        %y = attention %q %k %k %bias 0.5 false
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("attention/wgmma", kHopper), takes("attention/mma", kFromAmpere)}},
});

}  // namespace
}  // namespace taut::tests
