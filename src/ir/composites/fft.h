#pragma once

#include "ir/composite.h"

namespace taut::ir::op {

/// The first `bins` of the discrete Fourier transform of [..., n, 1] real or [..., n, 2] complex
/// numbers, as [..., bins, 2]. The inverse transform divides by n.
struct Fft {
  static constexpr std::string_view kName = "fft";
  Dim bins;
  bool inverse = false;
  TAUT_FIELDS(bins, inverse)

  /// What it computes in, for that many transforms of length `n`.
  static DataType working_type(DataType element, Dim rows, Dim n);
  Types infer(const Types& operands) const;
  Values decompose(const Values& operands) const;
};

}  // namespace taut::ir::op
