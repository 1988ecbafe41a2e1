// (normalize(x) * scale + shift) W + b = normalize(x) W' + b', with W' = scale W and b' = shift W +
// b. A layer norm's rows have no mean, so W' may lose the mean of each column too. The matmul then
// gives the same whether x was centered or not, which `defer_norms` looks for.
#include <cmath>

#include "base/tensor.h"
#include "passes/simplify/norm_readers.h"
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

using Reals = std::vector<double>;

/// Not if float16 would fit the products less well than their factors, nor if the weights are
/// sparse, which centering would end.
bool may_fold(const Tensor& weights, const Reals& scale) {
  constexpr float kSmallest = 1e-3F, kLargest = 1e4F;
  const int64_t width = weights.shape()[1];
  std::vector<float> largest(width);
  std::vector<int64_t> zeros(width);
  for_each_row(weights, [&](int64_t row, int64_t first, std::span<float> part) {
    const auto factor = static_cast<float>(scale[row]);
    for (int64_t i = 0; i < std::ssize(part); ++i) {
      largest[first + i] = std::max(largest[first + i], std::abs(part[i] * factor));
      zeros[first + i] += part[i] == 0 ? 1 : 0;
    }
  });
  const float top = std::ranges::max(largest);
  return top >= kSmallest && top <= kLargest && is_finite(weights) &&
         2 * std::reduce(zeros.begin(), zeros.end()) < weights.count();
}

struct FoldedWeights {
  Tensor weights;
  Reals bias;
};

FoldedWeights fold_weights(const Tensor& weights, const Reals& scale, const Reals& shift,
                           bool centers) {
  const int64_t width = weights.shape()[1];
  FoldedWeights folded{uninitialized_tensor(weights.type(), weights.shape()), Reals(width)};
  Reals means(width);
  for_each_row(weights, [&](int64_t row, int64_t first, std::span<float> part) {
    const double share = centers ? scale[row] / length(scale) : 0;
    for (int64_t i = 0; i < std::ssize(part); ++i) {
      means[first + i] += part[i] * share;
      folded.bias[first + i] += part[i] * shift[row];
    }
  });
  for_each_row(weights, [&](int64_t row, int64_t first, std::span<float> part) {
    for (int64_t i = 0; i < std::ssize(part); ++i)
      part[i] = static_cast<float>(part[i] * scale[row] - means[first + i]);
    convert(part.data(), DataType::float32,
            static_cast<char*>(folded.weights.data()) +
                storage_bytes(weights.type(), row * width + first),
            weights.type(), std::ssize(part));
  });
  return folded;
}

/// The constant of an affine step, with an element for each of `width` columns.
Reals vector_of(Value step, int64_t width, double otherwise) {
  if (!step) return Reals(width, otherwise);
  const Reals values = to_reals(*constant_of(step.operand(1)));
  return values.size() == 1 ? Reals(width, values[0]) : values;
}

Value add_vector(Value x, const Reals& vector) {
  const Tensor addend = Tensor({std::ssize(vector)}, vector).cast(x.element());
  return x + constant(x.graph(), addend);
}

class Folder {
 public:
  explicit Folder(const Graph& graph) : users_(graph) {
    for (const auto& node : graph.nodes()) {
      if (const auto readers = find_norm_readers(node->result(), users_)) add(*readers);
    }
  }

  Value rewrite(Value value) {
    if (dropped_shifts_.contains(value)) return value.operand();
    if (const auto found = more_bias_.find(value); found != more_bias_.end()) {
      Reals bias = vector_of(value, length(found->second), 0);
      for (int i = 0; i < length(bias); ++i) bias[i] += found->second[i];
      return add_vector(value.operand(), bias);
    }
    const auto found = matmuls_.find(value);
    return found != matmuls_.end() ? fold_into(value, found->second) : Value();
  }

 private:
  struct Site {
    Value norm;
    Reals scale, shift;
    Value biased;  ///< The matmul's sum with its bias, or null.
  };

  void add(const NormReaders& readers) {
    const int64_t width = readers.norm.size(-1).offset();
    Site site{readers.norm,
              vector_of(readers.scaled, width, 1),
              vector_of(readers.shifted, width, 0),
              {}};
    const auto is_modest = [](double x) { return std::abs(x) < 1e3; };
    const auto can_take = [&](Value dot) {
      return dot.operand(1).uses() == 1 && may_fold(*constant_of(dot.operand(1)), site.scale);
    };
    if (!readers.plain_matmuls.empty() || !std::ranges::all_of(site.scale, is_modest) ||
        !std::ranges::all_of(site.shift, is_modest) ||
        !std::ranges::all_of(readers.affine_matmuls, can_take))
      return;
    for (const Value dot : readers.affine_matmuls) {
      site.biased = find_bias(dot);
      if (site.biased) forget_names(dot, site.biased);
      matmuls_[dot] = site;
    }
    // The residual's shift joins the bias beside it, which leaves that epilogue two vectors.
    const Value biased = readers.residual_matmul ? find_bias(readers.residual_matmul) : Value();
    if (biased && readers.shifted && !more_bias_.contains(biased)) {
      more_bias_[biased] = site.shift;
      dropped_shifts_.insert(readers.shifted);
      forget_names(biased, readers.residual_sum);
      for (const Value step : readers.affine_steps) step.node().names.clear();
    }
  }

  /// The values on the way from `first` to `end` no longer equal the user's tensors.
  void forget_names(Value first, Value end) const {
    for (; first != end; first = users_.of(first)[0]->result()) first.node().names.clear();
  }

  Value find_bias(Value x) const {
    const Dim width = x.size(-1);
    while (ir::Node* const user = users_.sole_reader(x.node())) {
      x = user->result();
      if (x.is(Function::add) && is_column_vector(x.operand(1), width) &&
          x.operand().shape() == x.shape())
        return x;
      if (!keeps_rows(x)) break;
    }
    return {};
  }

  Value fold_into(Value dot, const Site& site) {
    FoldedWeights folded = fold_weights(*constant_of(dot.operand(1)), site.scale, site.shift,
                                        site.norm.as<op::Normalize>()->centered);
    const Value rows = reshape(cast(site.norm, dot.operand().element()), dot.operand().shape());
    const Value product = rebuild(dot, {rows, constant(dot.graph(), folded.weights)});
    if (std::ranges::count(folded.bias, 0.0) == std::ssize(folded.bias)) return product;
    if (!site.biased) return add_vector(product, folded.bias);
    Reals& more = more_bias_[site.biased];
    more.resize(folded.bias.size());
    for (int i = 0; i < length(more); ++i) more[i] += folded.bias[i];
    return product;
  }

  ir::Readers users_;
  std::unordered_map<Value, Site> matmuls_;
  std::unordered_map<Value, Reals> more_bias_;
  std::unordered_set<Value> dropped_shifts_;
};

}  // namespace

void fold_norm_weights(Graph& graph) {
  Folder folder(graph);
  rewrite_and_simplify(graph, [&](Value value) { return folder.rewrite(value); });
}

}  // namespace taut::passes
