// The text form of a graph:
//
//   size batch 1 8 32
//   %0 = input "x" f32[batch,3]
//   %1 = transpose %0 [1,0] : f32[3,batch] from ["/Transpose"] as ["y"]
//   return "y" %1
//
// Attributes follow the operands, in the order that TAUT_FIELDS lists them. A result's type, the
// origins, the tensor's names and an output's name may be left out. `narrowing f32` after the names
// says that the network has the tensor in that type. After the `size` lines, `let NAME EXPRESSION`
// names a part of other sizes.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace taut::ir {

struct PrintOptions {
  bool types = true;
  bool origins = false;
  /// Takes each weight, and each constant too large to spell out, and returns the number that
  /// stands for it. With none, such constants are all `#0`.
  std::function<int(const Tensor&)> store_weight = {};
  /// Without `let` lines the text cannot be parsed, but still tells graphs apart.
  bool definitions = true;
  /// Whether to say why a value stays in float32.
  bool reasons = true;
};

std::string print(const Graph& graph, const PrintOptions& options = {});

/// The operation's name and attributes. Equal text means equal operations, large constants apart.
std::string print(const Op& operation);

/// `#k` in the text stands for `weights[k]`.
std::unique_ptr<Graph> parse(std::string_view text, const std::vector<Tensor>& weights = {});

}  // namespace taut::ir
