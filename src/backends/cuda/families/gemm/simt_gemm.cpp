// The host side of simt_gemm.cuh.
#include "backends/cuda/compile/statements.h"
#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/generic/generic.h"
#include "backends/cuda/families/list.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

struct SimtConfig {
  int tile_m, tile_n, tile_k = 16;
  int thread_m = 8, thread_n = 8;
  int slices = 1;
  double efficiency;  ///< Roughly, beside the largest tile's, where both fill the device.

  int threads() const { return tile_m / thread_m * (tile_n / thread_n) * slices; }
};

constexpr std::array<SimtConfig, 5> kSimtConfigs{{
    {.tile_m = 128, .tile_n = 128, .efficiency = 1},
    {.tile_m = 128, .tile_n = 64, .efficiency = 0.95},
    {.tile_m = 128, .tile_n = 32, .thread_n = 4, .efficiency = 0.7},
    {.tile_m = 64, .tile_n = 64, .tile_k = 32, .thread_n = 4, .slices = 2, .efficiency = 0.75},
    {.tile_m = 32,
     .tile_n = 32,
     .tile_k = 64,
     .thread_m = 4,
     .thread_n = 4,
     .slices = 4,
     .efficiency = 0.5},
}};

/// An operand of the GEMM, as the load of the element at (matrix, row, k).
struct OperandLoad {
  std::function<loop::Instruction(Dim matrix, Dim row, Dim k)> at;
  bool is_along_k = true;
};

struct SimtOperands {
  GemmSizes sizes;
  Dim k;
  OperandLoad a, w;
};

SimtOperands matmul_operands(const loop::Matmul& matmul) {
  const auto strided = [&](const loop::Operand& operand, int row_axis) {
    const Dims strides = permuted(operand.view.strides, {0, row_axis, 3 - row_axis});
    const auto at = [=, type = matmul.type](Dim matrix, Dim row, Dim k) {
      const Dim position = matrix * strides[0] + row * strides[1] + k * strides[2];
      return loop::Instruction{
          loop::Kind::load, type, {}, operand.buffer, operand.view.offset + position};
    };
    return OperandLoad{at, strides[2] == 1 || strides[1] != 1};
  };
  const ir::DotSizes& sizes = matmul.sizes;
  return {{.batch = sizes.batch, .m = sizes.m, .n = sizes.n},
          sizes.k,
          strided(matmul.left, 1),
          strided(matmul.right, 2)};
}

/// A row of A is a pixel of the result, and K runs over the kernel taps and a group's channels.
SimtOperands convolution_operands(const loop::Convolution& conv) {
  const Dim channels = conv.channels() / conv.groups;
  const Dim n = conv.filters() / conv.groups;
  const Dim depth = product(conv.window.size) * channels;
  const auto input = [=](Dim group, Dim row, Dim k) {
    const Dims pixel =
        unflatten(row, concatenated({conv.result_shape[0]},
                                    sublist(conv.result_shape, 2, length(conv.result_shape))));
    const Dims tap = unflatten(k, concatenated(conv.window.size, {channels}));
    loop::Instruction load{loop::Kind::load, conv.type, {}, conv.input, pixel[0]};
    for (int axis = 0; axis < conv.window.rank(); ++axis) {
      const Dim size = conv.input_shape[axis + 2];
      const Dim source = conv.window.source(axis, pixel[axis + 1], tap[axis]);
      load.position = load.position * size + source;
      if (conv.window.pad_before[axis] != 0) load.conditions.push_back(source);
      if (conv.window.pad_after[axis] != 0) load.conditions.push_back(size - 1 - source);
    }
    load.position = load.position * conv.channels() + group * channels + tap.back();
    return load;
  };
  const auto weights = [=](Dim group, Dim row, Dim k) {
    return loop::Instruction{
        loop::Kind::load, conv.type, {}, conv.weights, (group * n + row) * depth + k};
  };
  return {{.groups = conv.groups, .m = conv.result_pixels(), .n = n}, depth, {input}, {weights}};
}

