// How much longer a plan's first run of a shape takes than its later ones.
//
//   taut_new_shapes PLAN COUNT
//
// Every input must have the same range, as a text model's do. The shapes are drawn from that range
// without repeats, and the times are from binding to completion, on the host's clock.
#include <taut/runtime.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>
#include <set>

namespace {

std::int64_t bytes_of(taut::DataType type, const taut::Shape& shape) {
  return storage_bytes(
      type, std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>()));
}

class Runner {
 public:
  Runner(const taut::Plan& plan, const taut::Shape& largest)
      : engine_(plan), context_(engine_.create_context()) {
    for (const taut::TensorInfo& input : engine_.inputs()) {
      const std::vector<char> ones(bytes_of(taut::DataType::int8, largest), 1);
      const taut::Tensor values = taut::Tensor(largest, ones).cast(input.type);
      (buffers_[input.name] = {engine_.device(), values.bytes()})
          .upload(values.data(), values.bytes());
      bind(input, largest);
    }
    for (const taut::TensorInfo& output : engine_.outputs()) {
      buffers_[output.name] = {engine_.device(),
                               bytes_of(output.type, context_.output_shape(output.name))};
    }
  }

  double milliseconds(const taut::Shape& shape) {
    const auto start = std::chrono::steady_clock::now();
    for (const taut::TensorInfo& input : engine_.inputs()) bind(input, shape);
    for (const taut::TensorInfo& output : engine_.outputs())
      bind(output, context_.output_shape(output.name));
    context_.enqueue();
    context_.synchronize();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
  }

 private:
  void bind(const taut::TensorInfo& port, const taut::Shape& shape) {
    context_.bind(port.name, {buffers_.at(port.name).data(), port.type, shape, engine_.device()});
  }

  taut::Engine engine_;
  taut::Context context_;
  std::map<std::string, taut::DeviceBuffer> buffers_;
};

/// Half of the sizes are uniform in their logarithm, so that small shapes are drawn too.
taut::Shape draw(const taut::ShapeRange& range, std::mt19937& engine) {
  taut::Shape shape = range.min;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const double low = static_cast<double>(std::max<std::int64_t>(range.min[axis], 1));
    const double high = static_cast<double>(range.max[axis]);
    const double u = std::uniform_real_distribution<>()(engine);
    shape[axis] =
        std::llround(engine() % 2 == 0 ? low + u * (high - low) : low * std::pow(high / low, u));
  }
  return shape;
}

void measure(const taut::Plan& plan, std::size_t count) {
  const taut::ShapeRange range = plan.profiles().at(0).begin()->second;
  Runner runner(plan, range.max);
  std::mt19937 engine(1);
  std::set<taut::Shape> seen{range.opt, range.max};
  std::vector<double> extra;
  for (std::size_t tries = 0; extra.size() < count && tries < 100 * count; ++tries) {
    const taut::Shape shape = draw(range, engine);
    if (!seen.insert(shape).second) continue;
    const double first = runner.milliseconds(shape);
    extra.push_back(first - std::min({runner.milliseconds(shape), runner.milliseconds(shape),
                                      runner.milliseconds(shape)}));
  }
  std::ranges::sort(extra);
  std::printf("{\"shapes\": %zu, \"median_extra_ms\": %.3f, \"max_extra_ms\": %.3f}\n",
              extra.size(), extra.at(extra.size() / 2), extra.back());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::invalid_argument("usage: taut_new_shapes PLAN COUNT");
    measure(taut::Plan::load(argv[1]), std::stoul(argv[2]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
