// Cumulative sums and products, and the positions of true elements.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "running_totals",
     .graph = R"(
        size n 0 300 9001
        %x = input "x" f32[3,n]  %i = input "i" i32[n,7]  %e = abs %x  %a = prefix %e sum  %b = prefix %i product
        return "a" %a "b" %b)",
     .families = {takes("scan", kAllTargets)}},
    {.name = "true_positions",
     .graph = R"(
        size n 0 3001 3001
        %x = input "x" bool[3,n]  %a = nonzero %x 7000  %b = nonzero %x 3000
        return "a" %a "b" %b)",
     .precisions = {fp32},
     .families = {takes("scan", kAllTargets)}},
});

}  // namespace
}  // namespace taut::tests
