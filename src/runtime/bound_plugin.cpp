#include "runtime/bound_plugin.h"

#include "base/tensor.h"

namespace taut::runtime {

static_assert(static_cast<int>(DeviceKind::cuda) == TAUT_PLUGIN_CUDA &&
              static_cast<int>(DataType::float64) == TAUT_PLUGIN_FLOAT64);

BoundPlugin::BoundPlugin(const PluginInstance& instance, const plan::PluginStep& step,
                         DeviceKind device, const Bindings& sizes)
    : instance_(instance),
      step_(step),
      device_(device),
      shapes_(transformed(concatenated(step.inputs, step.outputs),
                          [&](const ir::Type& type) { return evaluate(type.shape, sizes); })) {
  const TautPlugin& plugin = instance.plugin();
  if (plugin.workspace_bytes == nullptr) return;
  const std::vector<TautPluginTensor> shapes_alone = tensors();
  const TautPluginCall call = call_on(shapes_alone);
  instance.check(plugin.workspace_bytes(instance.handle(), &call, &workspace_bytes_));
  if (workspace_bytes_ < 0) instance.check("it asks for a negative amount of workspace");
  if (workspace_bytes_ > step.workspace_limit) {
    fail(ErrorCode::unsupported, "plugin {} needs {} of workspace, but the limit is {}",
         quote(plugin.name), bytes_text(workspace_bytes_), bytes_text(step.workspace_limit));
  }
}

std::vector<TautPluginTensor> BoundPlugin::tensors() const {
  const int inputs = length(step_.inputs);
  return transformed(axis_range(0, length(shapes_)), [&](int i) {
    const DataType type = (i < inputs ? step_.inputs[i] : step_.outputs[i - inputs]).element;
    return TautPluginTensor{static_cast<int>(type), length(shapes_[i]), shapes_[i].data(), nullptr};
  });
}

TautPluginCall BoundPlugin::call_on(const std::vector<TautPluginTensor>& tensors) const {
  return {.device = static_cast<int>(device_),
          .candidate = step_.candidate,
          .input_count = length(step_.inputs),
          .output_count = length(step_.outputs),
          .inputs = tensors.data(),
          .outputs = tensors.data() + step_.inputs.size(),
          .workspace = nullptr,
          .stream = nullptr,
          .threads = 1};
}

void BoundPlugin::run(const Call& call, void* stream, int threads,
                      const std::function<void(void*, const void*, int64_t)>& copy) const {
  std::vector<TautPluginTensor> all = tensors();
  const int inputs = length(step_.inputs);
  for (int i = 0; i < inputs; ++i) all[i].data = call.buffers[step_.input_buffers[i]];
  for (int i = 0; i < length(step_.outputs); ++i) {
    void* result = all[inputs + i].data = call.buffers[step_.output_buffers[i]];
    if (step_.aliases[i] < 0) continue;
    void*& operand = all[step_.aliases[i]].data;
    const int64_t bytes =
        storage_bytes(step_.outputs[i].element, element_count(shapes_[inputs + i]));
    if (operand != result && bytes > 0) copy(result, operand, bytes);
    operand = result;
  }
  TautPluginCall filled = call_on(all);
  filled.workspace = call.workspace;
  filled.stream = stream;
  filled.threads = threads;
  instance_.check(instance_.plugin().run(instance_.handle(), &filled));
}

}  // namespace taut::runtime
