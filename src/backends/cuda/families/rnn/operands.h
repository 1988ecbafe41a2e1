// What the kernels for recurrent layers share on the host.
#pragma once

#include "backends/cuda/compile/kernel_source.h"
#include "ir/composites/rnn.h"

namespace taut::cuda {

bool is_rnn(const KernelRequest& request);
/// Whether it is a recurrent layer whose gates cell.cuh has, with a constant hidden size. Any other
/// becomes a loop of matmuls.
bool is_usual_rnn(ir::Value composite);

inline int64_t hidden_size(ir::Value rnn) { return rnn.size(1).max(); }

/// The members that RnnProblem lists.
void write_rnn_problem(KernelSource& source, const KernelRequest& request);

/// A type that holds the recurrence weights of both directions.
DataType recurrence_weight_type(ir::Value anchor);

}  // namespace taut::cuda
