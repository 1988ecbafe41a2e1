// trtexec's inputs from files, and its accuracy test.
#pragma once

#include "tools/peers/trtexec/request.h"
#include "tools/subject.h"

namespace taut::tools {

/// `inputs` are those that a run must be given.
void load_sample(const Sample& sample, const std::vector<TensorInfo>& inputs, Workload& workload);

/// Runs each sample that has reference outputs, prints each output's loss, and tells whether all
/// pass. It leaves the last one's inputs in the workload.
bool test_references(const TrtexecRequest& request, const std::vector<TensorInfo>& inputs,
                     Workload& workload);

}  // namespace taut::tools
