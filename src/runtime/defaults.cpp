#include "runtime/defaults.h"

namespace taut::runtime {

Defaults::Defaults(const plan::Contents& contents, Device device, const Allocator& allocator)
    : folded_(contents.folded_inputs) {
  for (const auto& [name, value] : contents.defaults) {
    TensorView& view = views_[name] = {nullptr, value.type(), value.shape(), device};
    if (value.bytes() == 0) continue;
    view.data = memory_.emplace_back(make_allocator(device, allocator)(value.bytes())).get();
    backend_for(device).copy(view.data, value.data(), value.bytes());
  }
}

const TensorView* Defaults::find(const std::string& input) const {
  const auto found = views_.find(input);
  return found != views_.end() ? &found->second : nullptr;
}

void expect_not_folded(const std::vector<TensorInfo>& folded, const std::string& input) {
  const auto found = std::ranges::find(folded, input, &TensorInfo::name);
  if (found == folded.end()) return;
  fail(ErrorCode::invalid_argument,
       "input {} is given a value, but the plan was built with its default as a constant; to keep "
       "it as an optional input, give its shape when you build: --shape {}",
       quote(input), quote(input + "=" + shape_text(found->shape)));
}

}  // namespace taut::runtime
