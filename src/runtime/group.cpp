#include "runtime/group.h"

namespace taut::runtime {

std::uint32_t Transfer::signature() const {
  const std::string text =
      format("{} {} {} {} {} {}", kind, reduction, root, ranks, type, row_length);
  return static_cast<std::uint32_t>(std::hash<std::string>()(text)) | 1U;
}

std::string timeout_message(int rank, double seconds) {
  return format(
      "rank {} has waited {:g} s for the others: one has died, is stuck, or is not "
      "running the plan",
      rank, seconds);
}

std::string disagreement_message(int rank) {
  return format(
      "rank {} and another disagree: their collectives differ in kind, order, type or "
      "size; check that all have inputs of one shape",
      rank);
}

std::shared_ptr<Group> Backend::adopt_group(void* /*handle*/, double /*timeout_seconds*/) const {
  fail(ErrorCode::invalid_argument, "NCCL needs a GPU, and not {}", info().name);
}

}  // namespace taut::runtime
