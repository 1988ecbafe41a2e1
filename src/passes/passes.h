// The passes that rewrite a graph, one file each. builder/pipeline.cpp lists their order. Fusion
// comes last, and is declared in fusion/fusion.h.
#pragma once

#include <taut/config.h>

#include "ir/build.h"
#include "ir/match.h"
#include "plan/program.h"
#include "plan/widening.h"

namespace taut::passes {

namespace op = ir::op;
using ir::Function;
using ir::Graph;
using ir::Reduction;
using ir::Value;
using ir::Values;

// ---- Passes whose result is portable

/// Folds constants, cancels views, keeps broadcasts from growing data, and brings arithmetic to the
/// one spelling that the recognisers look for.
void simplify(Graph& graph);
void eliminate_common_subexpressions(Graph& graph);
/// GELU and SiLU.
void recognize_activations(Graph& graph);
/// Layer norm, RMS norm and softmax.
void recognize_normalizations(Graph& graph);
void recognize_attention(Graph& graph);
/// Mixtures of experts, as PyTorch exports them, become grouped matmuls.
void recognize_experts(Graph& graph);
/// Moves constant scales and shifts, such as a batch norm's, into the weights and bias before them.
void fold_scales(Graph& graph);
/// Joins matmuls of one activation with different weights, such as those for Q, K and V.
void merge_sibling_matmuls(Graph& graph);
/// Moves the scale and the shift of a layer norm or an RMS norm into the matmuls that read it, and
/// centers their weights for a layer norm. Not for weights that are to be quantized or refitted.
void fold_norm_weights(Graph& graph);
/// Gives the floating-point inputs and outputs another type.
void change_io_type(Graph& graph, DataType type);
/// The names of the outputs that could overflow if `change_io_type` made them float16.
std::vector<std::string> outputs_wider_than_half(const Graph& graph);
/// Marks values to stay in float32: those that an override names, and those that the weights could
/// make too large for `half`.
void keep_fp32(Graph& graph, DataType half, const std::vector<PrecisionOverride>& overrides);
/// Decomposes the composites whose parts calibration must measure, and those that hold a matmul
/// whose weights or operands are quantized.
void decompose_for_quantization(Graph& graph, bool calibrates, bool quantizes_weights);
/// Weight-only quantization: the weights of matmuls become int8 or int4, and embedding tables int8.
void quantize_weights(Graph& graph, DataType type,
                      const std::vector<PrecisionOverride>& overrides = {});
/// Where a model quantizes only a matmul's weights, makes that a weight-only GEMM, so that the
/// weights are not folded back into floats.
void keep_weights_quantized(Graph& graph);
/// Multiplies weights that float16 would flush to zero by a power of two, and the result by its
/// inverse.
void scale_tiny_weights(Graph& graph);
/// Gives float32 contractions and embedding tables 16-bit operands, where that is safe.
void narrow_contractions(Graph& graph, DataType half,
                         const std::vector<PrecisionOverride>& overrides = {});

// ---- Passes for one target

/// Where a resize repeats pixels for a convolution, makes that read the small image.
void fold_upsampling(Graph& graph);
/// Keeps what has overflowed in float32, and gives the contractions that read it float32 operands.
void widen_overflows(Graph& graph, const plan::Widening& widening);
/// Where nothing between an input and an output would hide that float16 flushes the input to zero,
/// makes a run check that the input is large enough. Nodes that `forced` sets to fp16 ask for none.
void check_small_inputs(Graph& graph, const std::vector<plan::State>& states,
                        const std::vector<PrecisionOverride>& forced);
/// Makes contractions of dequantized operands multiply the quantized values. Quantize nodes move
/// back through pools and concatenations, and their scales are folded into earlier constants.
void lower_quantization(Graph& graph, bool has_float8);
/// Replaces each composite that `keeps` declines by its decomposition. False if there is none.
bool decompose_composites(Graph& graph, const std::function<bool(Value)>& keeps);
/// Where only some rows of a result are read, such as a classifier's one token, computes only
/// those, as far back as the rows stay apart.
void hoist_slices(Graph& graph);
/// Makes one convolution of two pointwise ones whose results are added.
void merge_summed_convolutions(Graph& graph);
/// Where a pointwise convolution follows a scale for each image and channel, as in
/// squeeze-and-excite, scales the weights rather than the far larger image.
void move_excitation_to_weights(Graph& graph);
/// Where a matmul's right operand repeats along a batch axis, makes that axis part of the rows, so
/// that the operand is not copied.
void move_batch_to_rows(Graph& graph);
/// Where a matmul's columns are gathered from a far smaller table, multiplies by the table, and
/// gathers from the products.
void multiply_before_gather(Graph& graph);
/// Gives attention with a mask the range of keys that each query sees, so that kernels can skip the
/// rest. Attentions with the same mask share the ranges.
void find_visible_keys(Graph& graph);
/// Pads K and attention's heads to a multiple of 8 elements, or of 16 for 8-bit types, as tensor
/// cores need. It also merges small convolution groups, and applies space-to-depth to an input with
/// very few channels. Stems stay as they are.
void align_contractions(Graph& graph);
/// Splits a large pool whose windows overlap into one pool along each axis.
void separate_pools(Graph& graph);
/// Replaces a gather's constant indices by arithmetic on positions, or a matrix of relative
/// positions by a vector. Any others are stored in 32 bits. No constants may be folded after it.
void compute_constant_indices(Graph& graph);

/// Makes each state's input its whole storage, and its output that storage after `place` nodes. A
/// cache that is only appended to gets just its new rows; anything else is written back at the end.
void place_states(Graph& graph, const std::vector<plan::State>& states);

struct LayoutOptions {
  /// Whether the weights of a matmul are stored K-major, with the reduction axis innermost.
  bool transposes_weights = false;
  /// Whether attention kernels compute their bias from its parts, rather than read it from memory.
  bool computes_attention_bias = false;
  /// Whether a stem takes its image with any strides, rather than channels-last.
  bool reads_strided_stems = false;
};

/// Chooses how each value lies in memory: convolutions run channels-last, and their neighbours
/// follow. Adds a copy where a contraction cannot read its operand in place, and for each output.
void assign_layouts(Graph& graph, const LayoutOptions& options);

}  // namespace taut::passes
