#pragma once

#include "ir/build.h"

namespace taut::ir {

struct Complex {
  Value real, imaginary;  ///< The second is null for a real signal.
};

/// The first `bins` of the discrete Fourier transform of each row of a matrix, in n log n time.
Complex fourier_transform(const Complex& rows, Dim bins);

}  // namespace taut::ir
