#include "base/log.h"
#include "passes/padding/padding.h"
#include "passes/padding/token_region.h"

namespace taut::passes {

void zero_padded_outputs(Graph& graph) {
  constexpr double kMildestMask = -1e4;  // as in the first exports of BERT
  bool has_found = false;
  for (const Value mask : find_padding_masks(graph)) {
    const TokenRegion region(graph, mask);
    for (int i = 0; i < length(graph.outputs()); ++i) {
      const Value output = graph.outputs()[i].value;
      if (!region.contains(output)) continue;
      graph.set_origins(output.node().origins);
      const Value hidden = TokenRegion::along_token_axes(region.hidden_tokens(kMildestMask),
                                                         region.axes_of(output), output.rank());
      graph.set_output(i, select(hidden, 0, output));
      has_found = true;
    }
  }
  graph.set_origins({});
  if (!has_found) {
    log(Severity::warning,
        "no padded outputs are zeroed: none has a row for each token of an attention with a "
        "padding mask");
  }
}

}  // namespace taut::passes
