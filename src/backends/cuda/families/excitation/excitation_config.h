// The configuration of excitation.cuh. The host compiler and NVRTC both read this file, so it
// includes nothing.
#pragma once

namespace taut::excitation {

constexpr int kLanes = 8;         ///< The channels that a thread pools and scales.
constexpr int kRowsInFlight = 4;  ///< For each thread, as it applies the gate.

/// How many threads of a warp share each of `sums` sums of `terms` terms.
constexpr int group_size(int sums, int terms, int threads) {
  int size = 1;
  while (size < 32 && size < terms && 2 * size * sums <= threads) size *= 2;
  return size;
}

/// A block's part of a fully connected layer.
struct Layer {
  int units, inputs;
  int lanes;  ///< The weights in one load.
  int threads;

  constexpr int group_size() const {
    return excitation::group_size(units, inputs / lanes, threads);
  }
  constexpr int passes() const { return (units * group_size() + threads - 1) / threads; }
  constexpr int pieces_each() const { return (inputs / lanes + group_size() - 1) / group_size(); }
  constexpr int pieces() const { return passes() * pieces_each(); }
};

struct Config {
  int channels = 0, hidden = 0;
  int padded_hidden = 0;  ///< The second layer's K. At most `threads`.
  int first_lanes = 1, second_lanes = 1;
  int channel_split = 1, pixel_split = 1;  ///< Among the blocks of a cluster.
  int threads = 512;

  constexpr int cluster() const { return channel_split * pixel_split; }
  constexpr int block_vectors() const {
    return (channels / kLanes + channel_split - 1) / channel_split;
  }
  constexpr int block_channels() const { return block_vectors() * kLanes; }
  constexpr int rows_at_once() const { return threads / block_vectors(); }
  constexpr Layer first_layer() const { return {hidden, block_channels(), first_lanes, threads}; }
  constexpr Layer second_layer() const {
    return {block_channels(), padded_hidden, second_lanes, threads};
  }
};

}  // namespace taut::excitation
