// What a term of a sum over experts is where the token has not chosen the expert.
#include <cmath>

#include "passes/recognize/expert_terms.h"

namespace taut::passes {
namespace {

/// Constant propagation, for an expert that the token has not chosen.
class UnchosenValues {
 public:
  /// With `others_may_choose`, it is only known that the routing's one choice is not that expert.
  UnchosenValues(const Routing& routing, bool others_may_choose)
      : routing_(routing), others_may_choose_(others_may_choose) {}

  std::optional<double> of(const ExpertTerm& given) {
    constexpr int kMostTerms = 128;
    const ExpertTerm term = find_source(routing_, given);
    if (!depends_on_expert(routing_, term)) return fill_of(term.value());
    for (const auto& [known, number] : found_) {
      if (known == term) return number;
    }
    if (++visited_ > kMostTerms) return std::nullopt;
    const auto number = derive(term);
    found_.emplace_back(term, number);
    return number;
  }

 private:
  static std::optional<double> zero_if(bool condition) {
    return condition ? std::optional(0.0) : std::nullopt;
  }

  std::optional<double> derive(const ExpertTerm& term) {
    const Value value = term.value();
    if (term.is_elementwise()) return of_elementwise(term);
    if (const auto matmul = match_expert_matmul(routing_, term))
      return zero_if(of(matmul->left) == 0.0);
    if (others_may_choose_) return std::nullopt;
    if (match_one_hot_sum(routing_, term)) return 0.0;
    if (match_scattered_score(routing_, term)) return fill_of(value.operand());
    return zero_if(!term.is_unrolled() && ir::is_any<op::Softmax>(value) &&
                   of(term.operand(0)) == -HUGE_VAL);
  }

  std::optional<double> of_elementwise(const ExpertTerm& term) {
    const Value value = term.value();
    if (value.is(Function::equal)) return zero_if(compares_with_choice(term));
    const auto a = of(term.operand(0));
    if (ir::is_any<op::Cast>(value))
      return a == 0.0 || (a == -HUGE_VAL && is_real(value.element())) ? a : std::nullopt;
    if (value.is(Function::select)) return a ? of(term.operand(*a != 0 ? 1 : 2)) : std::nullopt;
    const ir::FunctionRow& function = row(value.as<op::Map>()->function);
    const auto b = function.arity == 2 ? of(term.operand(1)) : a;
    if (a && b && is_real(value.operand().element()) && function.real != nullptr)
      return function.real(*a, *b);
    return zero_if((value.is(Function::multiply) && (a == 0.0 || b == 0.0)) ||
                   (value.is(Function::divide) && a == 0.0 && !b));
  }

  /// Whether each element is the test that a choice of the token is the term's expert.
  bool compares_with_choice(const ExpertTerm& term) const {
    for (int number = 0; const Element& element : term.elements) {
      const Dim expert = term.is_unrolled() ? Dim(number++) : routing_.expert();
      const auto a = routing_.evaluate(element.operand(0));
      const auto b = routing_.evaluate(element.operand(1));
      const Dim pick = routing_.pick();
      if (!(a == pick && b == expert) && !(a == expert && b == pick)) return false;
    }
    return true;
  }

  const Routing& routing_;
  bool others_may_choose_;
  std::vector<std::pair<ExpertTerm, std::optional<double>>> found_;
  int visited_ = 0;
};

}  // namespace

std::optional<ExpertTerm> match_one_hot_sum(const Routing& routing, const ExpertTerm& term) {
  ExpertTerm each{{}, term.width};
  for (const auto& [value, index] : term.elements) {
    const auto* reduce = value.as<op::Reduce>();
    if (reduce == nullptr || reduce->reduction != Reduction::sum || length(reduce->axes) != 1 ||
        value.operand().size(reduce->axes[0]) != routing.choices() ||
        mentions(index, routing.choice()) || mentions(index, routing.pick()))
      return std::nullopt;
    each.elements.push_back({value.operand(), index});
    each.elements.back().index[reduce->axes[0]] = routing.choice();
  }
  return UnchosenValues(routing, true).of(each) == 0.0 ? std::optional(each) : std::nullopt;
}

bool is_zero_unless_chosen(const Routing& routing, const ExpertTerm& term) {
  return UnchosenValues(routing, false).of(term) == 0.0;
}

}  // namespace taut::passes
