#include "backends/cuda/compile/pieces.h"

#include <set>

#include "base/element.h"

namespace taut::cuda {
namespace {

std::optional<Pieces> pieces_of_width(const loop::Instruction& access, Dim lane, int lanes,
                                      int width) {
  Pieces pieces{.width = width, .starts = {}, .places = {}};
  for (int i = 0; i < lanes; ++i) {
    loop::Instruction start = access;
    const Dim position = substitute(access.position, {{lane, i}});
    const auto within = (position % width).constant();
    if (!within) return std::nullopt;
    start.position = position - *within;
    // A quotient keeps the sign, and is the same for neighbours if no edge lies between them.
    for (Dim& condition : start.conditions) condition = substitute(condition, {{lane, i}}) / width;
    const auto piece = std::ranges::find_if(pieces.starts,
                                            [&](const loop::Instruction& other) {
                                              return other.position == start.position &&
                                                     other.conditions == start.conditions;
                                            }) -
                       pieces.starts.begin();
    if (piece == length(pieces.starts)) pieces.starts.push_back(start);
    pieces.places.push_back(static_cast<int>(piece * width + *within));
  }
  const std::set covered(pieces.places.begin(), pieces.places.end());
  if (length(covered) != length(pieces.starts) * width) return std::nullopt;
  return pieces;
}

}  // namespace

std::optional<Pieces> find_pieces(const loop::Instruction& access, Dim lane, int lanes) {
  for (int width = std::min(lanes, kWidestAccess / element_bytes(access.type)); width > 1;
       width /= 2) {
    if (auto pieces = pieces_of_width(access, lane, lanes, width)) return pieces;
  }
  return std::nullopt;
}

}  // namespace taut::cuda
