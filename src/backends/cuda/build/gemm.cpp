// Hopper's matmul and convolution template, with any epilogue.
#include "backends/cuda/build/gemm_configs.h"
#include "backends/cuda/build/gemm_operands.h"
#include "backends/cuda/build/statements.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

using loop::Instruction;
using loop::Kind;

/// The epilogue over a row and a pair of columns, and the instructions that the kernel does itself.
struct Epilogue {
  loop::Program program;
  Dim row, pair;
  int bias = -1, residual = -1, result = -1;

  Epilogue(const Job& job, const GemmOperands& operands)
      : program(codegen::lower_epilogue(job.fusion())),
        row(Dim::index(10, operands.m)),
        pair(Dim::index(11, operands.n / 2)) {
    const ir::Value contraction = job.contraction();
    const auto find = [&](Kind kind, Dim position, bool must_be_weight) {
      const auto matches = [&](const Instruction& i) {
        return i.kind == kind && i.type == operands.type && i.position == position &&
               i.conditions.empty() && (!must_be_weight || job.problem.is_weight[i.buffer]);
      };
      const auto found = std::ranges::find_if(program.code, matches);
      return found == program.code.end() ? -1 : static_cast<int>(found - program.code.begin());
    };
    bias = find(Kind::load, codegen::column_position(contraction), true);
    residual = find(Kind::load, codegen::dense_position(contraction), false);
    result = find(Kind::store, codegen::dense_position(contraction), false);
    if (residual == bias) residual = -1;  // as with one row

    const Axes order = result_order(contraction);
    const Dims outer =
        unflatten(row, permuted(contraction.shape(), sublist(order, 0, length(order) - 1)));
    const Dims index = permuted(concatenated(outer, {2 * pair + lane_variable(2)}), inverse(order));
    substitute(program, transformed(axis_range(0, length(index)), [&](int axis) {
                 return std::pair(program.variable(axis), index[axis]);
               }));
  }

  int buffer(int instruction) const { return program.code[instruction].buffer; }

  void write(Source& source, DataType type) const {
    source.constant("kHasBias", bias >= 0);
    source.constant("kHasResidual", residual >= 0);
    source.constant("kHasResult", result >= 0);
    if (bias >= 0)
      source.line("TAUT_DEVICE auto bias() const {{ return {}; }}",
                  source.input(buffer(bias), type));
    if (residual >= 0)
      source.line("TAUT_DEVICE auto residual() const {{ return {}; }}",
                  source.input(buffer(residual), type));
    if (result >= 0)
      source.line("TAUT_DEVICE auto result() const {{ return {}; }}",
                  source.output(buffer(result), type));

    source.line("using Pair = Lanes<float, 2>;");
    source.line(
        "TAUT_DEVICE Pair finish(Index row, Index pair, bool inside, Pair sums, Pair bias, Pair "
        "residual) const {{");
    source.name(row, "row");
    source.name(pair, "pair");
    Statements statements(source, program, {.lanes = 2, .movable_weights = true});
    for (int i = 0; i < length(program.code); ++i) {
      if (i == bias || i == residual) {
        statements.name(i, i == bias ? "bias" : "residual");
      } else if (i != result) {
        statements.print(i, "inside");
      }
    }
    source.line("  return each<2>([&](int lane) {{ return {}; }});",
                result >= 0 ? statements.lane_of(program.code[result].operands[0]) : "0.0F");
    source.line("}}");
  }
};

void write_window(Source& source, const loop::Convolution& conv) {
  const ir::Window& window = conv.window;
  source.constant("kFilterWidth", window.size[1]);
  source.constant("kStrideY", window.strides[0]);
  source.constant("kStrideX", window.strides[1]);
  source.constant("kDilationY", window.dilations[0]);
  source.constant("kDilationX", window.dilations[1]);
  source.constant("kPadTop", window.pad_before[0]);
  source.constant("kPadLeft", window.pad_before[1]);
  source.size_function("result_height", conv.result_shape[2]);
  source.size_function("result_width", conv.result_shape[3]);
}

int blocks_of_k(const GemmOperands& operands) {
  return static_cast<int>(operands.taps * ceil_div(operands.channels, gemm::kBlockK));
}

std::vector<TensorMapSpec> tensor_maps(const GemmOperands& operands, const Epilogue& epilogue,
                                       const gemm::Config& config) {
  const auto boxed = [](TensorMapSpec map, int rows) {
    map.box_rows = rows;
    return map;
  };
  const auto staged = [&](int instruction) {
    const bool used = config.slots > 0 && instruction >= 0;
    return used ? boxed(matrix_map(epilogue.buffer(instruction), 0, operands.m, operands.n,
                                   operands.n),
                        gemm::kSlotRows)
                : TensorMapSpec{};
  };
  return {boxed(operands.a, config.tile_m), boxed(operands.w, config.tile_n),
          staged(epilogue.result), staged(epilogue.residual)};
}

plan::Variant make(const Job& job, const GemmOperands& operands, const Epilogue& epilogue,
                   const gemm::Config& c) {
  constexpr int64_t kBandBytes = 16 << 20;  // of weights, which stay in L2 while the rows pass
  Source source(job, "gemm.cuh");
  source.line("using Element = {};", short_name(operands.type));
  source.constant("kConfig",
                  format("gemm::Config{{{}, {}, {}, {}, {}, {}, {}, {}}}", c.tile_m, c.tile_n,
                         c.consumers, c.ping_pong, c.persistent, c.split_k, c.slots, c.stages));
  source.constant("kN", operands.n);
  source.constant("kChannels", operands.channels);
  source.constant("kBlocksK", blocks_of_k(operands));
  source.constant(
      "kBandTiles",
      std::max<int64_t>(kBandBytes / (2 * operands.taps * operands.channels * c.tile_n), 1));
  source.constant("kPrefetchesWeights", source.is_weight(operands.w.buffer));
  source.constant("kIsImage", operands.image.has_value());
  if (operands.image) write_window(source, *operands.image);
  source.size_function("m", operands.m);
  epilogue.write(source, operands.type);

  const KernelStep launch{
      .name = "taut_gemm",
      .blocks = ceil_div(operands.m, c.tile_m) * ceil_div(operands.n, c.tile_n) * c.split_k,
      .threads = c.threads(),
      .shared_bytes = c.shared_bytes(),
      .cluster = c.split_k,
      .persistent = c.persistent,
      .least_registers =
          c.moves_registers() ? (gemm::kProducerRegisters + 2 * gemm::kConsumerRegisters) / 3 : 0,
      .tensor_maps = tensor_maps(operands, epilogue, c)};
  return {to_string(c),
          {plan::make_step(source.compile(
              launch, "gemm::run(problem, reinterpret_cast<const gemm::Maps&>(maps))"))}};
}

}  // namespace

Candidates offer_gemm(const Job& job) {
  const auto operands = job.machine.uses_hopper_kernels ? as_gemm(job.contraction()) : std::nullopt;
  if (!operands) return {};
  const Epilogue epilogue(job, *operands);
  const GemmShape shape{job.sampled(operands->m), operands->n, blocks_of_k(*operands),
                        epilogue.result >= 0, epilogue.residual >= 0};
  return transformed(
      shortlist_gemm_configs(shape, job.machine.processors, job.machine.shared_memory_limit()),
      [&](const gemm::Config& config) {
        return Candidate{
            [job, operands, epilogue, config] { return make(job, *operands, epilogue, config); }};
      });
}

}  // namespace taut::cuda
