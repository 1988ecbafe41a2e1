#include "backends/cuda/families/gemm/links.h"

#include "backends/cuda/compile/statements.h"
#include "ir/fusion.h"

namespace taut::cuda {

using loop::Instruction;
using loop::Kind;

std::optional<WgmmaGemm> as_link_gemm(const TargetGpu& target, const ir::Node& node) {
  // Which operands are weights plays no part in whether a link is taken.
  const builder::Problem problem{fusion_of(node), std::vector(inputs_of(node).size(), false), {}};
  const KernelRequest request{target, problem};
  if (!is_gemm(request) || codegen::operand_scratch_buffers(request.contraction()) > 0)
    return std::nullopt;
  const auto operands = as_wgmma_gemm(request);
  if (!operands || operands->batch != 1 || operands->groups != 1) return std::nullopt;
  return WgmmaGemm{*operands, GemmEpilogue(request, *operands, {.has_row_values = true})};
}

GemmOperands operands_of(const KernelRequest& chain, const builder::Link& link) {
  GemmOperands operands = *as_wgmma_gemm({chain.target, link.problem});
  int& rows = operands.image ? operands.image->input : operands.a.buffer;
  for (int* buffer : {&rows, &operands.w.buffer}) *buffer = link.buffers[*buffer];
  return operands;
}

WgmmaGemm make_link_gemm(const KernelRequest& chain, const builder::Link& link,
                         const GemmEpilogue::Options& options) {
  const GemmOperands operands = operands_of(chain, link);
  return {operands,
          GemmEpilogue(chain, operands,
                       link.renumbered(codegen::lower_epilogue(link.problem.fusion)), options)};
}

ir::Node* find_applying_matmul(const TargetGpu& target, ir::Node& statistics,
                               const ir::Readers& readers) {
  ir::Node* const node = readers.of(statistics.result())[0];
  const auto gemm = node != nullptr ? as_link_gemm(target, *node) : std::nullopt;
  if (!gemm) return nullptr;
  const std::vector<int> buffers = gemm->epilogue.row_value_buffers();
  for (int i = 0; i < length(node->operands); ++i) {
    if ((&node->operands[i].node() == &statistics) != contains(buffers, i)) return nullptr;
  }
  return node;
}

void write_statistics(KernelSource& source, const KernelRequest& chain,
                      const builder::Link& statistics, const GemmEpilogue& reader) {
  const ir::op::Fusion& fusion = statistics.problem.fusion;
  const loop::Nest nest = statistics.renumbered(codegen::lower_epilogue(fusion));
  const std::vector<bool> varies = varies_along_rows(nest);
  source.line(
      "TAUT_DEVICE gemm::RowValues row_values(Index row, bool is_first, gemm::Moments moments) "
      "const {{");
  std::vector<std::string> sums{"moments[1]"};  // the last first
  if (std::ranges::count(nest.code, Kind::reduce, &Instruction::kind) == 2)
    sums = {format("gemm::centered_squares(moments, {})", fusion.domain.back()), "moments[0]"};
  Statements statements(source, nest, {});
  std::unordered_map<int, std::string> stored;
  for (int i = 0; i < length(nest.code); ++i) {
    const Instruction& code = nest.code[i];
    if (code.kind == Kind::reduce) {
      statements.name(i, sums.back());
      sums.pop_back();
    } else if (code.kind == Kind::store) {
      const std::string& value = stored[code.buffer] = statements.name(code.operands[0]);
      if (code.buffer < first_intermediate(chain))
        source.line("  if (is_first) {}[row] = {};", source.output(code.buffer, code.type), value);
    } else if (!varies[i] && code.kind == Kind::map && code.function == ir::Function::divide) {
      // By the row's length. A division calls a function, which would make wgmma wait.
      source.line("  const float {} = {} * (1 / {});", statements.name(i),
                  statements.name(code.operands[0]), statements.name(code.operands[1]));
    } else if (!varies[i]) {
      statements.print(i);
    }
  }
  source.line("  return {{{}}};", join(transformed(reader.row_value_buffers(),
                                                   [&](int buffer) { return stored.at(buffer); }),
                                       ", "));
  source.line("}}");
}

int first_intermediate(const KernelRequest& chain) {
  return length(chain.fusion().region->inputs()) + length(chain.fusion().destinations);
}

Dims intermediate_bytes(const KernelRequest& chain, const std::vector<int>& used) {
  int buffer = first_intermediate(chain);
  return transformed(builder::intermediates_of(chain.fusion()), [&](ir::Value x) {
    return contains(used, buffer++) ? x.type().bytes() : Dim(0);
  });
}

}  // namespace taut::cuda
