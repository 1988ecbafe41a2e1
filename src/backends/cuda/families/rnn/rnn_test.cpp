// Recurrent layers.
#include "device/cases.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegistered = register_cases({
    {.name = "bidirectional_lstm",
     .graph = R"(
        size t 0 5 9  size n 1 3 53
        %x = input "x" f32[t,n,800]  %z = input "z" f32[t,n,800]  %h = input "h" f32[n,200]  %c = input "c" f32[n,200]
        %w = constant f32[200,800] ?  %r = constant f32[200,800] ?  %b = constant f32[800] ?
        %0 %1 %2 %3 %4 %5 = rnn %x %w %h %c %b %z %r %c %h %b "lstm" "bidirectional"
          ["sigmoid","tanh","tanh","sigmoid","tanh","tanh"] [0,0,0,0,0,0] [0,0,0,0,0,0] true true
        return "a" %0 "b" %1 "c" %2 "d" %3 "e" %4 "f" %5)",
     .precisions = {fp16},
     .families = {takes("rnn/grid", kGpus), takes("rnn/cluster", kHopper)},
     .is_loop_on_cpu = true},
    {.name = "reverse_gru_with_lengths",
     .graph = R"(
        size n 0 7 500
        %x = input "x" f32[6,n,111]  %h = input "h" f32[n,37]  %i = iota n  %k = constant i64[] [7]  %l = remainder %i %k
        %w = constant f32[37,111] ?  %b = constant f32[111] ?
        %0 %1 = rnn %x %w %h %b %l "gru" "reverse" ["sigmoid","tanh"] [0,0] [0,0] true true lengths linear_before_reset
        return "a" %0 "b" %1)",
     .families = {takes("rnn/cluster", kGpus),
                  declines("rnn/grid", "37 hidden units do not repay a trip to L2 in each step",
                           kGpus)},
     .is_loop_on_cpu = true},
    {.name = "lstm_in_clusters_of_each_size",
     .graph = R"(
        size n 1 5 11
        %x = input "x" f32[7,n,488]  %h = input "h" f32[n,122]  %c = input "c" f32[n,122]  %w = constant f32[122,488] ?
        %0 %1 %2 = rnn %x %w %h %c "lstm" "forward" ["sigmoid","tanh","tanh"] [0,0,0] [0,0,0] false true
        return "a" %0 "b" %1 "c" %2)",
     .precisions = {fp32, fp16},
     .families = {takes("rnn/cluster", kHopper), takes("rnn/grid", {"sm_80"})},
     .is_loop_on_cpu = true},
    {.name = "simple_rnn",
     .graph = R"(
        %x = input "x" f32[4,70,300]  %h = input "h" f32[70,300]
        %w = constant f32[300,300] ?
        %y = rnn %x %w %h "rnn" "forward" ["relu"] [0] [0] false false
        return "y" %y)",
     .precisions = {fp32},
     .families = {takes("rnn/grid", kGpus)},
     .is_loop_on_cpu = true},
    {.name = "gru_at_a_large_batch",
     .graph = R"(
        size n 0 250 300
        %x = input "x" f32[3,n,393]  %h = input "h" f32[n,131]  %w = constant f32[131,393] ?  %b = constant f32[393] ?
        %0 %1 = rnn %x %w %h %b "gru" "forward" ["sigmoid","tanh"] [0,0] [0,0] true true linear_before_reset
        return "a" %0 "b" %1)",
     .precisions = {tf32},
     .families = {takes("rnn/grid", kGpus)},
     .is_loop_on_cpu = true},
    {.name = "wide_bidirectional_rnn_with_lengths",
     .graph = R"(
        size n 0 19 70
        %x = input "x" f32[3,n,543]  %h = input "h" f32[n,543]  %i = iota n  %k = constant i64[] [4]  %l = remainder %i %k
        %w = constant f32[543,543] ?
        %0 %1 %2 %3 = rnn %x %w %h %x %w %h %l "rnn" "bidirectional" ["tanh","tanh"] [0,0] [0,0] false true lengths
        return "a" %0 "b" %1 "c" %2 "d" %3)",
     .precisions = {fp32, bf16},
     .families = {takes("rnn/grid", kGpus)},
     .is_loop_on_cpu = true},
});

}  // namespace
}  // namespace taut::tests
