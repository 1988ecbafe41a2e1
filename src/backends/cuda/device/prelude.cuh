// What every kernel needs: short vectors, vectorized loads and stores, programmatic dependent
// launch, and the reporting of faults. The kernels include no CUDA header, so users need none.
#pragma once

#include "backends/cuda/device/numbers.cuh"

namespace taut {

/// A short vector in one thread's registers. These are lanes as in SIMD, not those of a warp.
template <class T, int kCount>
struct Lanes {
  T at[kCount];

  TAUT_DEVICE T& operator[](int lane) { return at[lane]; }
  TAUT_DEVICE const T& operator[](int lane) const { return at[lane]; }
};

template <class To, class From>
TAUT_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <int kCount, class Function>
TAUT_DEVICE auto each(Function function) {
  Lanes<decltype(function(0)), kCount> result;
#pragma unroll
  for (int lane = 0; lane < kCount; ++lane) result[lane] = function(lane);
  return result;
}

/// The same for a type that cannot be assigned, such as a lambda's.
template <int kCount, int... kLanes, class Function>
TAUT_DEVICE auto make_each(Function function) {
  if constexpr (sizeof...(kLanes) == kCount) {
    return Lanes<decltype(function(0)), kCount>{{function(kLanes)...}};
  } else {
    return make_each<kCount, kLanes..., static_cast<int>(sizeof...(kLanes))>(function);
  }
}

/// The chosen lanes, in that order.
template <int... kChosen, class T, int kCount>
TAUT_DEVICE Lanes<T, sizeof...(kChosen)> pick_lanes(const Lanes<T, kCount>& from) {
  return {{from[kChosen]...}};
}

/// Vectors of one length, end to end.
template <class T, int kCount, class... More>
TAUT_DEVICE auto join_lanes(const Lanes<T, kCount>& first, const More&... more) {
  constexpr int kParts = 1 + sizeof...(More);
  const Lanes<T, kCount> parts[kParts] = {first, more...};
  return each<kParts * kCount>([&](int i) { return parts[i / kCount][i % kCount]; });
}

// clang-format off
template <int kBytes> struct Chunk;
template <> struct Chunk<1> { using Type = u8; };
template <> struct Chunk<2> { using Type = u16; };
template <> struct Chunk<4> { using Type = u32; };
template <> struct Chunk<8> { using Type = uint2; };
template <> struct Chunk<16> { using Type = uint4; };
// clang-format on

/// Loads a piece that is aligned to its size, or gives zeros. kConstant lets the compiler share and
/// move the load. That is only for weights: it also moves it across `DependentLaunch::wait`.
template <class Piece, bool kConstant = false>
TAUT_DEVICE Piece load_piece(const void* address, bool wanted = true) {
  const auto* source = static_cast<const Piece*>(address);
  Piece piece{};
  // Only the load is conditional, so that it becomes a predicate rather than a branch.
  if (wanted) piece = kConstant ? __ldg(source) : *source;
  return piece;
}

/// The elements of type T that the bits hold.
template <class T, class Bits>
TAUT_DEVICE auto widen_all(const Bits& bits) {
  constexpr int kCount = sizeof(Bits) / sizeof(T);
  if constexpr (kIsHalf<T> && alignof(Bits) >= 4) {
    Lanes<u32, kCount / 2> words;
    memcpy(&words, &bits, sizeof words);
    return each<kCount>(
        [&](int i) { return i % 2 == 0 ? unpack<T>(words[i / 2]).x : unpack<T>(words[i / 2]).y; });
  } else if constexpr (kIsByte<T> && alignof(Bits) >= 2) {
    constexpr int kEach = alignof(Bits) == 2 ? 2 : 4;
    Lanes<typename Chunk<kEach>::Type, kCount / kEach> words;
    memcpy(&words, &bits, sizeof words);
    return each<kCount>([&](int i) { return byte_of<T>(words[i / kEach], i % kEach); });
  } else if constexpr (kSame<T, e4m3fn> && alignof(Bits) >= 2) {
    Lanes<u16, kCount / 2> pairs;
    memcpy(&pairs, &bits, sizeof pairs);
    return each<kCount>([&](int i) {
      return i % 2 == 0 ? unpack_float8(pairs[i / 2]).x : unpack_float8(pairs[i / 2]).y;
    });
  } else {
    Lanes<T, kCount> stored;
    memcpy(&stored, &bits, sizeof stored);
    return each<kCount>([&](int i) { return widen(stored[i]); });
  }
}

template <class T, class Bits, class Value, int kCount>
TAUT_DEVICE Bits narrow_all(const Lanes<Value, kCount>& values) {
  Bits bits;
  if constexpr (kIsHalf<T> && alignof(Bits) >= 4) {
    const auto words =
        each<kCount / 2>([&](int i) { return pack<T>(values[2 * i], values[2 * i + 1]); });
    memcpy(&bits, &words, sizeof bits);
  } else if constexpr (kIsQuantized<T> && kSame<Value, f32> && alignof(Bits) >= 2) {
    const auto pairs = each<kCount / 2>(
        [&](int i) { return pack_quantized<T>(values[2 * i], values[2 * i + 1]); });
    memcpy(&bits, &pairs, sizeof bits);
  } else {
    const auto stored = each<kCount>([&](int i) { return narrow<T>(values[i]); });
    memcpy(&bits, &stored, sizeof bits);
  }
  return bits;
}

/// Loads in pieces of kAligned elements.
template <int kCount, int kAligned = kCount, bool kConstant = false, class T>
TAUT_DEVICE Lanes<ComputeType<T>, kCount> load(const T* address, bool wanted = true) {
  using Piece = typename Chunk<kAligned * sizeof(T)>::Type;
  return widen_all<T>(each<kCount / kAligned>(
      [&](int i) { return load_piece<Piece, kConstant>(address + i * kAligned, wanted); }));
}

/// Returns the bits that it has stored.
template <int kAligned, class T, class Value, int kCount>
TAUT_DEVICE auto store(T* address, const Lanes<Value, kCount>& values) {
  using Piece = typename Chunk<kAligned * sizeof(T)>::Type;
  const auto pieces = narrow_all<T, Lanes<Piece, kCount / kAligned>>(values);
#pragma unroll
  for (int i = 0; i < kCount / kAligned; ++i) reinterpret_cast<Piece*>(address)[i] = pieces[i];
  return pieces;
}

/// The same to global memory, with no branch, so that the work for the next values overlaps with
/// that for these. Unless it is `wanted`, it stores nothing and returns zeros.
template <int kAligned, class T, class Value, int kCount>
TAUT_DEVICE auto store(T* address, const Lanes<Value, kCount>& values, bool wanted) {
  using Piece = typename Chunk<kAligned * sizeof(T)>::Type;
  using Pieces = Lanes<Piece, kCount / kAligned>;
  const auto pieces = narrow_all<T, Pieces>(values);
#pragma unroll
  for (int i = 0; i < kCount / kAligned; ++i) {
    Lanes<u32, 4> words = {};
    memcpy(&words, &pieces[i], sizeof(Piece));
#define TAUT_STORE(TYPE, WORDS)                                                          \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p st.global" TYPE " [%0], " WORDS \
               "; }" ::"l"(address + i * kAligned),                                      \
               "r"(int{wanted}), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]))
    if constexpr (sizeof(Piece) == 1) TAUT_STORE(".b8", "%2");
    if constexpr (sizeof(Piece) == 2) TAUT_STORE(".b16", "%2");
    if constexpr (sizeof(Piece) == 4) TAUT_STORE(".b32", "%2");
    if constexpr (sizeof(Piece) == 8) TAUT_STORE(".v2.b32", "{%2, %3}");
    if constexpr (sizeof(Piece) == 16) TAUT_STORE(".v4.b32", "{%2, %3, %4, %5}");
