// The part of a graph in which tokens meet only through attention with one padding mask.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "passes/passes.h"

namespace taut::passes {

/// Where a value has its tokens. The two are one axis if the sequences lie end to end.
struct TokenAxes {
  int sequence = 0, position = 0;

  bool are_merged() const { return sequence == position; }
  bool has(int axis) const { return axis == sequence || axis == position; }
  bool operator==(const TokenAxes&) const = default;
};

class TokenRegion {
 public:
  /// `mask` is the bias [sequences, 1, 1, length] of self-attentions.
  TokenRegion(const Graph& graph, Value mask);

  Value mask() const { return mask_; }
  Dim sequences() const { return mask_.size(0); }
  Dim length() const { return mask_.size(3); }

  bool contains(Value value) const { return axes_.contains(value); }
  TokenAxes axes_of(Value value) const { return axes_.at(value); }
  /// Those at which a node of the region, with `axes`, reads its operand.
  TokenAxes axes_of_operand(Value user, TokenAxes axes) const;
  /// Whether it depends on one of the attentions.
  bool follows_attention(Value value) const { return following_.contains(value); }
  /// If `user` discards the tokens of an operand wherever a factor is 0 or a condition fails: that
  /// factor or condition, which does not follow the attentions.
  Value token_filter(Value user, Value operand) const;

  /// Those whose bias is at most that, as bool [sequences, length].
  Value hidden_tokens(double bias) const;
  /// A value with one element for each token at most, as [sequences, length], and the reverse.
  Value as_token_matrix(Value value, TokenAxes axes) const;
  static Value along_token_axes(Value matrix, TokenAxes axes, int rank);

 private:
  bool is_own_attention(Value value) const;
  bool has_all_tokens(Value value, TokenAxes axes) const;
  std::optional<TokenAxes> after_reshape(const Dims& from, TokenAxes axes, const Dims& to) const;
  std::optional<TokenAxes> axes_of_result(Value user, Value operand) const;
  bool keeps_tokens_apart(Value value, TokenAxes axes) const;
  void follow_forwards(Value value);

  Value mask_;
  std::unordered_map<Value, TokenAxes> axes_;
  std::unordered_set<Value> following_;
};

/// The biases of self-attentions that differ only by the sequence and the key, and are not
/// constant.
Values find_padding_masks(const Graph& graph);

/// How many of a node's first operands may have tokens.
int token_operands(Value value);

}  // namespace taut::passes
