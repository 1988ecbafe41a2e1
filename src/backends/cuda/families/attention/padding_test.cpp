// Packed tokens, through attention and through the matmuls and norms around it.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

// Some sequences have holes, and some are hidden whole. Values with a mean of 0 would cancel, and
// leave little but their rounding.
constexpr const char* kEncoder = R"(
    size b 1 3 5  size s 2 150 200
    %x = input "x" f32[b,s,64]  %some = input "some" bool[b,s]  %any = input "any" bool[b,1]
    %zero = constant f32[] [0]  %low = constant f32[] [-3.4028235e38]
    %w = constant f32[64,192] ?  %o = constant f32[64,64] ?  %u = constant f32[64,72] ?
    %m = bit_and %some %any  %m4 = reshape %m [b,1,1,s]  %bias = select %m4 %zero %low
    %p = dot %x %w  %p5 = reshape %p [b,s,3,2,32]  %t = transpose %p5 [2,0,3,1,4]
    %q5 = slice %t [0,0,0,0,0] [1,1,1,1,1] [1,b,2,s,32]  %q = reshape %q5 [b,2,s,32]
    %k5 = slice %t [1,0,0,0,0] [1,1,1,1,1] [1,b,2,s,32]  %k = reshape %k5 [b,2,s,32]
    %v5 = slice %t [2,0,0,0,0] [1,1,1,1,1] [1,b,2,s,32]  %v4 = reshape %v5 [b,2,s,32]
    %quarter = constant f32[] [0.25]  %v = add %v4 %quarter
    %a = attention %q %k %v %bias 0.5 )";
constexpr const char* kLayersAfter = R"(
    %at = transpose %a [0,2,1,3]  %ar = reshape %at [b,s,64]  %d = dot %ar %o  %r = add %d %x
    %n = normalize %r [2] 1e-05 true  %e = dot %n %u  %h = gelu %e )";

const bool kRegistered = register_cases({
    {.name = "packed_tokens_and_their_mean",
     .graph = std::string(kEncoder) + "false" + kLayersAfter + R"(
        %m3 = reshape %m [b,s,1]  %f = cast %m3 f32  %g = add %h %quarter
        %kept = multiply %g %f  %y = reduce %kept sum [1]
        return "y" %y)",
     .precisions = {tf32, fp16},
     .families = {takes("attention/wgmma", kHopper, {fp16}), takes("gemm/wgmma", kHopper),
                  declines("vendor/cublaslt", "it cannot skip padding", kHopper)}},
    {.name = "packed_tokens_and_sparse_weights",
     .graph = std::string(kEncoder) + R"(false
        %at = transpose %a [0,2,1,3]  %ar = reshape %at [b,s,64]  %up = constant f32[64,256] ?
        %down = constant f32[256,128] ?2:4  %d = dot %ar %up  %r = relu %d  %e = dot %r %down
        %y = slice %e [0,0,0] [1,1,1] [b,1,128]
        return "y" %y)",
     .precisions = {fp16},
     .families = {takes("sparse", kHopper),
                  declines("vendor/cublaslt", "it cannot skip padding", kHopper)}},
    {.name = "packed_causal_tokens_and_the_last",
     .graph = std::string(kEncoder) + "true" + kLayersAfter + R"(
        %y = slice %h [0,s-1,0] [1,1,1] [b,1,72]
        return "y" %y)",
     .precisions = {fp16},
     .families = {declines("vendor/cudnn", "it cannot skip padding", kHopper)}},
});

const bool kRegisteredIn8Bits = register_quantized_cases({
    {.name = "packed_tokens_in_8_bits",
     .graph = std::string(kEncoder) + "false" + kLayersAfter + R"(
        %y = slice %h [0,0,0] [1,1,1] [b,1,72]
        return "y" %y)",
     .precisions = {int8},
     .families = {takes("gemm/wgmma", kHopper),
                  declines("gemm/mma", "it cannot skip padding", kHopper)}},
});

}  // namespace
}  // namespace taut::tests
