#include "backends/cuda/families/attention/operands.h"

#include "backends/cuda/compile/statements.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

using ir::op::Attention;

/// The variables (batch, head, row, vector) of a function of the scores' positions.
Dims score_variables(const loop::Attention& a, int lanes) {
  return index_variables({a.batch, a.heads, a.queries, a.keys / lanes}, 10);
}

/// Writes a function that computes an operand for `lanes` adjacent keys. `parameters` may leave out
/// the variables that the operand does not depend on.
void write_operand(KernelSource& source, const AttentionOperands& operands, ir::Value operand,
                   std::string_view name, std::string_view parameters,
                   const Statements::Options& options) {
  Dims index = score_variables(operands.attention, options.lanes);
  for (int axis = 0; const char* text : {"batch", "query_head(head)", "row", "vector"})
    source.name(index[axis++], text);
  index[3] = index[3] * options.lanes + lane_variable(options.lanes);
  const loop::Nest nest = codegen::lower_element(operand, index);
  source.line("TAUT_DEVICE auto {}({}) const {{", name, parameters);
  Statements statements(source, nest, options);
  for (int i = 0; i + 1 < length(nest.code); ++i) statements.print(i);
  const std::string value = statements.lane_of(nest.code.back().operands[0]);
  source.line("  return {};",
              options.movable_after.empty()
                  ? value
                  : format("each<{}>([&](int lane) {{ return {}; }})", options.lanes, value));
  source.line("}}");
}

void write_bias(KernelSource& source, const AttentionOperands& operands) {
  const loop::Attention& a = operands.attention;
  const ir::Values& x = operands.optional;
  const std::string position = "Index batch, Index head, Index row, Index vector";
  source.constant("kHasBias", !x.empty());
  source.constant("kBiasIsPerKey", !x.empty() && !operands.has_score_region());
  if (x.empty()) {
    source.line("TAUT_DEVICE float bias({}) const {{ return 0; }}", position);
  } else {
    write_operand(source, operands, x[0], "bias", position, {});
  }
  if (operands.has_score_region()) {
    const int lanes = lanes_dividing(a.keys, 2);
    source.constant("kBiasLanes", lanes);
    write_operand(source, operands, x[0], "biases", position + ", Index zero",
                  {.lanes = lanes, .movable_weights = true, .movable_after = "zero"});
  }
  source.constant("kHasKeyRange", x.size() > 1);
  if (x.size() <= 1) return;
  write_operand(source, operands, x[1], "first_key", "Index batch, Index row", {});
  write_operand(source, operands, x[2], "key_end", "Index batch, Index row", {});
}

std::string address(KernelSource& source, const std::string& buffer, const ir::Strided& view,
                    const std::vector<std::string>& coordinates) {
  std::string text = buffer + " + (" + source.expression(view.offset);
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis)
    text += format(" + {} * {}", coordinates[axis], source.expression(view.strides[axis]));
  return text + ")";
}

}  // namespace

AttentionOperands::AttentionOperands(const KernelRequest& request)
    : attention(*codegen::as_attention(request.contraction())),
      split(codegen::split_epilogue(request.fusion(), {.quantizes = true})) {
  const ir::Values& all = request.contraction().node().operands;
  optional = sublist(all, Attention::kBias, length(all));
}

bool AttentionOperands::has_score_region() const {
  if (optional.empty()) return false;
  const Dims index = score_variables(attention, 1);
  const loop::Nest bias = codegen::lower_element(optional[0], index);
  return index[2] != 0 && std::ranges::any_of(bias.code, [&](const loop::Instruction& i) {
           return std::ranges::any_of(concatenated(i.conditions, {i.position}),
                                      [&](Dim part) { return depends_on(part, index[2]); });
         });
}

std::optional<Declined> AttentionOperands::why_no_tensor_cores() const {
  if (depth() % 8 != 0 || value_depth() % 8 != 0)
    return decline("the head sizes {} and {} must be multiples of 8", depth(), value_depth());
  return std::nullopt;
}

void AttentionTiling::write(KernelSource& source) const {
  source.constant("kWarpRows", warp_rows);
  source.constant("kBlockKeys", block_keys);
}

KernelSource AttentionOperands::source(const KernelRequest& request,
                                       const std::string& header) const {
  const loop::Attention& a = attention;
  KernelSource source(request, header);
  source.line("using Element = {};", short_name(a.type));
  source.line("using Result = {};", short_name(split.head.type));
  source.constant("kDepth", a.depth);
  source.constant("kValueDepth", value_depth());
  source.constant("kCausal", a.causal);
  source.constant("kCap", float_literal(static_cast<float>(a.cap)));
  source.constant("kHiding", float_literal(static_cast<float>(a.hiding)));
  source.constant("kUnguarded", a.unguarded);
  source.size_function("batch", a.batch);
  source.size_function("heads", a.heads * value_parts());
  source.line("TAUT_DEVICE Index query_head(u32 head) const {{ return head / {}; }}",
              value_parts());
  source.line(
      "TAUT_DEVICE Index value_column(u32 head) const {{ return head % {} * kValueDepth; }}",
      value_parts());
  source.line(
      "TAUT_DEVICE Index key_head(Index head) const {{ return quotient(query_head(head), {}); }}",
      source.expression(a.heads_per_key()));
  source.size_function("queries", a.queries);
  source.size_function("keys", a.keys);
  source.constant("kHasFixedKeys", a.keys.is_constant());
  source.line("TAUT_DEVICE float scale() const {{ return {}; }}",
              float_literal(static_cast<float>(a.scale)));

  source.line(
      "TAUT_DEVICE float result_factor() const {{ return {}; }}",
      split.head.factor >= 0 ? "*" + source.input(split.head.factor, DataType::float32) : "1");

  const auto rows = [&](std::string_view name, const std::string& buffer, const ir::Strided& view,
                        const std::string& head) {
    source.line("TAUT_DEVICE auto {}(Index batch, Index head, Index row) const {{ return {}; }}",
                name, address(source, buffer, view, {"batch", head, "row"}));
  };
  rows("query", source.input(a.query.buffer, a.type), a.query.view, "query_head(head)");
  rows("key", source.input(a.key.buffer, a.type), a.key.view, "key_head(head)");
  rows("value", source.input(a.value.buffer, a.type) + " + value_column(head)", a.value.view,
       "key_head(head)");
  const Dim width = a.heads * a.value_depth;
  rows("result", source.output(split.head.result, split.head.type),
       {0, {a.queries * width, value_depth(), width}}, "head");
  write_bias(source, *this);
  return source;
}

}  // namespace taut::cuda
