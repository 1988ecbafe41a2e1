// Fourier transforms, with every radix.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    // The first has enough work to be computed in float32, and the second is in float64.
    {.name = "fourier_transforms",
     .graph = R"(
        size n 0 3 15
        %x = input "x" f32[n,400,1]  %z = input "z" f32[2,n,24,2]  %a = fft %x 201 false  %b = fft %z 24 true
        return "a" %a "b" %b)",
     .precisions = {fp32},
     .families = {takes("fft", kGpus)}},
    {.name = "long_fourier_transform",
     .graph = R"(
        %x = input "x" f32[2,2048,2]  %y = fft %x 2048 false  return "y" %y)",
     .precisions = {fp32},
     .families = {takes("fft", kGpus)},
     .is_loop_on_cpu = true},
});

}  // namespace
}  // namespace taut::tests
