// The functions that the server looks up in the library.
#include "instance.h"

namespace taut::triton {
namespace {

template <class Body>
Status guarded(const Body& body) noexcept {
  return to_status(failure_of(body));
}

Model* model_of(ModelHandle* handle) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelState(handle, &state));
  return static_cast<Model*>(state);
}

Instance* instance_of(InstanceHandle* handle) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelInstanceState(handle, &state));
  return static_cast<Instance*>(state);
}

void initialize(BackendHandle* backend) {
  std::uint32_t major = 0, minor = 0;
  check(TRITONBACKEND_ApiVersion(&major, &minor));
  if (major != kApiMajor) {
    fail(ErrorCode::unsupported,
         "the server has version {}.{} of the back end API; Taut needs {}.x", major, minor,
         kApiMajor);
  }
  set_logger(log_to_server);
  const auto settings = backend_settings(backend);
  if (!settings.contains("plugins")) return;
  for (const std::string& path : split(settings.at("plugins"), ";")) load_plugins(path);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Status TRITONBACKEND_Initialize(BackendHandle* backend) {
  return guarded([&] { initialize(backend); });
}

Status TRITONBACKEND_ModelInitialize(ModelHandle* handle) {
  return guarded([&] {
    auto model = std::make_unique<Model>(handle);
    check(TRITONBACKEND_ModelSetState(handle, model.get()));
    [[maybe_unused]] const Model* held_by_server = model.release();
  });
}

// The server also finalizes what failed to initialize, whose state is null.
Status TRITONBACKEND_ModelFinalize(ModelHandle* handle) {
  return guarded([&] { delete model_of(handle); });
}

Status TRITONBACKEND_ModelInstanceInitialize(InstanceHandle* handle) {
  return guarded([&] {
    ModelHandle* model = nullptr;
    check(TRITONBACKEND_ModelInstanceModel(handle, &model));
    auto instance = std::make_unique<Instance>(handle, *model_of(model));
    check(TRITONBACKEND_ModelInstanceSetState(handle, instance.get()));
    [[maybe_unused]] const Instance* held_by_server = instance.release();
  });
}

Status TRITONBACKEND_ModelInstanceFinalize(InstanceHandle* handle) {
  return guarded([&] { delete instance_of(handle); });
}

Status TRITONBACKEND_ModelInstanceExecute(InstanceHandle* handle, RequestHandle** requests,
                                          std::uint32_t count) {
  return guarded([&] { instance_of(handle)->execute({requests, count}); });
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace taut::triton
