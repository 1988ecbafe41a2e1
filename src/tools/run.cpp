#include "base/tensor.h"
#include "tools/console.h"
#include "tools/subject.h"
#include "tools/tensor_files.h"

namespace taut::tools {
namespace {

std::string first_values(const Tensor& output) {
  const Tensor tensor = is_narrow(output.type()) ? output.cast(DataType::float32) : output;
  constexpr int64_t kShown = 6;
  std::string text;
  for (int64_t i = 0; i < std::min(tensor.count(), kShown); ++i) {
    text += is_float(tensor.type()) ? format(" {:.5g}", real_at(tensor, i))
                                    : format(" {}", integer_at(tensor, i));
  }
  return tensor.count() > kShown ? text + " ..." : text;
}

}  // namespace

void run(const Options& options) {
  Options for_these_inputs = options;
  for_these_inputs.calibrates_on_inputs = true;
  const Workload workload = prepare_workload(for_these_inputs);
  NamedTensors tensors;
  std::vector<TensorInfo> order = workload.plan.outputs();
  const auto keep = [&](const std::string& name, const Tensor& tensor) {
    if (std::ranges::count(order, name, &TensorInfo::name) > 0) return;
    order.push_back({name, tensor.type(), tensor.shape()});
    tensors[name] = tensor;
  };
  const bool watches = options.watches_all || !options.watched.empty();
  NamedTensors outputs = run_once(workload, options, watches ? keep : Watcher(), options.watched);
  tensors.merge(outputs);
  if (!options.outputs.empty()) write_outputs(options.outputs, tensors, order);
  for (const TensorInfo& info : order) {
    const Tensor& tensor = tensors.at(info.name);
    say("{} {} {}:{}", quote(info.name), tensor.type(), shape_text(tensor.shape()),
        first_values(tensor));
  }
}

}  // namespace taut::tools
