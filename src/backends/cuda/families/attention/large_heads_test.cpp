// The heads whose tiles come closest to the 99 KB of shared memory of the smaller GPUs.
#include "device/cases.h"

namespace taut::tests {
namespace {

const bool kRegistered = register_cases({
    {.name = "heads_that_fill_shared_memory",
     .graph = R"(
        %q = input "q" f32[1,2,70,256]  %k = input "k" f32[1,2,70,256]  %v = input "v" f32[1,2,70,256]
        %y = attention %q %k %v 0.2 false
        return "y" %y)",
     .precisions = {Precision::fp16},
     .families = {takes("attention/mma", kFromAmpere)}},
});

}  // namespace
}  // namespace taut::tests
