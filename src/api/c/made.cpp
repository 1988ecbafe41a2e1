#include "api/c/made.h"

namespace taut::c {

const char* const* Made::texts(std::span<const std::string> all) {
  return keep(transformed(all, [&](const std::string& one) { return text(one); })).data();
}

TautTensor Made::view(const std::string& name, const TensorView& view) {
  return {sizeof(TautTensor),
          text(name),
          static_cast<TautDataType>(view.type),
          {static_cast<std::int32_t>(view.device.kind), view.device.index},
          view.shape.size(),
          shape(view.shape),
          view.strides.empty() ? nullptr : shape(view.strides),
          view.data};
}

TautTensorList Made::list(std::vector<TautTensor> tensors) {
  const std::size_t count = tensors.size();
  return {sizeof(TautTensorList), pointers(std::move(tensors)), count};
}

TautTensorInfo Made::info(const TensorInfo& info) {
  return {sizeof(TautTensorInfo), text(info.name),   static_cast<TautDataType>(info.type),
          info.shape.size(),      shape(info.shape), texts(info.sizes)};
}

const TautTensorInfo* const* Made::infos(const std::vector<TensorInfo>& all, std::size_t& count) {
  count = all.size();
  return pointers(transformed(all, [&](const TensorInfo& one) { return info(one); }));
}

// The owner lies just before the root.
const void* Made::hand_over(const void* root, std::size_t size) {
  Made* owner = new (operator new(sizeof(Made) + size)) Made(std::move(*this));
  return std::memcpy(static_cast<void*>(owner + 1), root, size);
}

}  // namespace taut::c

void taut_free(const void* made) {
  if (made == nullptr) return;
  auto* owner = static_cast<taut::c::Made*>(const_cast<void*>(made)) - 1;
  owner->~Made();
  operator delete(owner);
}
