// In a plan with a script, kernels take a state as a dense tensor, unless it grows in place. These
// copies move it to and from the caller's storage, which may have spare room along the axis.
#pragma once

#include "base/tensor.h"
#include "plan/program.h"
#include "runtime/control_tree.h"

namespace taut::runtime {

/// Whether it grows, and kernels take its whole storage. A script then returns its input.
inline bool grows_in_place(const plan::Program& program, const plan::State& state) {
  if (state.axis < 0 || program.script.empty()) return state.axis >= 0;
  const plan::Block& whole = program.script.blocks.back();
  return whole.outputs[state.output] == whole.inputs[state.input];
}

/// Of a dense tensor to the start of the storage. `axis` is -1 if the state does not grow.
inline Copy copy_to_storage(DataType type, const Shape& shape, int axis, int64_t capacity) {
  const int64_t rows = axis < 0 ? 1 : element_count(sublist(shape, 0, axis));
  const int64_t bytes = storage_bytes(type, element_count(shape));
  if (rows <= 1 || bytes == 0 || capacity == shape[axis]) return {bytes};
  const int64_t row_bytes = bytes / rows;
  return {row_bytes, rows, row_bytes, row_bytes / shape[axis] * capacity};
}

/// It has one row if the storage starts with the dense tensor.
inline Copy copy_from_storage(DataType type, const Shape& shape, int axis, int64_t capacity) {
  const Copy back = copy_to_storage(type, shape, axis, capacity);
  return {back.row_bytes, back.rows, back.to_pitch, back.from_pitch};
}

}  // namespace taut::runtime
