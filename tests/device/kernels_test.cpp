// Every candidate, not only the one that would win, against the reference evaluator.
#include "backends/cuda/run/steps.h"
#include "base/tensor.h"
#include "builder/chains.h"
#include "builder/pipeline.h"
#include "builder/tuning/trial.h"
#include "builder/tuning/trial_reference.h"
#include "builder/tuning/tuner.h"
#include "device/devices.h"
#include "device/harness.h"
#include "ir/fusion.h"
#include "passes/quantization/quantized.h"
#include "plan/access.h"
#include "reference/evaluate.h"

namespace taut::tests {
namespace {

/// A few units of rounding in the narrowest type that is involved. Hopper's tensor cores cut their
/// accumulators for 8-bit floats to about 14 bits at each step.
double tolerance_for(Precision precision, DataType result) {
  if (precision == Precision::fp8) return 1e-2;
  if (precision == Precision::bf16 || result == DataType::bfloat16) return 2e-2;
  return precision != Precision::fp32 || result == DataType::float16 ? 3e-3 : 1e-5;
}

/// Where accumulators differ by rounding, a few of them are quantized to the neighbouring value.
/// Wider floats must hold dequantized fp8 values.
testing::AssertionResult is_within_a_step(const Tensor& got, const Tensor& want, double tolerance) {
  const std::vector<double> a = to_reals(got);
  const std::vector<double> b = to_reals(want);
  const bool is_float8 = want.type() == kFloat8 || !is_quantized(want.type());
  double typical = 0;
  for (const double x : b)
    typical += std::isnan(x) ? 0 : std::abs(x) / static_cast<double>(b.size());
  int64_t differing = 0;
  for (std::size_t i = 0; i < b.size(); ++i) {
    if (std::isnan(a[i]) && std::isnan(b[i])) continue;
    const double step = is_float8 ? std::abs(b[i]) / 8 + tolerance * typical : 1;
    if (!(std::abs(a[i] - b[i]) <= step))
      return testing::AssertionFailure() << format("element {} is {}, want {}", i, a[i], b[i]);
    differing += a[i] != b[i] ? 1 : 0;
  }
  if (differing <= 1 + want.count() / 20) return testing::AssertionSuccess();
  return testing::AssertionFailure() << format("{} of {} elements differ", differing, want.count());
}

bool quantizes(const ir::op::Fusion& fusion) {
  return std::ranges::any_of(ir::single_fusions(fusion), [](const ir::op::Fusion* single) {
    return std::ranges::any_of(single->region->nodes(), [](const auto& node) {
      return passes::is_quantizing(node->result());
    });
  });
}

/// How many elements of a tensor of the fusion are no padding. Those of the padding come last.
int64_t live_elements(const Tensor& tensor, const builder::Problem& problem,
                      const std::vector<Tensor>& operands) {
  if (!ir::skipped_rows_of(problem.fusion)) return tensor.count();
  const int64_t tokens = evaluate(ir::packed_tokens_of(problem.fusion), problem.sizes);
  return tensor.count() / tokens * (tokens - to_integers(operands[0]).back());
}

std::vector<Tensor> random_inputs(const ir::Graph& graph, const Bindings& sizes) {
  return transformed(graph.inputs(), [&](ir::Value input) { return random_input(input, sizes); });
}

/// Kernels do not store the padding, so the next ones may find anything there.
Tensor with_infinite_padding(const Tensor& operand, int64_t live) {
  std::vector<double> values = to_reals(operand);
  std::fill(values.begin() + live, values.end(), std::numeric_limits<double>::infinity());
  return Tensor(operand.shape(), values).cast(operand.type());
}

/// Adds each cooperative kernel again, as a GPU with only a few SMs would launch it.
std::vector<plan::Variant> with_small_grids(std::vector<plan::Variant> variants) {
  for (plan::Variant variant : std::vector(variants)) {
    if (variant.steps.empty() || variant.steps.back().kind != cuda::KernelStep::kKind) continue;
    auto kernel = from_bytes<cuda::KernelStep>(variant.steps.back().payload);
    if (!kernel.cooperative) continue;
    kernel.blocks = min(kernel.blocks, 5);
    variant.steps.back() = plan::make_step(kernel);
    variants.push_back(variant);
  }
  return variants;
}

class Kernels : public testing::TestWithParam<std::tuple<Device, CaseInPrecision>> {
 protected:
  Device device_ = std::get<0>(GetParam());
  CaseInPrecision case_ = std::get<1>(GetParam());
  const runtime::Backend& backend_ = runtime::backend_for(device_);

