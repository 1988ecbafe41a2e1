// A router's choice of experts, and what integer tensors hold in terms of it.
#pragma once

#include "passes/passes.h"

namespace taut::passes {

/// One element of a tensor, at an index that is written in a routing's variables.
struct Element {
  Value value;
  Dims index;

  bool operator==(const Element&) const = default;

  Element through_views() const;
  /// What an elementwise node reads from that operand.
  Element operand(int position) const;
};

/// A top-k along the last axis, seen as [tokens, choices]. A token's choices differ.
class Routing {
 public:
  /// Nothing unless the value is such a top-k, of fixed sizes, that leaves some experts out.
  static std::optional<Routing> of(Value top_k);

  Dim tokens() const { return product(sublist(top_k_.shape(), 0, top_k_.rank() - 1)); }
  int64_t choices() const { return top_k_.size(-1).offset(); }
  int64_t experts() const { return top_k_.operand().size(-1).offset(); }
  Value chosen() const { return reshape(top_k_, {tokens(), choices()}); }

  // The variables of indices.
  Dim token() const { return Dim::index(0, tokens()); }
  Dim choice() const { return Dim::index(1, choices()); }
  Dim expert() const { return Dim::index(2, experts()); }
  /// The expert that is the token's choice.
  Dim pick() const { return Dim::index(3, experts()); }
  static Dim column(const Dim& width) { return Dim::index(4, width); }

  /// An integer element as an expression, if it is one.
  std::optional<Dim> evaluate(const Element& element) const;
  /// The element of its data that an element of a gather is, if that is known to be in range.
  std::optional<Element> gathered(const Element& element) const;

  /// The positions of one expert's tokens, as a `nonzero` lists them.
  struct TokenList {
    Value nonzero;
    int64_t expert;
    Dim entry;     ///< A variable for the entry that names the token's choice of that expert.
    Dim position;  ///< What that entry holds.
  };

  /// If the node finds where the choices equal one expert, `evaluate` knows its entry from now on.
  std::optional<TokenList> add_token_list(Value nonzero);

 private:
  explicit Routing(Value top_k) : top_k_(top_k) {}

  bool is_inside(const Dim& position, const Dim& size) const;

  std::optional<Dim> evaluate(const Element& given, int& budget) const;
  std::optional<Dim> evaluate_map(const Element& element, int& budget) const;
  std::optional<Element> gathered(const Element& element, int& budget) const;
  /// The expert, if the element is not zero exactly where the choice is that one.
  std::optional<int64_t> tested_expert(Element flag) const;

  Value top_k_;
  std::vector<TokenList> lists_;
};

}  // namespace taut::passes
