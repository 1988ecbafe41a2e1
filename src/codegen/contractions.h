// A fusion's contraction and epilogue, in the terms that libraries and kernel templates take.
#pragma once

#include "codegen/lower.h"
#include "loop/contractions.h"

namespace taut::codegen {

/// For a dot, or a convolution that is one: a single tap, with no stride, padding or groups.
std::optional<loop::Matmul> as_matmul(ir::Value contraction);
std::optional<loop::Convolution> as_convolution(ir::Value contraction);
std::optional<loop::Attention> as_attention(ir::Value contraction);
std::optional<loop::PackedWeights> as_packed_weights(ir::Value contraction);

/// Of a contraction. It is 0 for null.
Dim multiplications_in(ir::Value contraction);
/// Of a fusion's contraction, or of all those in a chain.
Dim multiplications_in(const ir::op::Fusion& fusion);

/// Puts axes of size 1 in front, until it is over at least `rank` axes.
loop::Convolution with_more_axes(loop::Convolution conv, int rank);
/// The same convolution over two axes, if its filter does not move along the first of three, or
/// along the last two. Channels-last data lies just as before.
loop::Convolution with_fewer_axes(loop::Convolution conv);

/// How much of an epilogue a library takes.
struct EpilogueAbility {
  bool bias = false;
  bool residual = false;
  std::vector<ir::Function> activations = {};
  /// Whether it can give 16-bit results, from operands of that type.
  bool narrows = true;
  bool quantizes = false;
  /// The buffers that it must neither read nor write. The tail does that.
  std::vector<int> avoided_buffers = {};
  /// Whether the tail's two axes must be the rows and columns of the head's result.
  bool needs_matrix_tail = false;
};

/// An epilogue as the part that a library does, and a kernel of our own for the rest.
struct SplitEpilogue {
  loop::SimpleEpilogue head;
  std::optional<loop::Nest> tail;
  /// Of the buffer between the two, if they need one. It follows those for operands.
  Dims scratch_bytes;
};

SplitEpilogue split_epilogue(const ir::op::Fusion& fusion, const EpilogueAbility& ability);

/// Such as "+bias+relu, then a kernel", for a candidate's name.
std::string to_string(const SplitEpilogue& split);

/// The position of the contraction's element in a dense buffer of its own layout, in the variables
/// of `lower_epilogue`; and its column or channel.
Dim dense_position(ir::Value contraction);
Dim column_position(ir::Value contraction);

}  // namespace taut::codegen