#undef TAUT_STORE
  }
  return wanted ? pieces : Pieces{};
}

/// Into L2. That is safe before the previous kernel has ended.
TAUT_DEVICE void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// The same for a run of bytes, by one thread.
template <int kBytes>
TAUT_DEVICE void prefetch_bytes(const void* first) {
#pragma unroll
  for (int i = 0; i < kBytes; i += 64) prefetch_line(static_cast<const u8*>(first) + i);
}

/// The same by TMA, from Hopper on, for a multiple of 16 bytes.
TAUT_DEVICE void bulk_prefetch(const void* first, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
}

/// A few kB of weights, by a whole block, into L2.
TAUT_DEVICE void prefetch_weights(const void* weights, int bytes) {
  for (int i = 128 * threadIdx.x; i < bytes; i += 128 * blockDim.x)
    prefetch_line(static_cast<const u8*>(weights) + i);
}

/// Programmatic dependent launch (PDL): on a GPU that has it, a kernel may start once every block
/// of the one before it has released it. Most do that in `wait`.
struct DependentLaunch {
  /// Whether it needs nothing from the kernels that may still be running when it starts.
  u32 is_independent;
  /// Whether it releases the next kernel as soon as it starts. That one is not independent.
  u32 releases_early;
  /// Weights that a later kernel will read, and how many of their bytes a block prefetches into L2.
  const u8* prefetch;
  i64 prefetch_bytes, prefetch_share;

