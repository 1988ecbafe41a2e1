// The CPU's loop kernel, at sizes where its tiles have several rows and its domain is split.
#include "builder/pipeline.h"
#include "device/devices.h"
#include "plan/access.h"
#include "reference/evaluate.h"

namespace taut::tests {
namespace {

/// Compares a plan with the reference evaluator at each length n, and returns its kernels' names.
std::string check_on_cpu(const std::string& text, const Shape& lengths) {
  const auto original = parse_graph(text);
  const auto graph = parse_graph(text);
  builder::ProgressReporter progress({});
  builder::optimize(*graph, {}, progress);
  plan::Contents contents = builder::make_portable(*graph, {});
  builder::add_targets(contents, Device::cpu(), {}, progress);
  Context context = Engine(PlanAccess::make(contents), Device::cpu()).create_context();
  const ir::Value x = original->inputs()[0];
  for (const int64_t n : lengths) {
    const Tensor input = random_tensor(x.element(), evaluate(x.shape(), {{x.size(0), n}}), 1);
    EXPECT_TRUE(is_close(context.run({{"x", input}}).at("y"),
                         reference::evaluate(*original, {input})[0], 1e-5))
        << "n = " << n;
  }
  const auto program = from_bytes<plan::Program>(contents.targets[0].program);
  return join(transformed(program.routines, [](const auto& r) { return r.variants.back().name; }),
              ", ");
}

TEST(CpuLoops, SplitAtTheBordersOfConcatenationsAndPads) {
  check_on_cpu(R"(size n 0 300 999  %x = input "x" f32[n,7,24]  %fill = constant f32[] [3]
    %a = slice %x [0,0,23] [1,1,-2] [n,7,9]  %b = slice %x [0,0,5] [1,1,1] [n,7,1]
    %c = concat %a %x %b %a 2  %p = pad %c %fill [0,2,-1] [0,1,4]  %y = tanh %p  return "y" %y)",
               {0, 1, 301, 999});
}

TEST(CpuLoops, ShuffleAndGatherAlongShortRows) {
  check_on_cpu(
      R"(size n 0 70 99  %x = input "x" f32[n,2,29]  %k = constant i64[9] [57,0,-1,8,8,30,2,41,9]
    %t = transpose %x [0,2,1]  %r = reshape %t [n,58]  %g = gather %r %k 1  %c = concat %g %r 1
    %y = exp %c  return "y" %y)",
      {0, 1, 71});
}

TEST(CpuLoops, ReduceSeveralShortRowsInATile) {
  check_on_cpu(R"(size n 0 50 99  %x = input "x" f32[n,3,19]  %s = softmax %x [2]
    %m = normalize %x [2] 0.00001 true  %p = reduce %x product [0,2]  %a = add %s %m  %y = add %a %p
    return "y" %y)",
               {0, 1, 53});
}

TEST(CpuLoops, ReduceTheColumnsOfATile) {
  check_on_cpu(R"(size n 1 50 5000  %x = input "x" f32[n,19]  %s = softmax %x [0]
    %m = reduce %x min [0]  %y = add %s %m  return "y" %y)",
               {1, 31, 32, 53, 54, 107, 4999});
}

TEST(CpuLoops, ReadAtPositionsThatMixTheAxes) {
  check_on_cpu(R"(size n 1 300 600  %x = input "x" f32[n,11]  %i = iota n  %row = reshape %i [n,1]
    %column = reshape %i [1,n]  %d = subtract %column %row  %zero = constant i64[1,1] [0]
    %ten = constant i64[1,1] [10]  %low = max %d %zero  %near = min %low %ten
    %p = multiply %row %column  %far = remainder %p %ten  %a = gather %x %row %near 0
    %b = gather %x %column %far 0  %y = add %a %b  return "y" %y)",
               {1, 7, 8, 257, 600});
}

TEST(CpuLoops, SelectByComparisonsThatHaveOneUserOrSeveral) {
  check_on_cpu(
      R"(size n 0 50 99  %x = input "x" f32[n,37]  %m = reduce %x min [1]  %z = constant f32[1,1] [0]
    %e = exp %x  %below = less %x %z  %a = select %below %e %x  %least = less_equal %x %m
    %b = select %least %z %a  %f = cast %least f32  %y = add %b %f  return "y" %y)",
      {0, 1, 53});
}

TEST(CpuLoops, ReadNothingAlongAnEmptyAxis) {
  check_on_cpu(R"(size n 0 2 9  %x = input "x" f32[n,5]  %t = transpose %x [1,0]  %p = prefix %t sum
    %u = transpose %p [1,0]  %r = reshape %u [1,5*n]  %f = slice %r [0,5*n-1] [1,-1] [1,5*n]
    %e = tanh %f  %y = reduce %e sum [1]  return "y" %y)",
               {0, 3});
}

TEST(CpuLoops, ReduceInterleavedOrLongRowsInTwoStages) {
  EXPECT_EQ(check_on_cpu(R"(size n 1 3000 4000  %x = input "x" f32[n,8,4]
    %y = normalize %x [0,2] 0.00001 true  return "y" %y)",
                         {1, 70, 3001}),
            "two-stage reduction");
  EXPECT_EQ(check_on_cpu(R"(size n 0 70000 99999  %x = input "x" f32[n]
    %y = softmax %x [0]  return "y" %y)",
                         {0, 5, 70001}),
            "two-stage reduction");
}

}  // namespace
}  // namespace taut::tests
