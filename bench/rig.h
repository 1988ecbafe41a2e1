// A context with memory for its tensors. Every input of the plan must have the same range, as a
// text model's do.
#pragma once

#include <taut/runtime.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>

namespace bench {

inline std::int64_t bytes_of(taut::DataType type, const taut::Shape& shape) {
  return storage_bytes(
      type, std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>()));
}

template <class Body>
double seconds_of(const Body& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline taut::ShapeRange range_of(const taut::Plan& plan) {
  if (!plan.profiles().empty()) return plan.profiles()[0].begin()->second;
  const taut::Shape fixed = plan.inputs().at(0).shape;
  return {fixed, fixed, fixed};
}

/// Half of the sizes are uniform in their logarithm, so that small shapes are drawn too.
inline taut::Shape draw(const taut::ShapeRange& range, std::mt19937& engine) {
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

class Rig {
 public:
  /// It has `sets` sets of buffers. The inputs are ones and twos that follow from `seed`.
  Rig(const taut::Engine& engine, const taut::Shape& largest, unsigned seed = 0, int sets = 1)
      : inputs_(engine.inputs()),
        outputs_(engine.outputs()),
        device_(engine.device()),
        context_(engine.create_context({.threads = 1})),
        buffers_(sets) {
    std::minstd_rand random(seed + 1);
    std::vector<char> numbers(bytes_of(taut::DataType::int8, largest));
    std::ranges::generate(numbers, [&] { return static_cast<char>(1 + random() % 2); });
    for (auto& buffers : buffers_) {
      for (const taut::TensorInfo& input : inputs_) {
        const taut::Tensor values = taut::Tensor(largest, numbers).cast(input.type);
        (buffers[input.name] = {device_, values.bytes()}).upload(values.data(), values.bytes());
        context_.bind(input.name, {buffers[input.name].data(), input.type, largest, device_});
      }
      for (const taut::TensorInfo& output : outputs_)
        buffers[output.name] = {device_, bytes_of(output.type, context_.output_shape(output.name))};
    }
  }

  taut::Context& context() { return context_; }

  void bind(const taut::Shape& shape, int set = 0) {
    const auto bind_one = [&](const taut::TensorInfo& port, const taut::Shape& own) {
      context_.bind(port.name, {buffers_[set].at(port.name).data(), port.type, own, device_});
    };
    for (const taut::TensorInfo& input : inputs_) bind_one(input, shape);
    for (const taut::TensorInfo& output : outputs_)
      bind_one(output, context_.output_shape(output.name));
  }

  /// A hash of the outputs' bytes.
  std::size_t results(int set = 0) {
    std::string bytes;
    for (const taut::TensorInfo& output : outputs_) {
      const std::int64_t size = bytes_of(output.type, context_.output_shape(output.name));
      bytes.resize(bytes.size() + size);
      buffers_[set].at(output.name).download(bytes.data() + bytes.size() - size, size);
    }
    return std::hash<std::string>()(bytes);
  }

 private:
  std::vector<taut::TensorInfo> inputs_, outputs_;
  taut::Device device_;
  taut::Context context_;
  std::vector<std::map<std::string, taut::DeviceBuffer>> buffers_;
};

}  // namespace bench
