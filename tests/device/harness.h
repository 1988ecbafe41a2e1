// Takes a case apart as the builder would, so that each candidate can be tried by itself.
#pragma once

#include "builder/target.h"
#include "device/cases.h"
#include "support/support.h"

namespace taut::tests {

struct Trialled {
  Case graph;
  Precision precision;
};

inline std::ostream& operator<<(std::ostream& stream, const Trialled& shown) {
  return stream << shown.graph.name;
}

/// Every case, in each of its precisions.
std::vector<Trialled> in_each_precision(const std::vector<Case>& cases);
std::vector<Trialled> plain_cases();
/// Quantized ones too.
std::vector<Trialled> all_cases();
std::string trial_name(const testing::TestParamInfo<std::tuple<Device, Trialled>>& test);

Tensor random_input(ir::Value input, const Bindings& sizes);
/// In 8 bits, it is calibrated on the random inputs of its optimum sizes.
std::unique_ptr<ir::Graph> optimized_graph(const Trialled& trialled);

std::string case_name(const Trialled& trialled);

/// The symbols of the graph at their minimum, optimum and maximum, without repeats.
std::vector<Bindings> corner_sizes(const ir::Graph& graph);

struct CompiledFusion {
  ir::Node* node;
  std::vector<plan::Variant> variants;  ///< All that are offered at any of the corner sizes.
};

struct CompiledCase {
  std::unique_ptr<ir::Graph> fused;
  std::vector<CompiledFusion> fusions;
};

CompiledCase compile_every_candidate(const Trialled& trialled,
                                     const builder::TargetOptions& options);

}  // namespace taut::tests
