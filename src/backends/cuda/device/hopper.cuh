// Thin wrappers over the PTX instructions that came with Hopper: mbarriers, thread block clusters
// and the Tensor Memory Accelerator (TMA).
#pragma once

#include "backends/cuda/device/mma.cuh"

namespace taut {

struct alignas(64) TensorMap {  // a CUtensorMap
  u64 opaque[16];
};

/// True in one lane of a converged warp, and in the same lane each time.
TAUT_DEVICE bool elect_one() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

template <int kRegisters>
TAUT_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
TAUT_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// ---- Barriers

TAUT_DEVICE void barrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

TAUT_DEVICE void fence_barrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

TAUT_DEVICE void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Arrives, and holds the phase open until `bytes` have landed.
TAUT_DEVICE void barrier_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

/// Holds the phase open until this thread's earlier cp.async copies have landed. It is not one of
/// the arrivals that the barrier counts.
TAUT_DEVICE void barrier_arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

/// Waits for the phase of this parity to complete. On a new barrier, parity 1 passes at once.
TAUT_DEVICE void barrier_wait(u32 barrier, u32 parity) {
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; "
      "}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

/// A position in a ring of barriers: the index, and the phase parity, which flips at each wrap.
template <int kSize>
struct Ring {
  int index = 0;
  u32 parity = 0;

  TAUT_DEVICE void advance() {
    if (++index == kSize) index = 0, parity ^= 1;
  }
  TAUT_DEVICE void skip(int steps) {
    const u32 position = index + steps;
    index = position % kSize;
    parity ^= position / kSize & 1;
  }
};

/// As __syncthreads, for kThreads threads that name the same barrier. Number 0 is the block's.
template <int kThreads>
TAUT_DEVICE void sync_threads(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
}

// ---- Clusters

/// Orders no data: only execution, and barriers published by `fence_barrier_init`.
TAUT_DEVICE void cluster_sync() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

TAUT_DEVICE u32 peer_address(u32 address, u32 rank) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

/// A warp arrives once at this barrier in each of the cluster's kBlocks blocks, or with 1 in its
/// own.
template <int kBlocks>
TAUT_DEVICE void barrier_arrive_in_cluster(u32 barrier) {
  const u32 lane = threadIdx.x % 32;
  if (lane >= kBlocks) return;
  if constexpr (kBlocks > 1) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(peer_address(barrier, lane))
                 : "memory");
  } else {
    barrier_arrive(barrier);
  }
}

/// Prepares a barrier that opens when the cluster's blocks have sent so many bytes by
/// `store_to_peer`. Every thread of the cluster calls it, before any of them sends.
TAUT_DEVICE void open_inbox(u32 barrier, u32 bytes) {
  if (threadIdx.x == 0) {
    barrier_init(barrier, 1);
    fence_barrier_init();
  }
  __syncthreads();  // ptxas may have the whole warp initialize it, so its first use comes after
  if (threadIdx.x == 0) barrier_expect(barrier, bytes);
  cluster_sync();
}

/// Writes four accumulators into block `rank` of the cluster, and counts them on that block's
/// barrier.
template <class Accumulator>
TAUT_DEVICE void store_to_peer(u32 address, u32 barrier, u32 rank,
                               const Accumulator* accumulators) {
  Lanes<u32, 4> v;
  memcpy(&v, accumulators, sizeof v);
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, "
      "[%1];" ::"r"(peer_address(address, rank)),
      "r"(peer_address(barrier, rank)), "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3])
      : "memory");
}

/// The same for one number.
TAUT_DEVICE void store_to_peer(u32 address, u32 barrier, u32 rank, float value) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %2, [%1];" ::"r"(
          peer_address(address, rank)),
      "r"(peer_address(barrier, rank)), "f"(value)
      : "memory");
}

TAUT_DEVICE void barrier_wait_for_peers(u32 barrier, u32 parity = 0) {
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%0], "
      "%1; "
      "@!p bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// ---- Shared memory

template <class Word = float>
TAUT_DEVICE Lanes<Word, 4> load_shared(u32 address) {
  Lanes<u32, 4> v;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3])
               : "r"(address)
               : "memory");
  return bit_cast<Lanes<Word, 4>>(v);
}

TAUT_DEVICE u16 load_two_bytes(u32 address) {
  u32 pair;
  asm volatile("ld.shared.u16 %0, [%1];" : "=r"(pair) : "r"(address) : "memory");
  __builtin_assume(pair < 0x10000);
  return pair;
}

TAUT_DEVICE void store_two_bytes(u32 address, u16 pair) {
  asm volatile("st.shared.u16 [%0], %1;" ::"r"(address), "h"(pair) : "memory");
}

