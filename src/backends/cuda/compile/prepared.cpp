#include "backends/cuda/compile/prepared.h"

#include "backends/cuda/compile/statements.h"
#include "shape/indexing.h"

namespace taut::cuda {

using loop::Instruction;
using loop::Kind;

void write_prepared(KernelSource& source, std::string_view signature, const loop::Nest& nest,
                    const PreparedOptions& options) {
  source.line("TAUT_DEVICE auto {} const {{", signature);
  Statements statements(source, nest, {.lanes = options.lanes, .predicates_stores = true});
  const auto is_early = [&](int i) {
    return nest.code[i].kind == Kind::load && nest.code[i].operands.empty();
  };
  for (int i = 0; i < length(nest.code); ++i) {
    if (is_early(i) && i != options.given) statements.print(i);
  }
  const auto anchor = std::ranges::find(nest.code, Kind::anchor, &Instruction::kind);
  const DataType type = anchor != nest.code.end() ? compute_type(anchor->type) : DataType::float32;
  source.line(
      "  return [=, this](Lanes<{}, {}> accumulators, bool stores, OverflowCheck& overflow{}) {{",
      short_name(type), options.lanes, options.late_parameters);
  if (options.given >= 0) statements.name(options.given, "accumulators");
  std::string result;
  for (int i = 0; i < length(nest.code); ++i) {
    const bool is_store = nest.code[i].kind == Kind::store;
    if (is_store) result = statements.name(stored_value(nest, nest.code[i]));
    if (!is_early(i) && (options.stores || !is_store)) statements.print(i, "stores");
  }
  source.line("  return {}; }};", result);
  source.line("}}");
}

bool is_channel_epilogue(const loop::Nest& epilogue, ir::Value anchor) {
  Axes row_axes = result_order(anchor);
  row_axes.pop_back();
  const std::vector<bool> has_anchor = follows_anchor(epilogue);
  const std::vector<bool> varies = varies_along(epilogue, row_axes);
  for (int i = 0; const Instruction& code : epilogue.code) {
    const bool is_source = code.operands.empty() && code.kind != Kind::anchor;
    if (code.kind == Kind::lookup || (is_source && varies[i])) return false;
    if (code.kind == Kind::store) {
      const DataType type = epilogue.code[stored_value(epilogue, code)].type;
      if (!has_anchor[i] || (compute_type(type) != DataType::float32 && type != anchor.element()))
        return false;
    }
    ++i;
  }
  return true;
}

void write_channel_epilogue(KernelSource& source, std::string_view name, loop::Nest epilogue,
                            ir::Value anchor, int lanes, bool stores) {
  const Axes order = result_order(anchor);
  const Dims outer = permuted(anchor.shape(), sublist(order, 0, length(order) - 1));
  const Dims place = index_variables({product(outer), anchor.size(order.back()) / lanes}, 10);
  source.name(place[0], "row");
  source.name(place[1], "vector");
  const Dims index =
      concatenated(unflatten(place[0], outer), {place[1] * lanes + lane_variable(lanes)});
  substitute_axes(epilogue, permuted(index, inverse(order)));
  for (Instruction& instruction : epilogue.code) {
    if (!stores && instruction.kind == Kind::check) instruction = {};
  }
  write_prepared(source, format("{}(Index vector)", name), epilogue,
                 {.lanes = lanes, .stores = stores, .late_parameters = ", Index row"});
}

}  // namespace taut::cuda
