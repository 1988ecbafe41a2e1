// Sorts of every type of key, in one run and with merges, and top-k.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "sorts",
     .graph = R"(
        size n 0 70 5000
        %x = input "x" f32[3,n]  %i = input "i" i8[n,5]  %r = round %x  %l = log %x  %h = cast %x f16
        %a = sort %r false  %b = sort %l true  %c = sort %i true  %d = sort %h false
        return "a" %a "b" %b "c" %c "d" %d)",
     .precisions = {fp32},
     .families = {takes("select", kAllTargets)}},
    {.name = "long_sort",
     .graph = R"(
        %x = input "x" i64[2,70001]  %f = input "f" f32[2,9001]  %l = log %f  %r = round %l
        %y = sort %x false  %z = sort %r true  return "y" %y "z" %z)",
     .precisions = {fp32},
     .families = {takes("select", kAllTargets)}},
    // Rounding makes ties and minus zeros, and the logarithm NaNs.
    {.name = "top_k",
     .graph = R"(
        size n 3 300 300
        %x = input "x" f32[3,n]  %i = input "i" i8[2,n,3]  %s = input "s" f16[9,7,5]  %r = round %x  %l = log %x
        %a = top_k %r 1 3 false  %b = top_k %l 1 n true  %c = top_k %i 1 2 true  %d = top_k %s 1 4 true
        return "a" %a "b" %b "c" %c "d" %d)",
     .precisions = {fp32},
     .families = {takes("select", kAllTargets)}},
    {.name = "top_k_of_long_rows",
     .graph = R"(
        %x = input "x" f32[1,81001]  %r = round %x  %a = top_k %x 1 50 true  %b = top_k %r 1 5000 true
        return "a" %a "b" %b)",
     .precisions = {fp32},
     .families = {takes("select", kAllTargets)}},
});

}  // namespace
}  // namespace taut::tests
