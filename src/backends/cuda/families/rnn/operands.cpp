#include "backends/cuda/families/rnn/operands.h"

namespace taut::cuda {
namespace {

using ir::op::Rnn;

bool has_usual_cell(const Rnn& rnn) {
  const auto is_usual = [&](int i) {
    const std::string& name = rnn.activations[i];
    if (rnn.cell == "rnn") return name == rnn.activations[0] && (name == "tanh" || name == "relu");
    return name == (i % rnn.activation_count() == 0 ? "sigmoid" : "tanh");
  };
  return std::ranges::all_of(axis_range(0, length(rnn.activations)), is_usual) && rnn.clip == 0 &&
         !rnn.has_peepholes && !rnn.input_forget && (rnn.cell != "gru" || rnn.linear_before_reset);
}

/// Writes the members that read the operands, each of which may be stored in 16 bits.
void write_operands(KernelSource& source, ir::Value anchor) {
  const Rnn& rnn = *anchor.as<Rnn>();
  const auto in_memory = [&](int position) {
    const ir::Value base = view_base(anchor.operand(position));
    return ir::is_any<ir::op::Cast>(base) ? base.operand() : base;
  };
  const auto address = [&](ir::Value x) {
    return source.input(codegen::buffer_of(x), x.element());
  };
  const auto write = [&](std::string_view name, int position) {
    const ir::Value first = in_memory(position);
    const ir::Value last = in_memory(position + (rnn.directions() - 1) * rnn.operand_count());
    const std::string a = address(first);
    const std::string b = address(last);
    source.line("TAUT_DEVICE float {}(int direction, Index i) const {{ return {}; }}", name,
                first.element() == last.element()
                    ? format("widen((direction == 0 ? {} : {})[i])", a, b)
                    : format("direction == 0 ? widen({}[i]) : widen({}[i])", a, b));
  };
  write("projected", 0);
  write("weight", 1);
  write("first_hidden", 2);
  if (rnn.cell == "lstm") write("first_cell", 3);
  if (rnn.has_bias) {
    write("bias", 2 + rnn.states());
  } else {
    source.line("TAUT_DEVICE float bias(int, Index) const {{ return 0; }}");
  }
  const int lengths = rnn.directions() * rnn.operand_count();
  source.line("TAUT_DEVICE i64 length(Index sequence) const {{ return {}; }}",
              rnn.has_lengths ? address(in_memory(lengths)) + "[sequence]" : "steps()");
}

void write_results(KernelSource& source, ir::Value anchor) {
  const Rnn& rnn = *anchor.as<Rnn>();
  const auto write = [&](std::string_view name, int first, int stride) {
    const int buffer = length(anchor.graph().inputs()) + first;
    const std::string a = source.output(buffer, DataType::float32);
    const std::string b =
        source.output(buffer + (rnn.directions() - 1) * stride, DataType::float32);
    source.line("TAUT_DEVICE float* {}(int direction) const {{ return direction == 0 ? {} : {}; }}",
                name, a, b);
  };
  write("last_hidden", 0, rnn.states());
  if (rnn.cell == "lstm") write("last_cell", 1, rnn.states());
  if (rnn.returns_sequences) write("sequence", rnn.directions() * rnn.states(), 1);
}

}  // namespace

bool is_rnn(const KernelRequest& request) { return ir::is_any<Rnn>(request.anchor()); }

bool is_usual_rnn(ir::Value composite) {
  const auto* rnn = composite.as<Rnn>();
  if (rnn == nullptr || !has_usual_cell(*rnn) || composite.element() != DataType::float32)
    return false;
  // Weights that a run narrows need the overflow check that a matmul's operands get.
  const auto is_plain = [&](int operand) {
    return !ir::is_any<ir::op::Cast>(view_base(composite.operand(operand)));
  };
  return composite.size(1).constant().value_or(0) > 0 &&
         std::ranges::all_of(rnn->matmul_operands(), is_plain);
}

DataType recurrence_weight_type(ir::Value anchor) {
  const Rnn& rnn = *anchor.as<Rnn>();
  const DataType first = anchor.operand(1).element();
  const DataType last = anchor.operand(1 + (rnn.directions() - 1) * rnn.operand_count()).element();
  return first == last ? first : DataType::float32;
}

void write_rnn_problem(KernelSource& source, const KernelRequest& request) {
  const ir::Value anchor = request.anchor();
  const Rnn& rnn = *anchor.as<Rnn>();
  source.line("using Element = f32;");
  source.constant("kIsTrueFloat32", !is_half(recurrence_weight_type(anchor)) &&
                                        request.target.precision != Precision::tf32);
  source.constant("kCell", "Cell::" + rnn.cell);
  source.constant("kGates", rnn.gates());
  source.constant("kHidden", hidden_size(anchor));
  source.constant("kDirections", rnn.directions());
  source.constant("kHasSequenceResult", rnn.returns_sequences);
  source.size_function("steps", anchor.operand(0).size(0));
  source.size_function("batch", anchor.size(0));
  source.line("TAUT_DEVICE bool is_reverse(int direction) const {{ return direction == {}; }}",
              rnn.direction == "reverse" ? 0 : 1);
  if (rnn.cell == "rnn")
    source.line("TAUT_DEVICE float activate(float x) const {{ return fn::{}(x); }}",
                rnn.activations[0]);
  write_operands(source, anchor);
  write_results(source, anchor);
}

}  // namespace taut::cuda
