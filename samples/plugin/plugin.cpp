// Two custom operators: one that updates its input in place, and one that is only a formula.
#include <taut/plugin.h>

#include "blend.h"

namespace {

using namespace taut::plugin;

#ifdef WITH_CUDA
constexpr bool kHasCuda = true;
#else
constexpr bool kHasCuda = false;
#endif

/// Takes an average and a new value, and moves the average towards that.
class MovingAverage : public Operator {
 public:
  explicit MovingAverage(const Fields& fields)
      : momentum_(static_cast<float>(fields.real("momentum", 0.9))) {}

  std::vector<Signature> describe(const std::vector<Signature>& inputs) const override {
    if (inputs.size() != 2 || inputs[0].type != taut::DataType::float32 ||
        inputs[1].type != inputs[0].type || inputs[1].shape.size() != inputs[0].shape.size())
      throw std::invalid_argument("it takes two float32 tensors of one shape");
    for (std::size_t axis = 0; axis < inputs[0].shape.size(); ++axis)
      require_equal(inputs[0].shape[axis], inputs[1].shape[axis], "the shapes must be equal");
    return {{.type = inputs[0].type, .shape = inputs[0].shape, .alias = 0}};
  }

  /// On a GPU the tuner chooses between two sizes of block.
  int candidates(taut::DeviceKind device) const override {
    return device == taut::DeviceKind::cpu ? 1 : (kHasCuda ? 2 : 0);
  }

  void run(const Call& call) const override {
    auto* average = call.outputs[0].as<float>();  // which is inputs[0] too
    const auto* x = call.inputs[1].as<float>();
    const std::int64_t count = call.outputs[0].count();
    if (call.device == taut::DeviceKind::cpu) {
      for (std::int64_t i = 0; i < count; ++i)
        average[i] = momentum_ * average[i] + (1 - momentum_) * x[i];
    } else if constexpr (kHasCuda) {
      const int block_size = call.candidate == 0 ? 256 : 1024;
      if (const char* failure = blend_on_gpu(average, x, count, momentum_, block_size, call.stream))
        throw std::runtime_error(failure);
    }
  }

 private:
  float momentum_;
};

}  // namespace

TAUT_EXPORT_PLUGINS(define<MovingAverage>("sample.MovingAverage"),
                    define_elementwise("sample.Snake",
                                       "s = sin(alpha * x); y = x + s * s / alpha;"))
