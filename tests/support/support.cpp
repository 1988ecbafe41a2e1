#include "support/support.h"

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "base/tensor.h"
#include "builder/tuning/sparsity.h"
#include "ir/text.h"

namespace taut::tests {
namespace {

Tensor uniform_tensor(DataType type, const Shape& shape, unsigned seed, double limit) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<double> uniform(-limit, limit);
  std::vector<double> values(element_count(shape));
  const unsigned integers = type == DataType::boolean ? 2 : 4;
  std::ranges::generate(values, [&] {
    return is_float(type) ? uniform(engine) : static_cast<double>(engine() % integers);
  });
  return Tensor(shape, values).cast(type);
}

}  // namespace

Tensor random_tensor(DataType type, const Shape& shape, unsigned seed) {
  return uniform_tensor(type, shape, seed, 1);
}

testing::AssertionResult is_close(const Tensor& got, const Tensor& want, double tolerance) {
  if (got.type() != want.type() || got.shape() != want.shape()) {
    return testing::AssertionFailure()
           << format("got {} {}, want {} {}", got.type(), got.shape(), want.type(), want.shape());
  }
  const std::vector<double> a = to_reals(got);
  const std::vector<double> b = to_reals(want);
  const auto is_ordinary = [](double x) { return std::abs(x) < 1e30; };
  double typical = 0;
  for (const double x : b)
    typical += is_ordinary(x) ? std::abs(x) / static_cast<double>(b.size()) : 0;
  for (int64_t i = 0; i < want.count(); ++i) {
    const bool same = is_float(want.type()) ? a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))
                                            : integer_at(got, i) == integer_at(want, i);
    if (same || (is_float(want.type()) && std::isfinite(b[i]) &&
                 std::abs(a[i] - b[i]) <= tolerance * (std::abs(b[i]) + typical)))
      continue;
    return testing::AssertionFailure()
           << format("element {} of {} is {}, want {}", position_at(i, want.shape()), want.shape(),
                     a[i], b[i]);
  }
  return testing::AssertionSuccess();
}

std::unique_ptr<ir::Graph> parse_graph(std::string text) {
  std::vector<Tensor> weights;
  for (std::size_t mark = text.find('?'); mark != std::string::npos; mark = text.find('?')) {
    const std::size_t start = text.rfind("constant ", mark) + std::string_view("constant ").size();
    const auto declared =
        ir::parse(format("%w = input \"\" {} return", text.substr(start, mark - start)));
    const ir::Type& type = declared->inputs()[0].type();
    const Shape shape = evaluate(type.shape, {});
    const int64_t summed = shape.size() == 2 ? shape[0] : element_count(shape) / shape[0];
    const bool is_vector = std::ranges::max(shape) == element_count(shape);
    const bool is_sparse = text.compare(mark, 4, "?2:4") == 0;
    text.replace(mark, is_sparse ? 4 : 1, format("#{}", weights.size()));
    weights.push_back(uniform_tensor(type.element, shape, 100 + weights.size(),
                                     is_vector ? 1 : 2 / std::sqrt(static_cast<double>(summed))));
    if (is_sparse) {
      const Axes k_last = shape.size() == 2 ? Axes{1, 0} : axis_range(0, length(shape));
      weights.back() =
          transposed(builder::with_sparse_pattern(transposed(weights.back(), k_last)), k_last);
    }
  }
  return ir::parse(text, weights);
}

LogCapture::LogCapture(Severity least) {
  set_logger([this, least](Severity severity, std::string_view message) {
    if (severity >= least) text_ += format("{}\n", message);
  });
}

TemporaryFolder::TemporaryFolder() : path_(testing::TempDir() + "taut-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail(ErrorCode::io, "cannot make {}", path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace taut::tests
