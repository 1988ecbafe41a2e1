// The payloads of CUDA steps.
#pragma once

#include "loop/contractions.h"

namespace taut::cuda {

/// What a TMA descriptor says: boxes in the swizzle of their width. Axes go from the
/// innermost out, and the offset and the strides count bytes.
struct TensorMapSpec {
  int buffer = -1;                    ///< -1 for a descriptor that the kernel does not use.
  DataType type = DataType::float16;  ///< float32 is rounded to tf32 as it is loaded.
  Dim offset = 0;
  Dims sizes = {}, strides = {};
  int box_rows = 0, box_bytes = 128;  ///< Rows of 128 or 64 bytes are in the swizzle of that width.
  std::vector<int> outer_box = {};    ///< Its sizes from the third axis on, where they are not 1.
  /// For an image, along x, y and perhaps z: where a window may start, from its first and its last
  /// pixel, and how far the window moves.
  std::vector<int> lower_corner = {}, upper_corner = {}, steps = {};

  TAUT_FIELDS(buffer, type, offset, sizes, strides, box_rows, box_bytes, outer_box, lower_corner,
              upper_corner, steps)
};

/// 2:4 sparse weights of [N, K], which a kernel takes compressed.
struct SparseWeights {
  int buffer = -1;  ///< -1 for a kernel that has none.
  DataType type = DataType::float16;
  int64_t n = 0, k = 0;

  TAUT_FIELDS(buffer, type, n, k)
};

/// A kernel of Taut's own. Its first argument is a struct of 8-byte words: the addresses of
/// `buffers`, the values of `sizes`, a FaultReporter, a DependentLaunch and a Direction. Any tensor
/// maps are the second.
struct KernelStep {
  static constexpr std::string_view kKind = "cuda.kernel";
  std::string name;
  std::string cubin = {};
  Dim blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  int cluster = 1;
  /// Whether the next kernel's blocks should fit beside its own. An SM cannot change its split of
  /// shared memory and L1 while a block runs.
  bool shares_sm = false;
  bool persistent = false;   ///< Whether to launch no more blocks than can run at once.
  bool cooperative = false;  ///< Whether its blocks wait for each other, so all must run at once.
  /// Whether it has tensor maps, but gains from the L1 cache too.
  bool needs_l1 = false;
  /// A kernel that reallocates registers between its warps (setmaxnreg) would wait for ever if it
  /// had fewer.
  int least_registers = 0;
  std::vector<int> buffers = {};
  Dims sizes = {};
  std::vector<TensorMapSpec> tensor_maps = {};
  SparseWeights sparse_weights = {};

  TAUT_FIELDS(name, cubin, blocks, threads, shared_bytes, cluster, shares_sm, persistent,
              cooperative, needs_l1, least_registers, buffers, sizes, tensor_maps, sparse_weights)
};

/// The most workspace that a library may ever ask for.
constexpr int64_t kMostWorkspace = int64_t{64} << 20;

/// A library's choice of algorithm. It holds only for the version that made it; without it, or
/// where it does not fit the sizes, the library's heuristics choose.
struct LibraryHint {
  int64_t version = 0;
  std::string choice = {};

  TAUT_FIELDS(version, choice)
};

struct CublasStep {
  static constexpr std::string_view kKind = "cuda.cublaslt";
  loop::Matmul matmul;
  loop::SimpleEpilogue epilogue;
  bool tf32 = false;
  LibraryHint hint = {};
  Bindings tuned_sizes = {};  ///< Empty where the sizes never change.
  int64_t workspace_limit = kMostWorkspace;

  TAUT_FIELDS(matmul, epilogue, tf32, hint, tuned_sizes, workspace_limit)
};

struct CudnnConvolutionStep {
  static constexpr std::string_view kKind = "cuda.cudnn_convolution";
  loop::Convolution convolution;
  loop::SimpleEpilogue epilogue;
  bool tf32 = false;
  LibraryHint hint = {};
  Shape hinted_shape = {};  ///< A cuDNN plan serves one `cudnn_shape`.
  int64_t workspace_limit = kMostWorkspace;

  TAUT_FIELDS(convolution, epilogue, tf32, hint, hinted_shape, workspace_limit)
};

/// For sizes that never change: cuDNN compiles a kernel for each shape.
struct CudnnAttentionStep {
  static constexpr std::string_view kKind = "cuda.cudnn_attention";
  loop::Attention attention;
  int result = 0;
  LibraryHint hint = {};
  int64_t workspace_limit = kMostWorkspace;

  TAUT_FIELDS(attention, result, hint, workspace_limit)
};

}  // namespace taut::cuda
