#include "onnx/operators/common/einsum.h"

#include <cctype>

namespace taut::onnx {
namespace {

/// A tensor with a label for each axis. Those of an ellipsis are the numbers from 1, counted from
/// the right.
struct EinsumTerm {
  Value value;
  std::string labels;

  Dims sizes(const std::string& chosen) const {
    return transformed(
        chosen, [&](char label) { return value.size(static_cast<int>(labels.find(label))); });
  }
  Value arranged(const std::string& order) const {
    return transpose(value, transformed(order, [&](char label) {
                       return static_cast<int>(labels.find(label));
                     }));
  }
};

/// The labels that are in `others`, or those that are not.
std::string among(std::string labels, const std::string& others, bool wanted = true) {
  std::erase_if(labels, [&](char label) { return contains(others, label) != wanted; });
  return labels;
}

std::string ellipsis_labels(int count) {
  std::string labels;
  for (int i = count; i > 0; --i) labels += static_cast<char>(i);
  return labels;
}

std::string expand_ellipsis(std::string text, int ellipsis_rank) {
  const std::size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  expect_valid(std::ranges::all_of(text, [](unsigned char c) { return std::isalpha(c) != 0; }) &&
                   ellipsis_rank < 'A',
               "{} is not a list of letters", quote(text));
  return dots == std::string::npos ? text : text.insert(dots, ellipsis_labels(ellipsis_rank));
}

/// Takes the diagonal where a label is repeated.
EinsumTerm without_repeats(const EinsumTerm& term) {
  std::string labels;
  for (const char label : term.labels)
    labels += contains(labels, label) ? "" : std::string(1, label);
  if (labels == term.labels) return term;
  const Values index = transformed(term.labels, [&](char label) {
    return iota(term.value.graph(), term.sizes({label})[0], static_cast<int>(labels.find(label)),
                length(labels));
  });
  return {gather(term.value, 0, index), labels};
}

EinsumTerm sum_all_but(const EinsumTerm& term, const std::string& needed) {
  const std::string kept = among(term.labels, needed);
  const Value arranged = term.arranged(kept + among(term.labels, needed, false));
  if (kept == term.labels) return term;
  return {reshape(cast(sum(widen(arranged), axis_range(length(kept), arranged.rank())),
                       arranged.element()),
                  term.sizes(kept)),
          kept};
}

EinsumTerm multiply(EinsumTerm a, EinsumTerm b, const std::string& needed) {
  a = sum_all_but(a, needed + b.labels);
  b = sum_all_but(b, needed + a.labels);
  const std::string shared = among(a.labels, b.labels);
  const std::string batch = among(shared, needed);
  const std::string summed = among(shared, needed, false);
  const std::string rows = among(a.labels, shared, false);
  const std::string columns = among(b.labels, shared, false);
  const Dims depth = broadcast_shapes(a.value.graph(), a.sizes(summed), b.sizes(summed));
  const auto matrices = [&](const EinsumTerm& term, const std::string& own) {
    const Dims front = term.sizes(batch + own);
    return reshape(broadcast_to(term.arranged(batch + own + summed), concatenated(front, depth)),
                   concatenated(term.sizes(batch), {product(term.sizes(own)), product(depth)}));
  };
  const Value left = matrices(a, rows);
  const Value right = transpose_matrices(matrices(b, columns));
  const Value result = summed.empty() ? left * right : matmul(left, right);
  return {reshape(result, concatenated(concatenated(sublist(result.shape(), 0, length(batch)),
                                                    a.sizes(rows)),
                                       b.sizes(columns))),
          batch + rows + columns};
}

}  // namespace

Value einsum(std::string_view equation, const Values& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = std::min(text.find("->"), text.size());
  std::vector<EinsumTerm> terms;
  std::string all;
  int ellipsis_rank = 0;
  for (std::size_t start = 0; start <= arrow;) {
    const std::size_t end = std::min(text.find(',', start), arrow);
    const std::string part = text.substr(start, end - start);
    start = end + 1;
    expect_valid(terms.size() < operands.size(), "equation {} has more terms than inputs",
                 quote(equation));
    const Value operand = operands[terms.size()];
    const int unnamed = std::max(operand.rank() - length(expand_ellipsis(part, 0)), 0);
    const EinsumTerm term{operand, expand_ellipsis(part, unnamed)};
    expect_valid(length(term.labels) == operand.rank(), "term {} does not fit shape {}",
                 quote(part), operand.shape());
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    all += term.labels;
    terms.push_back(without_repeats(term));
  }
  expect_valid(terms.size() == operands.size(), "equation {} has fewer terms than inputs",
               quote(equation));

  std::string output = all;
  std::erase_if(output,
                [&](char label) { return label < 'A' || std::ranges::count(all, label) > 1; });
  std::ranges::sort(output);
  output =
      expand_ellipsis(arrow < text.size() ? text.substr(arrow + 2) : "..." + output, ellipsis_rank);
  expect_valid(among(output, all) == output, "equation {} has a result letter that no input has",
               quote(equation));

  EinsumTerm total = terms[0];
  for (int i = 1; i < length(terms); ++i) {
    std::string needed = output;
    for (int later = i + 1; later < length(terms); ++later) needed += terms[later].labels;
    total = multiply(total, terms[i], needed);
  }
  return sum_all_but(total, output).arranged(output);
}

}  // namespace taut::onnx
