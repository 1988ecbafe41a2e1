#include "tools/peers/trtexec/references.h"

#include <cmath>

#include "base/tensor.h"
#include "tools/accuracy/difference.h"
#include "tools/peers/raw_inputs.h"
#include "tools/peers/trtexec/reports.h"

namespace taut::tools {
namespace {

/// 0 for equal tensors. An infinity or a NaN that only one side has is an infinite error.
double accuracy_loss(const Tensor& output, const Tensor& reference, const AccuracyRule& rule) {
  const Difference difference = measure(output, reference, {}, false);
  if (rule.algorithm != "l0" && difference.not_finite > 0) return INFINITY;
  if (rule.algorithm == "lInf") return difference.absolute;
  if (rule.algorithm == "cos") return std::max(1 - difference.cosine, 0.0);
  const std::vector<double> ours = to_reals(output.cast(DataType::float64));
  const std::vector<double> theirs = to_reals(reference.cast(DataType::float64));
  auto beyond = static_cast<double>(difference.not_finite);
  double errors = 0, squares = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (!std::isfinite(ours[i]) || !std::isfinite(theirs[i])) continue;
    const double error = std::abs(ours[i] - theirs[i]);
    if (error > rule.absolute + rule.relative * std::abs(theirs[i])) ++beyond;
    errors += error;
    squares += error * error;
  }
  const double sum = rule.algorithm == "l0" ? beyond : (rule.algorithm == "l1" ? errors : squares);
  return sum / static_cast<double>(std::max<std::size_t>(ours.size(), 1));
}

bool test_output(const std::string& name, const Tensor& output, const std::string& path,
                 const AccuracyRule& rule) {
  Tensor reference(output.type(), output.shape());
  read_raw(path, "output " + quote(name), reference);
  const double loss = accuracy_loss(output, reference, rule);
  const bool passes = loss < rule.threshold;
  const std::map<std::string, std::string> titles{
      {"l0", "L0"}, {"l1", "L1"}, {"l2", "L2"}, {"lInf", "LInf"}, {"cos", "Cosine"}};
  inform(format("Accuracy loss for tensor {} ({}): {:g}{}", name, titles.at(rule.algorithm), loss,
                passes ? "" : format(" [FAIL: >= threshold {:g}]", rule.threshold)));
  return passes;
}

}  // namespace

void load_sample(const Sample& sample, const std::vector<TensorInfo>& inputs, Workload& workload) {
  for (const NamedFile& file : sample.inputs) {
    for (const std::string& name : matching_ports(file.name, inputs, "input"))
      load_raw(file.path, name, workload);
  }
}

bool test_references(const TrtexecRequest& request, const std::vector<TensorInfo>& inputs,
                     Workload& workload) {
  if (request.samples.front().references.empty()) return true;
  Context context = create_context(workload, request.options);
  bool passes = true;
  for (int number = 0; number < length(request.samples); ++number) {
    const Sample& sample = request.samples[number];
    if (request.samples.size() > 1) inform(format("Reference pair {}:", number));
    load_sample(sample, inputs, workload);
    const NamedTensors outputs = context.run({workload.inputs.begin(), workload.inputs.end()});
    for (const NamedFile& file : sample.references) {
      for (const std::string& name : matching_ports(file.name, workload.plan.outputs(), "output"))
        passes = test_output(name, outputs.at(name), file.path, request.accuracy) && passes;
    }
  }
  return passes;
}

}  // namespace taut::tools