/// Writes the function `name` of the concept SimtGemmProblem.
void write_operand(KernelSource& source, std::string_view name, const SimtOperands& operands,
                   const OperandLoad& operand, Dim rows, int tile_rows, int tile_k) {
  constexpr int kLanes = 4;
  const Dims extents{rows, operands.k};
  const Dims padded{ceil_div(rows, tile_rows) * tile_rows, ceil_div(operands.k, tile_k) * tile_k};
  const Dim matrix = Dim::index(20, operands.sizes.batch * operands.sizes.groups);
  source.name(matrix, "matrix");
  Dims index;
  Dims conditions;
  for (const int axis : {0, 1}) {
    const int lanes = (axis == 1) == operand.is_along_k ? kLanes : 1;
    const Dim variable = Dim::index(21 + axis, padded[axis] / lanes);
    source.name(variable, axis == 0 ? "row" : "k");
    index.push_back(variable * lanes + lane_variable(lanes));
    if (padded[axis] != extents[axis]) conditions.push_back(extents[axis] - 1 - index.back());
  }
  loop::Nest nest{{}, {operand.at(matrix, index[0], index[1])}};
  nest.code[0].conditions = concatenated(conditions, nest.code[0].conditions);

  source.line("TAUT_DEVICE auto {}(Index matrix, Index row, Index k) const {{", name);
  Statements statements(source, nest, {.lanes = kLanes, .movable_weights = true});
  statements.print(0);
  source.line("  return each<{}>([&](int lane) {{ return {}; }});", kLanes, statements.lane_of(0));
  source.line("}}");
}

Dim block_count(const GemmSizes& sizes, const SimtConfig& config) {
  return sizes.batch * sizes.groups * ceil_div(sizes.m, config.tile_m) *
         ceil_div(sizes.n, config.tile_n);
}

plan::Variant make_simt_gemm(const KernelRequest& request, const SimtOperands& operands,
                             const SimtConfig& config) {
  const GemmSizes& sizes = operands.sizes;
  KernelSource source(request, "backends/cuda/families/gemm/simt_gemm.cuh");
  source.constant("kTileM", config.tile_m);
  source.constant("kTileN", config.tile_n);
  source.constant("kTileK", config.tile_k);
  source.constant("kThreadM", config.thread_m);
  source.constant("kThreadN", config.thread_n);
  source.constant("kAIsAlongK", operands.a.is_along_k);
  source.constant("kWIsAlongK", operands.w.is_along_k);
  source.size_function("m", sizes.m);
  source.size_function("n", sizes.n);
  source.size_function("k", operands.k);
  write_operand(source, "a", operands, operands.a, sizes.m, config.tile_m, config.tile_k);
  write_operand(source, "w", operands, operands.w, sizes.n, config.tile_n, config.tile_k);
  write_vector_epilogue(source, request, sizes, lanes_dividing(sizes.n, 4));

  const int blocks_per_sm = config.threads() == 256 ? 2 : 3;  // leaves 128 registers or more
  const KernelStep launch{
      .name = "taut_gemm_simt", .blocks = block_count(sizes, config), .threads = config.threads()};
  KernelCost cost = fma_cost(request, 0.8 * config.efficiency);
  cost.operations = static_cast<double>(request.sampled(launch.blocks)) * config.tile_m *
                    config.tile_n *
                    static_cast<double>(round_up(request.sampled(operands.k), config.tile_k));
  return {
      format("float32 FMA {}x{}{}", config.tile_m, config.tile_n,
             config.slices > 1 ? format(", K in {} slices", config.slices) : ""),
      {estimated_step(request, source.compile(launch, "simt_gemm(problem)", blocks_per_sm), cost)}};
}

OrDeclined<Candidates> simt_gemm_candidates(const KernelRequest& request) {
  const ir::Value contraction = request.contraction();
  const DataType type = contraction.operand().element();
  if (type != DataType::float32 && !is_half(type)) return decline("it has no kernel for {}", type);
  const bool has_tensor_core_kernel = contains(request.taken_by, kWgmmaGemm.name) ||
                                      contains(request.taken_by, kMultistageGemm.name);
  if (has_tensor_core_kernel || (is_half(type) && !request.taken_by.empty()))
    return decline("it uses no tensor cores, and leaves {} to {}", type, request.taken_by.front());
  if (is_latency_bound_matmul(request))
    return decline("the matmul is too small to gain from tiles");

  const auto matmul = codegen::as_matmul(contraction);
  const SimtOperands operands = matmul
                                    ? matmul_operands(*matmul)
                                    : convolution_operands(*codegen::as_convolution(contraction));
  std::vector configs(kSimtConfigs.begin(), kSimtConfigs.end());
  std::ranges::stable_sort(configs, {}, [&](const SimtConfig& config) {
    const int64_t waves =
        ceil_div(request.sampled(block_count(operands.sizes, config)), request.target.sm_count);
    return static_cast<double>(waves * config.tile_m * config.tile_n) / config.efficiency;
  });
  return transformed(sublist(configs, 0, 2 * request.target.search_breadth),
                     [&](const SimtConfig& config) {
                       return Candidate{[=] { return make_simt_gemm(request, operands, config); }};
                     });
}

}  // namespace

const Family kSimtGemm{.name = "gemm/simt",
                       .applies = is_gemm,
                       .candidates = simt_gemm_candidates,
                       .needs_dense_weights = true};

}  // namespace taut::cuda
