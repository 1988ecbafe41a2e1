// The compressed form of 2:4 sparse weights.
#pragma once

namespace taut::sparse {

constexpr int kPieceColumns = 64;
constexpr int kValueBytes = kPieceColumns * 64;

/// 64 columns by 128 bytes of K, which two wgmma instructions multiply. First come the values that
/// are kept, in the 64-byte swizzle, and then the metadata, as words for a warpgroup's threads. The
/// pieces of 64 columns follow each other along K.
struct Piece {
  int element_bytes = 2;

  constexpr int length() const { return 128 / element_bytes; }
  constexpr int metadata_words() const { return 2 / element_bytes; }  ///< Of a thread.
  constexpr int bytes() const { return kValueBytes + 512 * metadata_words(); }
};

}  // namespace taut::sparse
