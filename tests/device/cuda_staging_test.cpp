// New addresses for inputs and outputs must never force a CUDA graph to be captured again.
#include "backends/cuda/run/steps.h"
#include "builder/assemble.h"
#include "builder/tuning/tuner.h"
#include "device/devices.h"
#include "device/harness.h"
#include "reference/evaluate.h"
#include "runtime/schedule.h"

namespace taut::tests {
namespace {

/// Each is one contraction that reads an input and writes the output.
std::vector<CaseInPrecision> cases_on_callers_memory() {
  const std::vector<Precision> half{Precision::fp16};
  return in_each_precision({
      {"matmul_with_a_residual", R"(%x = input "x" f16[520,256]  %r = input "r" f16[520,256]
        %w = constant f16[256,256] ?  %d = dot %x %w  %e = cast %r f32  %s = add %d %e  %y = cast %s f16
        return "y" %y)",
       half},
      {"matmul_into_float32", R"(%x = input "x" f16[300,128]  %w = constant f16[128,136] ?
        %b = constant f32[1,136] ?  %d = dot %x %w  %y = add %d %b  return "y" %y)",
       half},
      {"matmul_of_two_views",
       R"(%x = input "x" f32[3,160,192]  %a = slice %x [1,0,64] [1,1,1] [2,160,128]
        %k = input "k" f32[1,144,128]  %t = transpose %k [0,2,1]  %b = broadcast %t [2,128,144]
        %y = dot %a %b  return "y" %y)",
       {Precision::fp32, Precision::tf32}},
      {"weight_only",
       R"(%x = input "x" f32[200,256]  %w = constant f32[256,128] ?
        %y = dot %x %w  return "y" %y)",
       {Precision::fp32},
       DataType::int8},
      {"convolution", R"(%x = input "x" f16[2,13,11,64]  %t = transpose %x [0,3,1,2]
        %w = constant f16[64,64,3,3] ?  %c = conv %t %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %y = relu %c
        return "y" %y)",
       half},
      {"attention", R"(%q = input "q" f16[2,4,130,64]  %k = input "k" f16[2,4,130,64]
        %y = attention %q %k %k 0.125 false  return "y" %y)",
       half},
  });
}

/// The buffers of a step that calls a library.
std::vector<int> library_buffers(const plan::Step& step) {
  if (step.kind == cuda::CublasStep::kKind) {
    const auto s = from_bytes<cuda::CublasStep>(step.payload);
    return {s.matmul.left.buffer, s.matmul.right.buffer, s.epilogue.bias, s.epilogue.residual,
            s.epilogue.result};
  }
  if (step.kind == cuda::CudnnConvolutionStep::kKind) {
    const auto s = from_bytes<cuda::CudnnConvolutionStep>(step.payload);
    return {s.convolution.input, s.convolution.weights, s.epilogue.bias, s.epilogue.residual,
            s.epilogue.result};
  }
  const auto s = from_bytes<cuda::CudnnAttentionStep>(step.payload);
  return {s.attention.query.buffer, s.attention.key.buffer, s.attention.value.buffer, s.result};
}

class Staging : public testing::TestWithParam<CaseInPrecision> {};

TEST_P(Staging, KeepsLibrariesOffTheCallersMemoryAndCostsOwnKernelsNothing) {
  const CompiledCase compiled =
      compile_every_candidate(GetParam(), {"sm_90", nullptr, GetParam().precision});
  ASSERT_EQ(compiled.fusions.size(), 1);
  const builder::Problem problem = builder::make_problem(*compiled.fusions[0].node, {});
  const int buffers = length(problem.is_weight) + length(problem.fusion.destinations);
  int library_steps = 0;
  for (const plan::Variant& variant : compiled.fusions[0].variants) {
    SCOPED_TRACE(variant.name);
    const int before = library_steps;
    for (const plan::Step& step : variant.steps) {
      if (step.kind == cuda::KernelStep::kKind) continue;
      ++library_steps;
      for (const int buffer : library_buffers(step)) {
        EXPECT_FALSE(contains(problem.callers_buffers, buffer));
        EXPECT_LT(buffer, buffers + length(variant.scratch_bytes));
      }
    }
    EXPECT_EQ(variant.name.find("staging") != std::string::npos, library_steps > before);
  }
  EXPECT_GT(library_steps, 0);
}

