// The fields of a configuration that the server leaves to a back end, and that Taut does not
// follow.
#include "settings.h"

namespace taut::triton {
namespace {

void refuse_if_set(const Json& object, const std::string& path, std::string_view advice) {
  const Json& value = field(object, path);
  if (value.is_boolean() ? !value.get<bool>() : value.empty()) return;
  fail(ErrorCode::unsupported, "Taut does not support {}; {}", path.substr(path.rfind('/') + 1),
       advice);
}

}  // namespace

void refuse_unsupported(const Json& config) {
  if (config.contains("sequence_batching")) {
    fail(ErrorCode::unsupported,
         "Taut does not support sequence_batching; pass the state as inputs and outputs");
  }
  refuse_if_set(config, "/model_transaction_policy/decoupled", "each request gets one response");
  refuse_if_set(config, "/batch_input", "send that tensor in the request");
  refuse_if_set(config, "/batch_output", "give the output a batch axis");
  refuse_if_set(config, "/cc_model_filenames", "one plan can hold code for several GPUs");
  refuse_if_set(config, "/model_operations/op_library_filename",
                "load Taut plugins with --backend-config=taut,plugins=PATH");
  for (const Json& group : field(config, "/instance_group"))
    refuse_if_set(group, "/secondary_devices", "an instance runs on one GPU or on the CPU");
  for (const std::string side : {"input", "output"}) {
    for (const Json& port : field(config, "/" + side)) {
      with_place([&] { return format("{} {}", side, quote(port.value("name", ""))); },
                 [&] {
                   refuse_if_set(port, "/allow_ragged_batch", "pad the requests to one length");
                   refuse_if_set(port, "/is_shape_tensor", "declare it as an ordinary tensor");
                   refuse_if_set(port, "/is_non_linear_format_io", "tensors are row-major");
                 });
    }
  }
}

}  // namespace taut::triton