  TAUT_DEVICE void begin() const {
#if TAUT_HAS_DEPENDENT_LAUNCH
    // L1 may hold what the memory was before. Even where it is predicated off, this waits for all
    // earlier loads, so it comes before any.
    if (is_independent != 0) asm volatile("fence.acquire.gpu;" ::: "memory");
    const u32 first = blockIdx.x * static_cast<u32>(prefetch_share);
    if (threadIdx.x == blockDim.x - 1 && blockIdx.x < 128 &&
        first < static_cast<u32>(prefetch_bytes)) {
      bulk_prefetch(prefetch + first, ::min(static_cast<u32>(prefetch_share),
                                            static_cast<u32>(prefetch_bytes) - first));
    }
#if !TAUT_STREAMS_WEIGHTS
    if (releases_early != 0) release();
#endif
#endif
  }

  /// Every thread calls this before it touches anything but weights.
  TAUT_DEVICE void wait() const {
#if TAUT_HAS_DEPENDENT_LAUNCH
    if (is_independent == 0) asm volatile("griddepcontrol.wait;" ::: "memory");
#if !TAUT_STREAMS_WEIGHTS
    release();
#endif
#endif
  }

  /// One thread does it for its block. A kernel that streams weights calls it after `wait`, once it
  /// has asked for the last of them. The next kernel's loads then fill the gap between the two,
  /// and do not compete with its own.
  TAUT_DEVICE void release() const {
#if TAUT_HAS_DEPENDENT_LAUNCH
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
  }

  /// A kernel waits only for the one before it, so none may end before its own predecessor.
  TAUT_DEVICE void end() const {
#if TAUT_HAS_DEPENDENT_LAUNCH
    if (is_independent != 0 && blockIdx.x == gridDim.x - 1 && threadIdx.x == 0)
      asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  }
};

/// Large kernels go through their rows in turn forwards and backwards, so that each starts with
/// what the one before has left in L2. A kernel may ignore this.
struct Direction {
  alignas(8) u32 is_reversed;

  /// Which of `count` pieces of work comes in this place. Past the last, it is the place itself.
  TAUT_DEVICE u32 piece(u32 place, u32 count) const {
    return is_reversed != 0 && place < count ? count - 1 - place : place;
  }
  /// Stands for blockIdx.x, where each block has one piece.
  TAUT_DEVICE u32 block() const {
    return is_reversed != 0 ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  }
};

/// Writes the step's tag to a status word in host memory: as it is for an index out of range, and
/// negated for an overflow.
struct FaultReporter {
  int* word;
  i64 tag;
};

/// Reports an index that is out of range only when it ends, since no load can move above a store.
struct IndexCheck {
  const FaultReporter& fault;
  bool has_failed = false;

  /// An index that counts from the end if it is negative. One out of range gives 0, which is safe.
  template <class Index>
  TAUT_DEVICE Index operator()(i64 index, Index size, bool matters) {
    const u64 position = index < 0 ? index + size : index;
    const bool is_inside = position < static_cast<u64>(size);
    has_failed |= matters && !is_inside;
    return is_inside ? static_cast<Index>(position) : 0;
  }

  /// The same in half the instructions.
  template <class Index>
  requires kSame<Index, i32> TAUT_DEVICE i32 operator()(i32 index, Index size, bool matters) {
    const i32 position = index < 0 ? index + size : index;
    const bool is_inside = static_cast<u32>(position) < static_cast<u32>(size);
    has_failed |= matters && !is_inside;
    return is_inside ? position : 0;
  }

