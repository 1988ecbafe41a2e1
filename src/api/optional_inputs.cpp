#include "api/optional_inputs.h"

#include "base/tensor.h"
#include "builder/refit.h"
#include "runtime/defaults.h"

namespace taut {

OptionalInputs::OptionalInputs(const onnx::Model& model, const BuilderConfig& config) {
  for (const onnx::Input& input : model.optional_inputs) {
    const Tensor& value = model.constants.at(input.name);
    const auto names_it = [&](const Profile& profile) { return profile.contains(input.name); };
    if (std::ranges::any_of(config.profiles, names_it)) {
      kept_[input.name] = value;
    } else {
      folded_.push_back(plan::describe(input.name, {value.type(), to_dims(value.shape())}));
    }
  }
}

Calibration::Batch OptionalInputs::completed(Calibration::Batch batch) const {
  for (const auto& entry : batch) runtime::expect_not_folded(folded_, entry.first);
  batch.insert(kept_.begin(), kept_.end());
  return batch;
}

void OptionalInputs::record_in(plan::Contents& contents) const {
  contents.folded_inputs = folded_;
  for (const TensorInfo& input : contents.inputs) {
    // A run writes to a state, so that needs memory of the caller's.
    if (!is_kept(input.name) || std::ranges::count(contents.states, input.name, &State::input) > 0)
      continue;
    const Tensor value = kept_.at(input.name).cast(input.type);
    if (has_overflowed(kept_.at(input.name), value)) {
      fail(ErrorCode::invalid_argument,
           "the default of input {} has a value that does not fit {}; build without --io-precision",
           quote(input.name), input.type);
    }
    contents.defaults[input.name] = builder::copy_of(value);
  }
}

}  // namespace taut
