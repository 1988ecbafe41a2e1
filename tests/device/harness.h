// Takes a case apart as the builder would, so that each candidate can be tried by itself.
#pragma once

#include "builder/target.h"
#include "device/cases.h"
#include "support/support.h"

namespace taut::tests {

struct CaseInPrecision {
  Case graph;
  Precision precision;
};

inline std::ostream& operator<<(std::ostream& stream, const CaseInPrecision& shown) {
  return stream << shown.graph.name;
}

/// Each case, in each of its precisions.
std::vector<CaseInPrecision> in_each_precision(const std::vector<Case>& cases);
/// All that are registered.
std::vector<CaseInPrecision> all_cases();
std::string device_and_case_name(
    const testing::TestParamInfo<std::tuple<Device, CaseInPrecision>>& test);

/// Whether that target refuses the case's precision.
bool lacks_precision(const std::string& architecture, const CaseInPrecision& tested);

/// Why the harness cannot run the case for that target: it lacks the precision, or makes a loop of
/// the graph, as a GPU with few SMs does of a large RNN.
std::optional<std::string> why_no_kernels(const std::string& architecture,
                                          const CaseInPrecision& tested);

Tensor random_input(ir::Value input, const Bindings& sizes);
/// In 8 bits, it is calibrated on the random inputs of its optimum sizes.
std::unique_ptr<ir::Graph> optimized_graph(const CaseInPrecision& tested);

std::string case_name(const CaseInPrecision& tested);

/// The symbols of the graph at their minimum, optimum and maximum, without repeats.
std::vector<Bindings> corner_sizes(const ir::Graph& graph);

/// What the kernel families answer for each of the case's fusions, at each of the corner sizes.
/// Nothing is compiled, and the candidates cannot be made.
std::vector<builder::CandidateSet> ask_families(const CaseInPrecision& tested,
                                                const builder::TargetOptions& options);

struct CompiledFusion {
  ir::Node* node;
  std::vector<plan::Variant> variants;  ///< The candidates at any of the corner sizes.
};

struct CompiledCase {
  std::unique_ptr<ir::Graph> fused;
  std::unique_ptr<ir::Graph> joined;    ///< The same, with its chains joined.
  std::vector<CompiledFusion> fusions;  ///< Those of `fused`, and then the chains of `joined`.
};

CompiledCase compile_every_candidate(const CaseInPrecision& tested,
                                     const builder::TargetOptions& options);

}  // namespace taut::tests
