// Scatters with repeated targets, and with no updates. In a whole plan, the last is in place.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "scatters",
     .graph = R"(
        size u 0 40 3000
        %x = input "x" f32[9,5]  %f = input "f" f32[u]  %v = input "v" f32[u,5]  %three = constant f32[] [3]
        %s = multiply %f %three  %i = cast %s i64  %e = abs %v
        %a = scatter %x %i %v copy  %b = scatter %x %i %e add  %c = scatter %b %i %v max
        return "a" %a "c" %c)",
     .precisions = {fp32},
     .families = {takes("scatter", kAllTargets)}},
    // Its rows take two digits of a radix sort, and some updates miss them.
    {.name = "many_scattered_sums",
     .graph = R"(
        size u 0 9001 20000
        %x = input "x" f32[300,8]  %f = input "f" f32[u]  %v = input "v" f32[u,8]  %k = constant f32[] [400]
        %s = multiply %f %k  %i = cast %s i64  %y = scatter %x %i %v add  return "y" %y)",
     .precisions = {fp32},
     .families = {takes("scatter", kAllTargets)}},
});

}  // namespace
}  // namespace taut::tests
