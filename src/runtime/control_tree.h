// The branches and loops of a schedule, and the launches that the runtime adds for them.
#pragma once

#include <cstdint>
#include <vector>

namespace taut::runtime {

/// Rows of bytes to copy. The buffers of a call that copies are a trip counter, which may be null,
/// and then each copy's source and destination. No source may overlap a destination.
struct Copy {
  static constexpr int kMostInOneLaunch = 16;

  std::int64_t row_bytes = 0, rows = 1;
  std::int64_t from_pitch = 0, to_pitch = 0;
  std::int64_t trip_stride = 0;  ///< How far the destination moves with each trip.
};

/// Sets an int64 counter to 0, or adds 1 to it. In a graph it also decides a conditional node,
/// whose body runs if the counter is below the limit and the flag is not 0.
struct Count {
  /// The buffers of its call. The limit is an int64 and the flag a bool, and either may be null.
  enum Buffer : std::uint8_t { kCounter, kLimit, kFlag };

  bool restarts = false;
  std::int64_t limit = 0;  ///< For a call with no buffer for it.
};

/// A copy of streamed weights into a staging slot, which is its call's one buffer. It begins when
/// the calls before it have ended, and runs beside those that follow. A later call, with no
/// pieces, waits for it.
struct WeightTransfer {
  struct Piece {
    const char* from;  ///< In pinned host memory.
    std::int64_t offset, bytes;
  };

  int slot = 0;
  std::vector<Piece> pieces = {};
};

struct ControlNode;
/// Nodes that run one after the other.
using ControlTree = std::vector<ControlNode>;

/// A range of a schedule's calls. The first call of a branch or a loop is a Count that restarts,
/// and the last call of a loop is a Count that ends each trip. The bodies hold those in between.
struct ControlNode {
  enum class Kind : std::uint8_t { calls, branch, loop };

  Kind kind = Kind::calls;
  int begin = 0, end = 0;
  std::int64_t trips = 0;  ///< The limit in a loop's Counts.
  /// A loop has one. A branch takes its first if the limit is positive, and otherwise its second.
  std::vector<ControlTree> bodies = {};
};

}  // namespace taut::runtime
