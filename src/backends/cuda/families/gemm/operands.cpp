#include "backends/cuda/families/gemm/operands.h"

#include "backends/cuda/compile/statements.h"
#include "backends/cuda/compile/window.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

bool is_aligned(const Dims& counts, DataType type) {
  return std::ranges::all_of(
      counts, [&](Dim count) { return always_divisible(count, 16 / element_bytes(type)); });
}

bool is_positive_constant(Dim size) { return size.is_constant() && size.max() > 0; }

std::optional<Declined> why_no_gemm_type(ir::Value contraction) {
  const DataType right = contraction.operand(1).element();
  if (contraction.element() == DataType::float32 || right == DataType::int8) return std::nullopt;
  return decline("it has no kernel for {} times {}", contraction.operand(0).element(), right);
}

/// `row_axis` is that of M or N, among the operand's three.
OrDeclined<Matrices> find_matrices(std::string_view side, const loop::Operand& operand,
                                   DataType type, Dim rows, Dim k, int row_axis) {
  const Dims& strides = operand.view.strides;
  const int k_axis = 3 - row_axis;
  const bool transposed = strides[k_axis] != 1;
  const Dim pitch = transposed ? strides[k_axis] : (rows == 1 ? k : strides[row_axis]);
  if (transposed && !is_half(type))
    return decline("the {} operand is not contiguous along K, as {} must be", side, type);
  if ((transposed && strides[row_axis] != 1) || pitch == 0)
    return decline("the {} operand has the strides {}, and so no contiguous rows", side, strides);
  if (!transposed && !is_aligned({k}, type))
    return decline("K = {} elements of {} is not a multiple of 16 bytes", k, type);
  if (!is_aligned({operand.view.offset, pitch, strides[0]}, type)) {
    return decline(
        "the {} operand's rows are not aligned to 16 bytes: {} at offset {} with strides {}", side,
        type, operand.view.offset, strides);
  }
  return Matrices{.buffer = operand.buffer,
                  .offset = operand.view.offset,
                  .pitch = pitch,
                  .stride = strides[0],
                  .transposed = transposed};
}

OrDeclined<GemmOperands> from_matmul(ir::Value contraction, const loop::Matmul& matmul) {
  const ir::DotSizes& sizes = matmul.sizes;
  if (!is_positive_constant(sizes.n)) return decline("N = {} is not a constant above 0", sizes.n);
  if (!is_positive_constant(sizes.k)) return decline("K = {} is not a constant above 0", sizes.k);
  const auto a = find_matrices("left", matmul.left, matmul.type, sizes.m, sizes.k, 1);
  if (!a) return a.declined();
  const auto w = find_matrices("right", matmul.right, matmul.type, sizes.n, sizes.k, 2);
  if (!w) return w.declined();
  return GemmOperands{.contraction = contraction,
                      .type = matmul.type,
                      .batch = sizes.batch,
                      .m = sizes.m,
                      .n = sizes.n.offset(),
                      .channels = sizes.k.offset(),
                      .a = *a,
                      .w = *w};
}

OrDeclined<GemmOperands> from_convolution(ir::Value contraction, const loop::Convolution& conv) {
  const Dim channels = conv.channels() / conv.groups;
  const Dim n = conv.filters() / conv.groups;
  const Dim taps = product(conv.window.size);
  if (!is_positive_constant(taps * channels * n))
    return decline("N = {} and K = {} must be constants above 0", n, taps * channels);
  if (!is_aligned({channels}, conv.type))
    return decline("a group's {} channels of {} are not a multiple of 16 bytes", channels,
                   conv.type);
  return GemmOperands{
      .contraction = contraction,
      .type = conv.type,
      .groups = conv.groups,
      .m = conv.result_pixels(),
      .n = n.offset(),
      .taps = taps.offset(),
      .channels = channels.offset(),
      .a = {},
      .w = {.buffer = conv.weights, .pitch = taps * channels, .stride = n * taps * channels},
      .image = conv};
}

}  // namespace

void Matrices::write(KernelSource& source, std::string_view name,
                     const std::string& address) const {
  source.line(
      "TAUT_DEVICE auto {}(Index matrix, Index row) const {{ return {} + ({} + matrix * {} + row * "
      "{}); }}",
      name, address, source.expression(offset), source.expression(stride),
      source.expression(pitch));
}

void GemmOperands::write(KernelSource& source) const {
  source.line("using Element = {};", short_name(type));
  source.line("using Accumulator = {};", short_name(accumulator_type(type)));
  source.constant("kN", n);
  source.constant("kIsGated", is_gated);
  source.constant("kTaps", taps);
  source.constant("kChannels", channels);
  source.constant("kGroups", groups);
  source.constant("kIsBatch", batch != 1);
  source.constant("kConstantW", source.is_weight(w.buffer));
  source.constant("kIsImage", image.has_value());
  if (image) write_window(source, *image);
  source.size_function("batch", batch);
  source.size_function("m", m);
}

void GemmOperands::write_addresses(KernelSource& source) const {
  if (image) {
    source.address_function("input", source.input(image->input, type));
  } else {
    a.write(source, "a", source.input(a.buffer, type));
  }
  w.write(source, "w", source.input(w.buffer, contraction.operand(1).element()));
}

