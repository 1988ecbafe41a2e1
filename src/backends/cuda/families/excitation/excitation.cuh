// Squeeze-and-excite (Hu et al., 2018) as one kernel: a mean over each channel's pixels, two small
// fully connected layers, and the elementwise step that applies the resulting gate.
//
// A cluster takes one image, and its blocks divide the channels, and then the pixels. The first
// layer is linear, so each block multiplies its own part of the means, and they exchange only the
// hidden units' partial sums. The weights wait in registers while the previous kernel ends.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/device/problem.cuh"
#include "backends/cuda/device/thread_group.cuh"
#include "backends/cuda/families/excitation/excitation_config.h"

namespace taut::excitation {

/// excitation.cpp writes these members. A function named `prepare_*` does an element's loads, and
/// returns a function that finishes it.
template <class P>
concept ExcitationProblem = KernelProblem<P> && requires(const P p, int i) {
  P::kConfig;
  P::kConstantWeights;   // whether the layers may be loaded before the previous kernel has ended
  p.input(), p.parts();  // of [image, part, channel], where a part is a pixel or a sum of several
  p.pixels();
  p.first_weights(i), p.second_weights(i);             // a unit's, along its inputs
  p.prepare_hidden(i, i, i), p.prepare_gate(i, i, i);  // (0, image, unit)
  // (image, row, vector of channels)
  requires !P::kApplies || requires { p.rows(), p.prepare_application(i, i, i); };
};

/// A block's part of a fully connected layer, with each unit's sum shared by a thread group.
template <Layer layer, class Weight>
struct Gemv {
  using Piece = typename Chunk<layer.lanes * sizeof(Weight)>::Type;

  Lanes<Piece, layer.pieces()> pieces;

  TAUT_DEVICE static int unit(int pass) {
    return (pass * layer.threads + threadIdx.x) / layer.group_size();
  }
  TAUT_DEVICE static int member() { return threadIdx.x % layer.group_size(); }
  TAUT_DEVICE static int input(int piece) {
    return (piece % layer.pieces_each() * layer.group_size() + member()) * layer.lanes;
  }

  /// Weights beyond `units` and `inputs` are zeros.
  template <class RowOf>
  TAUT_DEVICE Gemv(RowOf row_of, int units, int inputs)
      : pieces(each<layer.pieces()>([&](int i) {
          const int own = unit(i / layer.pieces_each());
          return load_piece<Piece>(row_of(own) + input(i), own < units && input(i) < inputs);
        })) {}

  TAUT_DEVICE float multiply(int pass, const float* x) const {
    float sum = 0;
#pragma unroll
    for (int i = pass * layer.pieces_each(); i < (pass + 1) * layer.pieces_each(); ++i) {
      if (input(i) >= layer.inputs) continue;
      const auto weights = widen_all<Weight>(pieces[i]);
      const auto values = load < layer.lanes, layer.lanes < 4 ? layer.lanes : 4 > (x + input(i));
#pragma unroll
      for (int lane = 0; lane < layer.lanes; ++lane) sum += weights[lane] * values[lane];
    }
    return reduce_thread_group<layer.group_size(), 1, layer.threads>(
        sum, [](float a, float b) { return a + b; });
  }
};

template <Config c>
struct SharedMemory {
  static constexpr int kPitch = c.block_channels() + 4;

  alignas(16) float sums[c.rows_at_once() * kPitch];
  alignas(16) float means[c.block_channels()], gate[c.block_channels()];
  alignas(16) float hidden[c.padded_hidden];
  float inbox[c.cluster() * c.hidden];
  u64 barrier;
};

/// Where a thread works on the image, whose rows are its pixels or whatever else the gate scales.
template <Config c>
struct Place {
  int image = blockIdx.x / c.cluster();
  int rank = blockIdx.x % c.cluster();
  int first_channel = rank % c.channel_split * c.block_channels();
  int channels = ::min(c.block_channels(), c.channels - first_channel);  // may be negative
  int own_channel = threadIdx.x % c.block_vectors() * kLanes;
  int own_row = threadIdx.x / c.block_vectors();

