// The part of NCCL's C interface that Taut calls, which has been the same since NCCL 2.10. It is
// declared here, so that a build needs no NCCL.
#pragma once

#include <array>

#include "backends/cuda/run/driver.h"
#include "base/error.h"

namespace taut::cuda {

class Nccl {
  // First, since the functions come from it.
  Library library_ =
      open_nvidia_library("NCCL 2 (pip install nvidia-nccl-cu13, or -cu12)", "libnccl.so.2");

 public:
  using Ranks = void*;
  struct Id {
    std::array<char, 128> bytes;
  };
  enum Type : int {
    kInt8,
    kUint8,
    kInt32,
    kUint32,
    kInt64,
    kUint64,
    kHalf,
    kFloat,
    kDouble,
    kBfloat16
  };
  enum Operation : int { kSum, kProduct, kMax, kMin };

  /// Converts to a pointer to any function.
  struct Symbol {
    const Library& library;
    const char* name;

    template <class Function>
    operator Function*() const {
      return library.function<Function>(name);
    }
  };

  using Size = std::size_t;
  // clang-format off
  const char* (*error_text)(int) = Symbol{library_, "ncclGetErrorString"};
  int (*make_id)(Id*) = Symbol{library_, "ncclGetUniqueId"};
  int (*join)(Ranks*, int size, Id, int rank) = Symbol{library_, "ncclCommInitRank"};
  int (*destroy)(Ranks) = Symbol{library_, "ncclCommDestroy"};
  int (*abort)(Ranks) = Symbol{library_, "ncclCommAbort"};
  int (*size_of)(Ranks, int*) = Symbol{library_, "ncclCommCount"};
  int (*rank_in)(Ranks, int*) = Symbol{library_, "ncclCommUserRank"};
  int (*device_of)(Ranks, int*) = Symbol{library_, "ncclCommCuDevice"};
  int (*all_reduce)(const void*, void*, Size, Type, Operation, Ranks, CUstream) = Symbol{library_, "ncclAllReduce"};
  int (*reduce_scatter)(const void*, void*, Size, Type, Operation, Ranks, CUstream) = Symbol{library_, "ncclReduceScatter"};
  int (*reduce)(const void*, void*, Size, Type, Operation, int root, Ranks, CUstream) = Symbol{library_, "ncclReduce"};
  int (*all_gather)(const void*, void*, Size, Type, Ranks, CUstream) = Symbol{library_, "ncclAllGather"};
  int (*broadcast)(const void*, void*, Size, Type, int root, Ranks, CUstream) = Symbol{library_, "ncclBroadcast"};
  int (*send)(const void*, Size, Type, int peer, Ranks, CUstream) = Symbol{library_, "ncclSend"};
  int (*receive)(void*, Size, Type, int peer, Ranks, CUstream) = Symbol{library_, "ncclRecv"};
  int (*begin_batch)() = Symbol{library_, "ncclGroupStart"};
  int (*end_batch)() = Symbol{library_, "ncclGroupEnd"};
  // clang-format on

  Nccl() {
    constexpr int kOldest = 21000;
    int version = 0;
    library_.function<int(int*)>("ncclGetVersion")(&version);
    if (version < kOldest)
      fail(ErrorCode::device_unavailable, "NCCL is too old: it is {}, before 2.10", version);
  }
};

inline const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

inline void check_nccl(int status) {
  if (status != 0) {
    fail(ErrorCode::communication_failed, "NCCL: {}; NCCL_DEBUG=WARN shows more",
         nccl().error_text(status));
  }
}

}  // namespace taut::cuda
