#include "runtime/watch.h"

#include "base/tensor.h"

namespace taut::runtime {

std::vector<TensorInfo> watchable_tensors(const plan::Program& program) {
  std::vector<TensorInfo> all;
  for (const plan::Task& task : program.tasks) {
    for (const ir::Watchable& tensor : task.watchables)
      all.push_back(plan::describe(tensor.name, tensor.type));
  }
  return all;
}

Watch::Watch(const plan::Program& program, Watcher watcher, const std::vector<std::string>& names)
    : program_(&program), watcher_(std::move(watcher)), names_(names.begin(), names.end()) {
  std::set<std::string> missing = names_;
  for (const TensorInfo& tensor : watchable_tensors(program)) missing.erase(tensor.name);
  if (missing.empty()) return;
  fail(ErrorCode::invalid_argument,
       "the plan stores no tensor {}: it does not exist, or never leaves a kernel; watch one that "
       "`taut inspect` lists, or make it an output",
       quote(*missing.begin()));
}

void Watch::after(const plan::Task& task, const Call& call, const Bindings& sizes,
                  Queue& queue) const {
  std::map<int, Tensor> copies;
  for (const ir::Watchable& tensor : task.watchables) {
    if (!names_.empty() && !names_.contains(tensor.name)) continue;
    const auto [entry, is_new] = copies.try_emplace(tensor.result);
    Tensor& copy = entry->second;
    if (is_new) {
      const ir::Type& stored = program_->buffers[task.writes[tensor.result]].type;
      copy = uninitialized_tensor(stored.element, {evaluate(stored.count(), sizes)});
      queue.copy(copy.data(), call.buffers[task.reads.size() + tensor.result], copy.bytes(),
                 queue.stream(), true);
    }
    const int64_t offset = evaluate(tensor.offset, sizes) * element_bytes(copy.type());
    watcher_(tensor.name,
             gather_strided(offset_by(copy.data(), offset), copy.type(),
                            evaluate(tensor.type.shape, sizes), evaluate(tensor.strides, sizes))
                 .cast(tensor.type.element));
  }
}

}  // namespace taut::runtime
