// How scales or zero points lie in shared memory. The host compiler and NVRTC both read this file,
// so it includes nothing.
#pragma once

namespace taut::weight_only {

/// The parameters of one column, for a span of K. cp.async copies only aligned pieces of 4 to 16
/// bytes, so a window that may start inside a word takes whole words around it.
struct ParameterWindow {
  int element_bytes = 0;
  int row_blocks = 1;  ///< Of a whole column.
  int blocks = 1;

  constexpr int used_bytes() const { return blocks * element_bytes; }
  constexpr int alignment() const {
    const int all = 16 | used_bytes() | row_blocks * element_bytes;
    return all & -all;
  }
  constexpr int piece_bytes() const { return alignment() < 4 ? 4 : alignment(); }
  constexpr int pieces() const {
    return (used_bytes() + 2 * piece_bytes() - alignment() - 1) / piece_bytes();
  }
  /// Padded, where columns would share their banks.
  constexpr int pitch() const {
    const int bytes = pieces() * piece_bytes();
    return bytes % 64 == 0 ? bytes + 16 : bytes;
  }
};

}  // namespace taut::weight_only