/// The reverse of `load_matrices`.
template <bool kTransposed = false>
TAUT_DEVICE void store_matrices(u32 address, const Lanes<u32, 4>& r) {
  if constexpr (kTransposed) {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
        "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])
        : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
                 "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])
                 : "memory");
  }
}

/// Every thread that wrote shared memory runs this before TMA or wgmma reads what it wrote.
TAUT_DEVICE void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// ---- TMA. Coordinates are innermost first. A load fills what is out of range with zeros, and
// still counts the whole box on the barrier; a store skips it.

/// For bytes that are read once. L2 evicts them first, and so keeps the activations.
TAUT_DEVICE u64 evict_first() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

TAUT_DEVICE void bulk_load_once(u32 to, u32 barrier, const void* from, u32 bytes) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%2], %3, [%1], %4;" ::"r"(to),
      "r"(barrier), "l"(from), "r"(bytes), "l"(evict_first())
      : "memory");
}

TAUT_DEVICE void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

TAUT_DEVICE void tma_prefetch_to_l2(const TensorMap& map, int x, int y, int z) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map), "r"(x),
               "r"(y), "r"(z)
               : "memory");
}

TAUT_DEVICE void tma_load(u32 to, u32 barrier, const TensorMap& map, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, "
      "%4, %5}], [%1];" ::"r"(to),
      "r"(barrier), "l"(&map), "r"(x), "r"(y), "r"(z)
      : "memory");
}

TAUT_DEVICE void tma_load_once(u32 to, u32 barrier, const TensorMap& map, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%2, {%3, %4, %5}], [%1], %6;" ::"r"(to),
      "r"(barrier), "l"(&map), "r"(x), "r"(y), "r"(z), "l"(evict_first())
      : "memory");
}

TAUT_DEVICE void tma_load(u32 to, u32 barrier, const TensorMap& map, int x, int y, int z, int w) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, "
      "%4, %5, %6}], [%1];" ::"r"(to),
      "r"(barrier), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(w)
      : "memory");
}

TAUT_DEVICE void tma_load(u32 to, u32 barrier, const TensorMap& map, int x, int y, int z, int w,
                          int v) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, "
      "%4, %5, %6, %7}], [%1];" ::"r"(to),
      "r"(barrier), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(w), "r"(v)
      : "memory");
}

/// The box lands, and is counted, at the same addresses in each block of the cluster that has a
/// bit.
TAUT_DEVICE void tma_multicast(u32 to, u32 barrier, const TensorMap& map, int x, int y, int z,
                               u16 blocks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::"
      "cluster "
      "[%0], [%2, {%3, %4, %5}], [%1], %6;" ::"r"(to),
      "r"(barrier), "l"(&map), "r"(x), "r"(y), "r"(z), "h"(blocks)
      : "memory");
}

/// Contiguous bytes, in multiples of 16.
TAUT_DEVICE void bulk_load(u32 to, u32 barrier, const void* from, u32 bytes) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2], %3, [%1];" ::
          "r"(to),
      "r"(barrier), "l"(from), "r"(bytes)
      : "memory");
}

/// Loads one tap for a run of result pixels. (x, y, image) is the corner of the first pixel's
/// window, so it is negative inside the padding, and (dx, dy) is the tap's distance from it.
TAUT_DEVICE void tma_load_im2col(u32 to, u32 barrier, const TensorMap& map, int channel, int x,
                                 int y, int image, u16 dx, u16 dy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], "
      "[%2, {%3, %4, %5, %6}], [%1], {%7, %8};" ::"r"(to),
      "r"(barrier), "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(dx), "h"(dy)
      : "memory");
}

TAUT_DEVICE void tma_load_im2col(u32 to, u32 barrier, const TensorMap& map, int channel, int x,
                                 int y, int z, int image, u16 dx, u16 dy, u16 dz) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], "
      "[%2, {%3, %4, %5, %6, %7}], [%1], {%8, %9, %10};" ::"r"(to),
      "r"(barrier), "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(z), "r"(image), "h"(dx), "h"(dy),
      "h"(dz)
      : "memory");
}

TAUT_DEVICE void tma_store(u32 from, const TensorMap& map, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%2, %3, %4}], [%0];" ::"r"(from),
      "l"(&map), "r"(x), "r"(y), "r"(z)
      : "memory");
}

/// Ends a group of stores. Groups belong to the issuing thread: only it can wait for them.
TAUT_DEVICE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Waits until all but the newest kPending groups have finished reading shared memory.
template <int kPending>
TAUT_DEVICE void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

}  // namespace taut