  TAUT_DEVICE ~IndexCheck() {
    if (has_failed) *fault.word = static_cast<int>(fault.tag);
  }
};

/// Keeps the largest magnitude that a thread rounds to float16, and tests it once, when it ends.
/// Both kinds of maximum pass over NaN.
struct OverflowCheck {
  const FaultReporter& fault;
  u32 largest_pair = 0;
  float largest_finite = 0;

  /// Takes any infinity for an overflow. On Hopper it is one instruction for four values.
  template <class Halves>
  TAUT_DEVICE void add_rounded(const Halves& halves) {
    Lanes<u32, (sizeof halves + 3) / 4> pairs = {};
    memcpy(&pairs, &halves, sizeof halves);
#pragma unroll
    for (const u32 pair : pairs.at) {
#if TAUT_HAS_AMPERE_MATH
      asm volatile("{ .reg .b32 size; abs.f16x2 size, %1; max.f16x2 %0, %0, size; }"
                   : "+r"(largest_pair)
                   : "r"(pair));
#else
      // A half that is infinite compares as 1.0, which has every bit of the exponent but the top.
      u32 ones;
      asm("{ .reg .b32 size; and.b32 size, %1, 0x7fff7fff; set.eq.f16x2.f16x2 %0, size, %2; }"
          : "=r"(ones)
          : "r"(pair), "r"(0x7c007c00));
      largest_pair |= ones | ones << 1;
#endif
    }
  }

  template <int kCount>
  TAUT_DEVICE void add(const Lanes<float, kCount>& values) {
#pragma unroll
    for (const float x : values.at)  // the product makes NaN of an infinity
      largest_finite = fmaxf(largest_finite, fabsf(fmaf(x, 0, x)));
  }

  TAUT_DEVICE ~OverflowCheck() {
    // Adding 1 to an exponent of all ones carries into the sign.
    if (((largest_pair + 0x04000400) & 0x80008000) != 0 || largest_finite >= 65520)
      *fault.word = -static_cast<int>(fault.tag);
  }
};

// Sizes divide as taut::Dim does. The unsigned forms are for dividends that are never negative.
TAUT_DEVICE i32 quotient(i32 a, i32 b) {
  return static_cast<i32>(static_cast<u32>(a) / static_cast<u32>(b));
}
TAUT_DEVICE i64 quotient(i64 a, i64 b) {
  return static_cast<i64>(static_cast<u64>(a) / static_cast<u64>(b));
}
TAUT_DEVICE i32 modulo(i32 a, i32 b) {
  return static_cast<i32>(static_cast<u32>(a) % static_cast<u32>(b));
}
TAUT_DEVICE i64 modulo(i64 a, i64 b) {
  return static_cast<i64>(static_cast<u64>(a) % static_cast<u64>(b));
}

/// Whether 0 <= x < end, in one comparison. `end` is not negative.
TAUT_DEVICE bool is_below(i32 x, i32 end) { return static_cast<u32>(x) < static_cast<u32>(end); }
TAUT_DEVICE bool is_below(i64 x, i64 end) { return static_cast<u64>(x) < static_cast<u64>(end); }

/// Keeps the compiler from computing the value again in each iteration of a loop, as it does to
/// spare a register. A whole warp calls it.
template <class T>
TAUT_DEVICE T computed_once(T value) {
  return __shfl_xor_sync(~0U, value, 0);
}

/// Removes the last digit from a number that is never negative.
template <class Index>
TAUT_DEVICE Index take_digit(Index& number, Index base) {
  const Index digit = modulo(number, base);
  number = quotient(number, base);
  return digit;
}

template <class Index>
TAUT_DEVICE Index floor_quotient(Index a, Index b) {
  return a >= 0 ? quotient(a, b) : -1 - quotient(-1 - a, b);
}

template <class Index>
TAUT_DEVICE Index floor_modulo(Index a, Index b) {
  return a - floor_quotient(a, b) * b;
}

template <class Index>
TAUT_DEVICE Index broadcast(Index a, Index b) {
  return a == 1 ? b : a;
}

}  // namespace taut
