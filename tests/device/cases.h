// Small graphs that between them reach every kernel, on odd, empty and strided shapes.
#pragma once

#include <taut/config.h>

#include <ostream>

namespace taut::tests {

struct Case {
  std::string name;
  std::string graph;  ///< For `parse_graph`. Each size is run at its minimum, optimum and maximum.
  std::vector<Precision> precisions = {Precision::fp32, Precision::fp16};
  std::optional<DataType> weight_type = {};
};

inline std::ostream& operator<<(std::ostream& stream, const Case& shown) {
  return stream << shown.name;
}

std::vector<Case> loop_cases();
std::vector<Case> contraction_cases();
std::vector<Case> attention_cases();
/// Each has one output, "y".
std::vector<Case> quantized_cases();

}  // namespace taut::tests
