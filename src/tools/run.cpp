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
  const Workload workload = prepare_workload(options);
  Context context = Engine(workload.plan, workload.device)
                        .create_context({.threads = options.build.threads, .nvtx = options.nvtx});
  const NamedTensors outputs = context.run({workload.inputs.begin(), workload.inputs.end()});
  if (!options.outputs.empty()) write_outputs(options.outputs, outputs, workload.plan.outputs());
  for (const TensorInfo& output : workload.plan.outputs()) {
    const Tensor& tensor = outputs.at(output.name);
    say("{} {} {}:{}", quote(output.name), tensor.type(), shape_text(tensor.shape()),
        first_values(tensor));
  }
}

}  // namespace taut::tools
