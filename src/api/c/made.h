#pragma once

#include "api/c/boundary.h"

namespace taut::c {

/// Owns all that one result points to, until `taut_free`.
class Made {
 public:
  template <class T>
  const T& keep(T value) {
    const auto kept = std::make_shared<T>(std::move(value));
    parts_.push_back(kept);
    return *kept;
  }

  const char* text(std::string text) { return keep(std::move(text)).c_str(); }
  const std::int64_t* shape(Shape shape) { return keep(std::move(shape)).data(); }
  const char* const* texts(std::span<const std::string> all);

  /// Pointers, so that a caller's release need not know how large the structs are.
  template <class Struct>
  const Struct* const* pointers(std::vector<Struct> all) {
    return keep(transformed(keep(std::move(all)), [](const Struct& one) { return &one; })).data();
  }

  TautTensor view(const std::string& name, const TensorView& view);
  TautTensor tensor(const std::string& name, const Tensor& tensor) {
    return view(name, keep(tensor));
  }
  TautTensorList list(std::vector<TautTensor> tensors);
  TautTensorInfo info(const TensorInfo& info);
  const TautTensorInfo* const* infos(const std::vector<TensorInfo>& all, std::size_t& count);

  /// Of whatever has inputs and outputs.
  template <class Subject>
  TautDescription ports(const Subject& subject) {
    TautDescription made{};
    made.struct_size = sizeof made;
    made.inputs = infos(subject.inputs(), made.input_count);
    made.optional_inputs = infos(subject.optional_inputs(), made.optional_input_count);
    made.outputs = infos(subject.outputs(), made.output_count);
    return made;
  }

  /// A copy of the root, which takes over the parts.
  const void* hand_over(const void* root, std::size_t size);

 private:
  std::vector<std::shared_ptr<const void>> parts_;
};

/// A whole call that gives the struct which `body(made)` returns.
template <class Struct, class Body>
TautStatus making(const Struct** result, const Body& body) noexcept {
  return giving(result, [&] {
    Made made;
    const Struct root = body(made);
    return static_cast<const Struct*>(made.hand_over(&root, sizeof root));
  });
}

}  // namespace taut::c
