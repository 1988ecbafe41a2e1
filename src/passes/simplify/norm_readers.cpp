#include "passes/simplify/norm_readers.h"

namespace taut::passes {
namespace {

/// The matmul whose result this is, after casts, reshapes and a bias that nothing else reads.
Value matmul_behind(Value x) {
  const auto adds_bias = [](Value sum) {
    return sum.is(Function::add) && is_constant(sum.operand(1));
  };
  while (x.uses() == 1 && (keeps_rows(x) || adds_bias(x))) x = x.operand();
  return x.uses() == 1 && ir::is_any<op::Dot>(x) ? x : Value();
}

class ReaderSearch {
 public:
  ReaderSearch(Value norm, const ir::Readers& users) : users_(users), found_{norm} {}

  std::optional<NormReaders> run() {
    if (!follow(found_.norm, found_.norm)) return std::nullopt;
    const Value last =
        found_.shifted ? found_.shifted : (found_.scaled ? found_.scaled : found_.norm);
    for (const auto& [matmul, stage] : matmuls_) {
      if (stage != last && stage != found_.norm) return std::nullopt;
      (stage == last ? found_.affine_matmuls : found_.plain_matmuls).push_back(matmul);
    }
    if (matmuls_.empty() || (residual_stage_ && residual_stage_ != last)) return std::nullopt;
    return found_;
  }

 private:
  /// `stage` is the norm, or the latest of its scaling and shifting on the way to `x`.
  bool follow(Value x, Value stage) {
    if (stage != found_.norm) found_.affine_steps.push_back(x);
    return !users_.of(x).empty() && std::ranges::all_of(users_.of(x), [&](ir::Node* user) {
      return user != nullptr && take(user->result(), x, stage);
    });
  }

  bool take(Value user, Value x, Value stage) {
    if (keeps_rows(user)) return follow(user, stage);
    if (ir::is_any<op::Dot>(user)) {
      matmuls_.emplace_back(user, stage);
      return user.operand(1).rank() == 2 && user.operand(1).type().count() != 0 &&
             constant_of(user.operand(1)) != nullptr;
    }
    const bool adds = user.is(Function::add);
    if ((!adds && !user.is(Function::multiply)) || user.shape() != x.shape()) return false;
    const Value other = user.operand(user.operand(0) == x ? 1 : 0);
    if (other == user.operand(1) && is_column_vector(other, x.size(-1))) {
      Value& step = adds ? found_.shifted : found_.scaled;
      const bool is_in_order =
          !found_.shifted && stage == (found_.scaled ? found_.scaled : found_.norm);
      return is_in_order && !std::exchange(step, user) && follow(user, user);
    }
    if (!adds || std::exchange(residual_stage_, stage) || other.shape() != x.shape()) return false;
    found_.residual_sum = user;
    found_.residual_matmul = matmul_behind(other);
    return static_cast<bool>(found_.residual_matmul);
  }

  const ir::Readers& users_;
  NormReaders found_;
  std::vector<std::pair<Value, Value>> matmuls_;  ///< Each with the stage that it reads.
  Value residual_stage_;
};

}  // namespace

bool keeps_rows(Value value) {
  if (ir::is_any<op::Cast>(value)) return skip_float_casts(value) != value;
  return ir::is_any<op::Reshape>(value) && value.rank() > 0 && value.operand().rank() > 0 &&
         value.size(-1) == value.operand().size(-1);
}

bool is_column_vector(Value value, Dim columns) {
  const Tensor* tensor = constant_of(value);
  return tensor != nullptr &&
         (tensor->count() == 1 || (columns == tensor->count() && value.size(-1) == columns));
}

std::optional<NormReaders> find_norm_readers(Value norm, const ir::Readers& users) {
  const auto* normalize = norm.as<op::Normalize>();
  if (normalize == nullptr || normalize->axes != Axes{norm.rank() - 1} ||
      !norm.size(-1).is_constant() || norm.element() == DataType::float64)
    return std::nullopt;
  return ReaderSearch(norm, users).run();
}

}  // namespace taut::passes
