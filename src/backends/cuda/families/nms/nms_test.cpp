// Non-maximum suppression.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    // Most boxes are inside out, and so survive. That takes several batches.
    {.name = "nms_of_shared_boxes",
     .graph = R"(
        size n 0 1500 1500
        %b = input "b" f32[1,1,n,4]  %s = input "s" f32[1,2,n]  %c = constant f32[] [-0.9]  %e = less %c %s
        %t = constant f32[] [0.1]  %y = nms %b %s %e %t 1100 n false false
        return "y" %y)",
     .precisions = {fp32},
     .families = {takes("nms", kAllTargets)}},
    // The scores have ties, and some boxes are NaN.
    {.name = "nms_with_classes_and_limits",
     .graph = R"(
        %x = input "x" f32[2,2,200,4]  %r = input "r" f32[2,2,200]  %e = input "e" bool[2,2,200]  %c = input "c" i32[2,2,200]
        %o = constant f32[1,1,1,4] [0.99,0.99,4,4]  %p = add %x %o  %b = sqrt %p  %s = round %r
        %t = constant f32[] [0.5]  %l = constant i64[] [9]
        %y = nms %b %s %e %t %c 70 60 true false  %z = nms %b %s %e %t %c %l 12 200 true true
        return "y" %y "z" %z)",
     .families = {takes("nms", kAllTargets)}},
});

}  // namespace
}  // namespace taut::tests