  void SetUp() override {
    if (lacks_precision(backend_.info().architecture, case_))
      GTEST_SKIP() << "the device lacks its precision";
  }

  CompiledCase compile() const {
    return compile_every_candidate(
        case_, {backend_.info().architecture, &backend_, case_.precision, !is_under_racecheck()});
  }

  /// Without fp8 arithmetic, a kernel that rounds its result to fp8 stores it dequantized.
  bool dequantizes_float8() const {
    return case_.precision == Precision::fp8 &&
           !builder::open_target({backend_.info().architecture})->multiplies_float8();
  }

  void check(const CompiledFusion& fusion, const Bindings& sizes,
             const std::vector<Tensor>& operands, const std::vector<Tensor>& results) {
    if (std::ranges::all_of(results, [](const Tensor& result) { return result.count() == 0; }))
      return;  // never launched
    const builder::Problem problem = builder::make_problem(*fusion.node, sizes);
    const auto poisoned = [&](int i) {
      const Tensor& operand = operands[i];
      const auto* source = fusion.node->operands[i].as<ir::op::Fusion>();
      return source != nullptr && ir::skipped_rows_of(*source)
                 ? with_infinite_padding(operand, live_elements(operand, problem, operands))
                 : operand;
    };
    builder::Trial trial(backend_, problem, 1,
                         transformed(axis_range(0, length(operands)), poisoned));
    const auto queue = backend_.create_queue({});
    ASSERT_FALSE(fusion.variants.empty());
    for (const plan::Variant& variant : with_small_grids(fusion.variants)) {
      SCOPED_TRACE(format("{} at {} by {}", builder::operations_of(problem.fusion),
                          evaluate(problem.fusion.domain, sizes), variant.name));
      builder::Trial::LoadedVariant loaded = trial.load(variant);
      const std::vector<Tensor> got = trial.results_of(loaded, *queue);
      // The direction changes no use of shared memory, and racecheck is slow.
      const std::vector<Tensor> reversed =
          !is_under_racecheck() && loaded.reverse() ? trial.results_of(loaded, *queue) : got;
      for (int i = 0; i < length(results); ++i) {
        const ir::Type& type = fusion.node->results[i].type;
        const bool has_steps =
            quantizes(problem.fusion) && (is_quantized(type.element) || dequantizes_float8());
        const auto compare = has_steps ? is_within_a_step : is_close;
        const auto live = [&](const Tensor& x) {
          return gather_strided(x.data(), x.type(), {live_elements(x, problem, operands)}, {1});
        };
        EXPECT_TRUE(
            compare(live(got[i]), live(results[i]), tolerance_for(case_.precision, type.element)))
            << "result " << i;
        EXPECT_TRUE(identical(live(got[i]), live(reversed[i]))) << "result " << i << ", reversed";
      }
      EXPECT_EQ(queue->take_fault(), 0);
    }
  }