INSTANTIATE_TEST_SUITE_P(For, Staging, testing::ValuesIn(cases_on_callers_memory()),
                         [](const auto& test) { return case_name(test.param); });

class Rebinding : public testing::TestWithParam<std::tuple<Device, CaseInPrecision>> {};

TEST_P(Rebinding, EveryCandidateFollowsNewAddressesInOneGraph) {
  const Device device = std::get<0>(GetParam());
  const CaseInPrecision& tested = std::get<1>(GetParam());
  const runtime::Backend& backend = runtime::backend_for(device);
  CompiledCase compiled = compile_every_candidate(
      tested, {backend.info().architecture, &backend, tested.precision, !is_under_racecheck()});
  ASSERT_EQ(compiled.fusions.size(), 1);
  const std::vector<plan::Variant> variants = compiled.fusions[0].variants;
  const builder::Split fused = builder::split_into_segments(std::move(compiled.fused));
  builder::WeightTable weights;
  plan::Program program = assemble(fused, {{{0, variants, {{{}}}}}, {0}}, weights);
  const runtime::Executable executable(std::move(program), weights.weights(), device);
  const auto queue = backend.create_queue({});

  // Two sets of inputs and the output that they give.
  const ir::Graph& graph = *fused.segments[0];
  std::vector<std::vector<Tensor>> runs;
  for (unsigned seed = 0; runs.size() < 2;) {
    const auto inputs = transformed(graph.inputs(), [&](ir::Value input) {
      return random_tensor(input.element(), evaluate(input.shape(), {}), ++seed);
    });
    runs.push_back(concatenated(inputs, reference::evaluate(graph, inputs)));
  }

  for (int variant = 0; variant < length(variants); ++variant) {
    SCOPED_TRACE(variants[variant].name);
    runtime::Schedule schedule(executable, {}, 0, {variant});
    const runtime::Memory arena = backend.allocate(schedule.arena_bytes());
    std::vector<runtime::Memory> kept;  // so that no address comes back
    for (int run = 0; run < length(runs); ++run) {
      // The second time, the memory has the least alignment that a caller may give.
      const int64_t offset = run * runtime::kCallerAlignment;
      const std::vector<void*> ports = transformed(runs[run], [&](const Tensor& tensor) {
        return runtime::offset_by(
            kept.emplace_back(backend.allocate(offset + tensor.bytes())).get(), offset);
      });
      Tensor got(runs[run].back().type(), runs[run].back().shape());
      for (int i = 0; i < length(ports); ++i) {
        const Tensor& contents = i + 1 < length(ports) ? runs[run][i] : got;
        backend.copy(ports[i], contents.data(), contents.bytes());
      }
      schedule.bind(arena.get(), ports);
      if (run == 0) schedule.capture(*queue);
      EXPECT_EQ(schedule.is_captured(), device.kind == DeviceKind::cuda);
      schedule.run(*queue, queue->stream(), {.may_capture = true});
      queue->wait();
      backend.copy(got.data(), ports.back(), got.bytes());
      EXPECT_TRUE(
          is_close(got, runs[run].back(), tested.precision == Precision::fp32 ? 1e-5 : 3e-3));
      EXPECT_EQ(queue->take_fault(), 0);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Rebinding,
                         testing::Combine(testing::ValuesIn(devices()),
                                          testing::ValuesIn(cases_on_callers_memory())),
                         device_and_case_name);

}  // namespace
}  // namespace taut::tests
