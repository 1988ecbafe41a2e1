#include "backends/cuda/families/gemm/gate.h"

#include "backends/cuda/families/list.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

using loop::Instruction;
using loop::Kind;

/// The nest over a row and a column, where its axes in `order` are those of the rows and then the
/// columns.
loop::Nest over_matrix(loop::Nest nest, const Axes& order, Dim row, Dim column) {
  const Dims extents = permuted(nest.extents(), sublist(order, 0, length(order) - 1));
  const Dims index = permuted(concatenated(unflatten(row, extents), {column}), inverse(order));
  substitute_axes(nest, index);
  return nest;
}

/// The gate's nest over the variables of [M, N / 2], if it reads `buffer` there and N / 2 further.
std::optional<loop::Nest> as_gate(loop::Nest nest, int buffer, const GemmOperands& operands) {
  const auto reads = [&](const Instruction& i) {
    return i.kind == Kind::load && i.buffer == buffer;
  };
  if (std::ranges::count_if(nest.code, reads) != 2 || nest.has(Kind::lookup) || nest.axes.empty())
    return std::nullopt;
  const int64_t half = operands.n / 2;
  const Axes order = order_by_stride(nest, std::ranges::find_if(nest.code, reads)->position);
  if (nest.axes[order.back()].extent != half || product(nest.extents()) != operands.m * half)
    return std::nullopt;
  const Dims place = index_variables({operands.m, half});
  nest = over_matrix(nest, order, place[0], place[1]);
  nest.axes = {{operands.m}, {half}};
  const Dim first = place[0] * operands.n + place[1];
  const bool is_aligned = std::ranges::all_of(nest.code, [&](const Instruction& i) {
    return !reads(i) ||
           (i.conditions.empty() && (i.position == first || i.position == first + half));
  });
  return is_aligned ? std::optional(nest) : std::nullopt;
}

/// Appends another nest's instructions, but for those that it has and those that `replace` gives a
/// number for. Returns each one's number.
std::vector<int> append_code(loop::Nest& nest, const loop::Nest& more,
                             const std::function<std::optional<int>(const Instruction&)>& replace) {
  std::vector<int> numbers;
  for (Instruction code : more.code) {
    code.operands = permuted(numbers, code.operands);
    const auto known =
        std::ranges::find(nest.code, to_key(code), [](const Instruction& i) { return to_key(i); });
    const std::optional<int> given = replace(code);
    numbers.push_back(given.value_or(static_cast<int>(known - nest.code.begin())));
    if (numbers.back() == length(nest.code)) nest.code.push_back(code);
  }
  return numbers;
}

ir::Chain find_gated_matmul(const TargetGpu& target, ir::Node& first, const ir::Readers& readers) {
  ir::Node* const gate = find_gate(target, first, readers);
  return gate != nullptr ? ir::Chain{&first, gate} : ir::Chain();
}

OrDeclined<Candidates> gated_candidates(const KernelRequest& request) {
  const std::vector<builder::Link> links = links_of(request.problem);
  return list_wgmma_candidates(request, make_gated_gemm(request, links[0], links[1]));
}

}  // namespace

ir::Node* find_gate(const TargetGpu& target, ir::Node& matmul, const ir::Readers& readers) {
  constexpr int64_t kFewestRows = 17;  // other families take fewer
  ir::Node* const gate = readers.sole_reader(matmul);
  if (gate == nullptr || codegen::find_anchor(fusion_of(*gate)) ||
      codegen::has_reduction(fusion_of(*gate)))
    return nullptr;
  const auto gemm = as_link_gemm(target, matmul);
  if (!gemm || gemm->operands.n % 16 != 0 || gemm->operands.w.transposed ||
      optimum(gemm->operands.m) < kFewestRows || gemm->epilogue.staged_bytes() != 2 ||
      codegen::lower_epilogue(fusion_of(matmul)).has(Kind::lookup))
    return nullptr;
  const auto buffer =
      static_cast<int>(std::ranges::find(gate->operands, matmul.result()) - gate->operands.begin());
  return as_gate(codegen::lower_epilogue(fusion_of(*gate)), buffer, gemm->operands) ? gate
                                                                                    : nullptr;
}

WgmmaGemm make_gated_gemm(const KernelRequest& chain, const builder::Link& matmul,
                          const builder::Link& gate) {
  GemmOperands operands = operands_of(chain, matmul);
  const int between = matmul.buffers.back();
  const loop::Nest gating =
      *as_gate(gate.renumbered(codegen::lower_epilogue(gate.problem.fusion)), between, operands);
  const loop::Nest epilogue = matmul.renumbered(codegen::lower_epilogue(matmul.problem.fusion));
  const Dim row = gating.variable(0), column = gating.variable(1);
  const Dim first = row * operands.n + column;
  operands.n /= 2;
  operands.is_gated = true;

  loop::Nest nest{gating.axes, {}};
  std::vector<int> halves;
  for (const int half : {0, 1}) {
    loop::Nest own =
        over_matrix(epilogue, result_order(operands.contraction), row, column + half * operands.n);
    std::ranges::find(own.code, Kind::anchor, &Instruction::kind)->integer = half;
    append_code(nest, own, [&](const Instruction& i) {
      return i.kind == Kind::store ? std::optional(halves.emplace_back(i.operands[0]))
                                   : std::nullopt;
    });
  }
  append_code(nest, gating, [&](const Instruction& i) {
    const bool is_half = i.kind == Kind::load && i.buffer == between;
    return is_half ? std::optional(halves[i.position == first ? 0 : 1]) : std::nullopt;
  });

  // The epilogue's variables are those of a contraction with the gate's shape.
  const auto scratch = std::make_shared<ir::Graph>();
  const auto matrix = [&](Dim rows, Dim columns) {
    return scratch->add(ir::op::Input{"", {operands.type, {rows, columns}}});
  };
  operands.contraction =
      scratch->add(ir::op::Dot{}, {matrix(operands.m, 1), matrix(1, operands.n)});
  return {operands, GemmEpilogue(chain, operands, nest, {.has_row_values = true}), scratch};
}

const Family kGatedGemm{.name = "gemm/gated",
                        .candidates = gated_candidates,
                        .skips_padding = true,
                        .find_chain = find_gated_matmul};

}  // namespace taut::cuda
