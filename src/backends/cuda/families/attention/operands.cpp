#include "backends/cuda/families/attention/operands.h"

namespace taut::cuda {
namespace {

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
      split(codegen::split_epilogue(request.fusion(), {.quantizes = true})),
      bias(request.contraction()) {
  if (!ir::op::Attention::is_packed(length(request.contraction().node().operands))) return;
  skipped = request.contraction().operand(ir::op::Attention::kSkipped);
  attention.batch = skipped.size(0) - 1;
  attention.queries = attention.keys = attention.queries / attention.batch;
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

KernelSource AttentionOperands::source(const KernelRequest& request, const std::string& header,
                                       int block_keys) const {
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
       {0, {skipped ? Dim(0) : a.queries * width, value_depth(), width}}, "head");
  bias.write(source, block_keys);
  source.constant("kIsPacked", static_cast<bool>(skipped));
  if (skipped)
    source.address_function("skipped", source.input(codegen::buffer_of(skipped), DataType::int32));
  return source;
}

}  // namespace taut::cuda
