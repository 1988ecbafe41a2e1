#pragma once

#include "ir/composite.h"

namespace taut::ir::op {

/// softmax(scale * Q K^T + bias) V, for Q [B, H, S, D], K [B, G, T, D], V [B, G, T, E] and an
/// optional bias of the result's type that broadcasts to [B, H, S, T]. Each of the G heads serves
/// H / G adjacent heads of Q. Under `causal`, query i sees the keys up to i + T - S. A row whose
/// scores are all minus infinity gives zeros, or NaN if it is `unguarded`.
///
/// In a target, two int32 operands that broadcast to [B, 1, S, 1] may follow the bias: each query's
/// first visible key, and the end of its visible keys. They only tell a kernel what it may skip,
/// and an empty range tells it nothing. A third may follow them, which is 0 for the queries whose
/// bias is 0 throughout their range.
///
/// Or one int32 vector of N + 1 elements may follow the bias, if B is 1 and S = T = N * L. The
/// tokens are then N packed sequences of at most L, each of which attends only to itself. Sequence
/// n starts at n * L less element n, and ends where the next one would start.
struct Attention {
  static constexpr std::string_view kName = "attention";
  double scale = 1;
  bool causal = false;
  /// If negative: a bias of this or less replaces its score, as a select does.
  double hiding = 0;
  bool unguarded = false;
  /// If positive, a soft cap: each scaled score x becomes cap * tanh(x / cap) before the bias.
  double cap = 0;
  TAUT_FIELDS(scale, causal)
  std::vector<Attribute> keywords() {
    return {{&hiding, "hiding"}, {&unguarded, "unguarded"}, {&cap, "cap"}};
  }

  /// The positions of the optional operands.
  static constexpr int kBias = 3, kFirstKey = 4, kKeyEnd = 5, kHasHoles = 6, kSkipped = 4;
  static constexpr bool is_packed(int operand_count) { return operand_count == kSkipped + 1; }

  Types infer(const Types& operands) const;
  Values decompose(const Values& operands) const;
};

}  // namespace taut::ir::op