void place_epilogue(loop::Nest& epilogue, KernelSource& source, ir::Value contraction,
                    const GemmSizes& sizes, int lanes) {
  const auto& [batch, groups, m, n] = sizes;
  const Dims place = index_variables({batch * groups, m, n / lanes}, 10);
  source.name(place[0], "matrix");
  source.name(place[1], "row");
  source.name(place[2], "vector");

  const Axes order = result_order(contraction);
  const Dims outer = permuted(contraction.shape(), sublist(order, 0, length(order) - 1));
  const int batch_rank = batch == 1 ? 0 : length(outer) - 1;
  Dims index = concatenated(unflatten(place[0], sublist(outer, 0, batch_rank)),
                            unflatten(place[1], sublist(outer, batch_rank, length(outer))));
  index.push_back((groups > 1 ? place[0] * n : 0) + place[2] * lanes + lane_variable(lanes));
  index = permuted(index, inverse(order));
  substitute_axes(epilogue, index);
}

void write_vector_epilogue(KernelSource& source, const KernelRequest& request,
                           const GemmSizes& sizes, int lanes) {
  loop::Nest epilogue = codegen::lower_epilogue(request.fusion());
  place_epilogue(epilogue, source, request.contraction(), sizes, lanes);
  source.constant("kLanes", lanes);
  source.line("TAUT_DEVICE void finish(Index matrix, Index row, Index vector,");
  source.line("    const Lanes<{}, kLanes>& accumulators, OverflowCheck& overflow) const {{",
              short_name(request.contraction().element()));
  Statements(source, epilogue, {.lanes = lanes, .movable_weights = true}).print_all();
  source.line("}}");
}

void write_early_epilogue(KernelSource& source, const KernelRequest& request,
                          const GemmSizes& sizes) {
  loop::Nest epilogue = codegen::lower_epilogue(request.fusion());
  place_epilogue(epilogue, source, request.contraction(), sizes, 1);
  Statements statements(source, epilogue, {});
  const auto print_where = [&](const auto& is_wanted) {
    for (int i = 0; i < length(epilogue.code); ++i) {
      if (is_wanted(epilogue.code[i])) statements.print(i);
    }
  };
  const auto is_early = [](const loop::Instruction& code) {
    return code.kind == loop::Kind::load && code.operands.empty();
  };
  source.line("TAUT_DEVICE auto start_epilogue(Index row, Index vector) const {{");
  print_where(is_early);
  source.line("  return [=, this](const Lanes<f32, 1>& accumulators, OverflowCheck& overflow) {{");
  print_where(std::not_fn(is_early));
  source.line("  }};");
  source.line("}}");
}

std::optional<Matrices> GemmOperands::as_matrices(const loop::Instruction& access) const {
  const Dims variables = index_variables(contraction.shape());
  const auto at = [&](Dim position, Dim moved) {
    return substitute(position, transformed(variables, [&](Dim variable) {
                        return std::pair(variable, Dim(variable == moved && moved != 0 ? 1 : 0));
                      }));
  };
  const Dim column = codegen::column_position(contraction);
  const Dim row = (codegen::dense_position(contraction) - column) / (n * groups);
  const auto next_row = std::ranges::find_if(variables, [&](Dim v) { return at(row, v) == 1; });
  const Dim offset = at(access.position, 0);
  const Dim pitch =
      next_row == variables.end() ? n * groups : at(access.position, *next_row) - offset;
  if (!access.conditions.empty() || access.position != offset + row * pitch + column ||
      !offset.is_constant() || !pitch.is_constant() || pitch.min() < n * groups ||
      !is_aligned({offset, pitch}, access.type))
    return std::nullopt;
  return Matrices{.buffer = access.buffer,
                  .offset = offset,
                  .pitch = pitch,
                  .stride = groups > 1 ? Dim(n) : m * pitch};
}

bool is_gemm(const KernelRequest& request) {
  const ir::Value contraction = request.contraction();
  return ir::is_any<ir::op::Dot>(contraction) ||
         (ir::is_any<ir::op::Conv>(contraction) && !is_depthwise(contraction) &&
          !is_stem(contraction));
}

std::optional<Declined> why_no_tensor_cores(const KernelRequest& request) {
  const Precision precision = request.target.precision;
  if (request.contraction().operand().element() == DataType::float32 &&
      precision != Precision::tf32)
    return decline("tensor cores take float32 only as tf32, and the precision is {}", precision);
  const Architecture& architecture = request.target.architecture;
  if (request.contraction().operand().element() == DataType::bfloat16 &&
      !architecture.has.ampere_math)
    return decline("the tensor cores of {} do not take bfloat16", architecture.name());
  return why_no_gemm_type(request.contraction());
}

OrDeclined<GemmOperands> as_gemm(ir::Value contraction) {
  if (const auto declined = why_no_gemm_type(contraction)) return *declined;
  if (const auto matmul = codegen::as_matmul(contraction)) return from_matmul(contraction, *matmul);
  const loop::Convolution conv = *codegen::as_convolution(contraction);
  if (conv.window.rank() > 3)
    return decline("the convolution is over {} axes, and it takes at most 3", conv.window.rank());
  return from_convolution(contraction, codegen::with_more_axes(codegen::with_fewer_axes(conv), 2));
}

}  // namespace taut::cuda