  static constexpr int kRowStride = c.pixel_split * c.rows_at_once();
  TAUT_DEVICE bool has_rows() const { return own_row < c.rows_at_once() && own_channel < channels; }
  TAUT_DEVICE int first_row() const { return rank / c.channel_split * c.rows_at_once() + own_row; }
};

/// Leaves the block's share of each mean in `shared.means`.
template <class P>
TAUT_DEVICE void pool(const P& p, const Place<P::kConfig>& at, SharedMemory<P::kConfig>& shared) {
  constexpr Config c = P::kConfig;
  using Index = typename P::Index;
  constexpr int kInFlight = 8;
  const auto* first =
      p.input() + (at.image * p.parts() * c.channels + at.first_channel + at.own_channel);
  using Piece = Lanes<uint4, kLanes * sizeof(*first) / 16>;
  Lanes<float, kLanes> sums = {};
  for (Index row = at.first_row(); at.has_rows() && row < p.parts();
       row += kInFlight * at.kRowStride) {
    const auto pieces = each<kInFlight>([&](int i) {
      const Index own = row + i * at.kRowStride;
      return each<sizeof(Piece) / 16>([&](int j) {
        return load_piece<uint4>(first + own * c.channels + j * 4, own < p.parts());
      });
    });
#pragma unroll
    for (const Piece& piece : pieces.at) {
      sums = combine_each(sums, widen_all<typename P::Element>(piece),
                          [](float a, float b) { return a + b; });
    }
  }
  if (at.own_row < c.rows_at_once())
    store<4>(shared.sums + at.own_row * shared.kPitch + at.own_channel, sums);
  __syncthreads();

  constexpr int kGroup = group_size(c.block_channels(), c.rows_at_once(), c.threads);
#pragma unroll
  for (int next = 0; next < c.block_channels(); next += c.threads / kGroup) {
    const int channel = next + threadIdx.x / kGroup;
    float sum = 0;
#pragma unroll
    for (int first_row = 0; first_row < c.rows_at_once(); first_row += kGroup) {
      const int row = first_row + threadIdx.x % kGroup;
      if (row < c.rows_at_once() && channel < c.block_channels())
        sum += shared.sums[row * shared.kPitch + channel];
    }
    sum = reduce_thread_group<kGroup, 1, c.threads>(sum, [](float a, float b) { return a + b; });
    if (channel < c.block_channels() && threadIdx.x % kGroup == 0)
      shared.means[channel] = sum / static_cast<float>(p.pixels());
  }
  __syncthreads();
}

/// Gives every block's partial sums to every block. None can end before all that it is sent has
/// arrived, so no message goes to a block that has ended.
template <Config c, class Layer>
TAUT_DEVICE void exchange(const Layer& first, int rank, SharedMemory<c>& shared) {
#pragma unroll
  for (int pass = 0; pass < c.first_layer().passes(); ++pass) {
    const float sum = first.multiply(pass, shared.means);
    if (first.unit(pass) >= c.hidden) continue;
    float* const place = &shared.inbox[rank * c.hidden + first.unit(pass)];
    for (int peer = first.member(); peer < c.cluster(); peer += c.first_layer().group_size()) {
      if constexpr (c.cluster() > 1) {
        store_to_peer(shared_address(place), shared_address(&shared.barrier), peer, sum);
      } else {
        *place = sum;
      }
    }
  }
  if constexpr (c.cluster() > 1) {
    barrier_wait_for_peers(shared_address(&shared.barrier));
  } else {
    __syncthreads();
  }
}

/// The loads for several rows of the step that applies the gate.
template <class P>
TAUT_DEVICE auto prepare_rows(const P& p, const Place<P::kConfig>& at, typename P::Index row) {
  const int vector = ::min(at.first_channel + at.own_channel, P::kConfig.channels - 1) / kLanes;
  return make_each<kRowsInFlight>([&](int i) {
    return p.prepare_application(at.image, fn::min(row + i * at.kRowStride, p.rows() - 1), vector);
  });
}

template <ExcitationProblem P>
TAUT_DEVICE void run(const P& p) {
  constexpr Config c = P::kConfig;
  __shared__ SharedMemory<c> shared;
  const Place<c> at;
  OverflowCheck overflow{p.fault};
  if constexpr (c.cluster() > 1) open_inbox(shared_address(&shared.barrier), sizeof shared.inbox);
  if (!P::kConstantWeights) p.dependent_launch.wait();

  const Gemv<c.first_layer(), typename P::FirstWeight> first(
      [&](int unit) { return p.first_weights(unit) + at.first_channel; }, c.hidden, at.channels);
  const Gemv<c.second_layer(), typename P::SecondWeight> second(
      [&](int unit) { return p.second_weights(at.first_channel + unit); }, at.channels,
      c.padded_hidden);
  const int unit = ::min(static_cast<int>(threadIdx.x), c.hidden - 1);
  const auto finish_hidden = p.prepare_hidden(0, at.image, unit);
  const auto finish_gate = make_each<c.second_layer().passes()>([&](int pass) {
    return p.prepare_gate(0, at.image, ::min(at.first_channel + second.unit(pass), c.channels - 1));
  });
  if (P::kConstantWeights) p.dependent_launch.wait();

  const auto compute_gate = [&] {
    exchange(first, at.rank, shared);
    if (threadIdx.x < c.padded_hidden) {
      float sum = 0;
#pragma unroll
      for (int rank = 0; rank < c.cluster(); ++rank) sum += shared.inbox[rank * c.hidden + unit];
      const float value = finish_hidden({sum}, false, overflow);
      shared.hidden[threadIdx.x] = threadIdx.x < c.hidden ? value : 0;
    }
    __syncthreads();
#pragma unroll
    for (int pass = 0; pass < c.second_layer().passes(); ++pass) {
      const float sum = second.multiply(pass, shared.hidden);
      if (second.unit(pass) < at.channels && second.member() == 0)
        shared.gate[second.unit(pass)] =
            finish_gate[pass]({sum}, at.rank < c.channel_split, overflow);
    }
  };

  pool(p, at, shared);
  if constexpr (P::kApplies) {
    const auto apply = [&](const auto& rows, typename P::Index row) {
      const auto gate = load<kLanes, 4>(shared.gate + at.own_channel);
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        if (row + i * at.kRowStride < p.rows()) rows[i](gate, true, overflow);
      }
    };
    const auto first_rows = prepare_rows(p, at, at.first_row());
    compute_gate();
    __syncthreads();
    if (!at.has_rows()) return;
    apply(first_rows, at.first_row());
    constexpr int kStep = kRowsInFlight * at.kRowStride;
    for (typename P::Index row = at.first_row() + kStep; row < p.rows(); row += kStep)
      apply(prepare_rows(p, at, row), row);
  } else {
    compute_gate();
  }
}

}  // namespace taut::excitation
