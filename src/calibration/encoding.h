// From what was seen of the activations, to quantize and dequantize nodes.
#pragma once

#include "calibration/layers.h"

namespace taut::calibration {

/// What a site held, for each of its channels. Empty if it was not finite, or was never filled.
struct Range {
  std::vector<float> lowest = {}, highest = {}, mean = {};
  double kept = 1;  ///< The share of it that the codes span.
};

/// All that is learnt from data.
struct Findings {
  std::vector<Range> ranges;
  std::vector<int> wide = {};  ///< The layers that stay in 16 bits.
  std::vector<std::string> notes = {};
};

/// x = shift + step * code, with one of each for all channels, or one for each.
struct Encoding {
  DataType type;
  float largest_code;
  std::vector<float> shift, step;
};

Encoding choose_encoding(const Layers& found, int site, const Range& range,
                         const BuilderConfig& config);

void insert_quantization(ir::Graph& graph, const Findings& findings, const BuilderConfig& config);

}  // namespace taut::calibration