  /// Those of the graph that were compiled, each on the reference's results of the ones before it.
  void check_fusions(const ir::Graph& graph, const CompiledCase& compiled, const Bindings& sizes) {
    for (const auto& [node, operands, results] :
         builder::evaluate_fusions(graph, random_inputs(graph, sizes), sizes)) {
      const auto fusion = std::ranges::find(compiled.fusions, node, &CompiledFusion::node);
      if (fusion != compiled.fusions.end()) check(*fusion, sizes, operands, results);
    }
  }
};

TEST_P(Kernels, EveryCandidateMatchesTheReference) {
  if (const auto reason = why_no_kernels(backend_.info().architecture, case_))
    GTEST_SKIP() << *reason;
  const CompiledCase compiled = compile();
  for (const Bindings& sizes : corner_sizes(*compiled.fused)) {
    check_fusions(*compiled.fused, compiled, sizes);
    if (!builder::chain_nodes(*compiled.joined).empty())
      check_fusions(*compiled.joined, compiled, sizes);
  }
}

class Plans : public Kernels {};

TEST_P(Plans, MatchTheUnoptimisedGraph) {
  const LogCapture warnings(Severity::warning);
  const BuilderConfig config = runnable({.precision = case_.precision});
  builder::ProgressReporter progress({});
  const auto optimized = parse_graph(case_.graph.graph);
  builder::optimize(*optimized, config, progress);
  plan::Contents contents = builder::make_portable(*optimized, config);
  builder::add_targets(contents, device_, config, progress);
  Context context =
      Engine(Plan::deserialize(PlanAccess::make(contents).serialize()), device_).create_context();

  const auto graph = parse_graph(case_.graph.graph);
  for (const Bindings& sizes : corner_sizes(*graph)) {
    const auto inputs = random_inputs(*graph, sizes);
    std::map<std::string, TensorView> views;
    for (int i = 0; i < length(inputs); ++i) views[contents.inputs[i].name] = inputs[i];
    const auto wanted = reference::evaluate(*graph, inputs);
    const auto first = context.run(views);
    const auto replayed = context.run(views);
    for (int i = 0; i < length(wanted); ++i) {
      const std::string& name = contents.outputs[i].name;
      // Here the roundings of several kernels add up.
      EXPECT_TRUE(
          is_close(first.at(name), wanted[i], 3 * tolerance_for(case_.precision, wanted[i].type())))
          << name;
      EXPECT_TRUE(identical(first.at(name), replayed.at(name))) << name;
    }
  }
  EXPECT_EQ(warnings.text(), "");
}

class Twins : public Kernels {};

TEST_P(Twins, ShareEveryCandidateAndKeepTheirOwnWeights) {
  const BuilderConfig config{.precision = case_.precision, .effort = Effort::quick};
  builder::ProgressReporter progress({});
  plan::Contents contents = builder::make_portable(*optimized_graph(case_), config);
  builder::add_targets(contents, device_, config, progress);
  auto program = from_bytes<plan::Program>(contents.targets[0].program);
  const auto multiplies = [](const plan::Task& task) { return task.multiplications != 0; };
  const int shared = std::ranges::find_if(program.tasks, multiplies)->routine;
  ASSERT_EQ(std::ranges::count(program.tasks, shared, &plan::Task::routine), 2);

  const auto graph = parse_graph(case_.graph.graph);
  const auto inputs = random_inputs(*graph, {});
  const auto wanted = reference::evaluate(*graph, inputs);
  const CompiledCase compiled = compile();
  const auto is_product = [](const CompiledFusion& fusion) {
    return builder::operations_of(std::get<ir::op::Fusion>(fusion.node->op)).starts_with("dot");
  };
  for (const plan::Variant& variant :
       std::ranges::find_if(compiled.fusions, is_product)->variants) {
    program.routines[shared].variants = {variant};
    program.routines[shared].buckets = {{plan::ShapeBucket{}}};
    contents.targets[0].program = to_bytes(program);
    const auto got = Engine(PlanAccess::make(contents), device_)
                         .create_context()
                         .run({{"a", inputs[0]}, {"b", inputs[1]}});
    EXPECT_TRUE(is_close(got.at("y"), wanted[0], 1e-5)) << variant.name;
    EXPECT_TRUE(is_close(got.at("z"), wanted[1], 1e-5)) << variant.name;
  }
}

constexpr const char* kTwins = R"(
  %a = input "a" f32[48,64]  %v = constant f32[64,96] ?  %c = constant f32[1,96] ?
  %b = input "b" f32[48,64]  %w = constant f32[64,96] ?  %d = constant f32[1,96] ?
  %p = dot %a %v  %y = add %p %c  %q = dot %b %w  %z = add %q %d
  return "y" %y "z" %z)";

INSTANTIATE_TEST_SUITE_P(On, Twins,
                         testing::Combine(testing::ValuesIn(devices()),
                                          testing::Values(CaseInPrecision{{"linear", kTwins},
                                                                          Precision::fp32})),
                         device_and_case_name);
INSTANTIATE_TEST_SUITE_P(On, Kernels,
                         testing::Combine(testing::ValuesIn(devices()),
                                          testing::ValuesIn(all_cases())),
                         device_and_case_name);
INSTANTIATE_TEST_SUITE_P(
    On, Plans,
    testing::Combine(testing::ValuesIn(devices()),
                     testing::ValuesIn(in_each_precision(unquantized_cases()))),
    device_and_case_name);

}  // namespace
}  // namespace taut::tests
