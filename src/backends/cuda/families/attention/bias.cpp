#include "backends/cuda/families/attention/bias.h"

#include "backends/cuda/compile/statements.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

using ir::op::Attention;

constexpr int kFirstVariable = 10;

bool has_operand(ir::Value attention, int position) {
  const int count = length(attention.node().operands);
  return position < (Attention::is_packed(count) ? Attention::kSkipped : count);
}

/// For each instruction: whether its result depends on any of the variables.
std::vector<bool> depends_on_any(const loop::Nest& nest, const Dims& variables) {
  std::vector<bool> found;
  for (const loop::Instruction& instruction : nest.code) {
    Dims own;
    for (const Dim& part : concatenated(instruction.conditions, {instruction.position}))
      collect_variables(part, own);
    found.push_back(
        std::ranges::any_of(own, [&](Dim variable) { return contains(variables, variable); }) ||
        std::ranges::any_of(instruction.operands,
                            [&](int operand) -> bool { return found[operand]; }));
  }
  return found;
}

/// Prints all but the store at the end, and returns the stored value inside a function of `lane`.
std::string print_value(KernelSource& source, const loop::Nest& nest,
                        const Statements::Options& options) {
  Statements statements(source, nest, options);
  for (int i = 0; i + 1 < length(nest.code); ++i) statements.print(i);
  return statements.lane_of(nest.code.back().operands[0]);
}

}  // namespace

AttentionBias::AttentionBias(ir::Value attention)
    : attention_(attention),
      index_(index_variables(
          concatenated(sublist(attention.shape(), 0, 3), {attention.operand(1).size(2)}),
          kFirstVariable)) {
  if (!has_operand(attention, Attention::kBias)) return;
  const loop::Nest bias = codegen::lower_element(attention.operand(Attention::kBias), index_);
  has_score_region_ = depends_on_any(bias, {index_[2]}).back();
}

bool AttentionBias::has_intervals() const {
  return has_score_region_ && has_operand(attention_, Attention::kHasHoles);
}

void AttentionBias::write(KernelSource& source, int block_keys) const {
  for (int axis = 0; const char* name : {"batch", "query_head(head)", "row", "key"})
    source.name(index_[axis++], name);
  const bool has_bias = has_operand(attention_, Attention::kBias);
  source.constant("kHasBias", has_bias);
  source.constant("kBiasIsPerKey", has_bias && !has_score_region_);
  source.constant("kHasScoreRegion", has_score_region_);
  source.constant("kHasKeyRange", has_operand(attention_, Attention::kKeyEnd));
  source.constant("kHasIntervals", has_intervals());
  write_element(source, Attention::kBias, "bias(Index batch, Index head, Index row, Index key)");
  write_element(source, Attention::kFirstKey, "first_key(Index batch, Index row)");
  write_element(source, Attention::kKeyEnd, "key_end(Index batch, Index row)");
  write_element(source, Attention::kHasHoles, "has_holes(Index batch, Index row)");
  if (has_score_region_) write_region(source, block_keys);
}

/// An operand that is absent gives 0.
void AttentionBias::write_element(KernelSource& source, int operand,
                                  std::string_view signature) const {
  source.line("TAUT_DEVICE auto {} const {{", signature);
  const std::string value =
      has_operand(attention_, operand)
          ? print_value(source, codegen::lower_element(attention_.operand(operand), index_), {})
          : "0";
  source.line("  return {};", value);
  source.line("}}");
}

/// The key is written in the parts that a kernel has it in, so that the simplifier finds which
/// loads a thread's scores share, and which are a constant distance apart.
void AttentionBias::write_region(KernelSource& source, int block_keys) const {
  const Dim keys = attention_.operand(1).size(2);
  const int lanes = lanes_dividing(keys, 2);
  const Dims parts = index_variables({ceil_div(keys, block_keys), block_keys / 8, 4, 2 / lanes},
                                     kFirstVariable + 4);
  for (int i = 0; const char* name : {"block", "group", "pair", "odd"})
    source.name(parts[i++], name);
  const Dim first = parts[0] * block_keys + parts[1] * 8 + parts[2] * 2 + parts[3];
  loop::Nest nest =
      codegen::lower_element(attention_.operand(Attention::kBias),
                             concatenated(sublist(index_, 0, 3), {first + lane_variable(lanes)}));
  // The last block may reach past the keys.
  const Dim margin = keys - 1 - first;
  const std::vector<bool> varies =
      depends_on_any(nest, concatenated(parts, {lane_variable(lanes)}));
  for (int i = 0; i < length(nest.code) && !always_divisible(keys, block_keys); ++i) {
    loop::Instruction& instruction = nest.code[i];
    if (varies[i] &&
        (instruction.kind == loop::Kind::load || instruction.kind == loop::Kind::lookup))
      instruction.conditions.push_back(margin);
  }
  source.constant("kBiasLanes", lanes);
  source.line("TAUT_DEVICE auto biases(Index batch, Index head, Index row, Index block,");
  source.line("    Index group, Index pair, Index odd, Index zero) const {{");
  const std::string value =
      print_value(source, nest, {.lanes = lanes, .movable_weights = true, .movable_after = "zero"});
  source.line("  return each<kBiasLanes>([&](int lane) {{ return {}; }});", value);
  source.line("}}");
}

}  // namespace taut::cuda
