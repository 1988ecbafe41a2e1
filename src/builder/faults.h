// What a plan records of the faults that its kernels can report: bad indices and overflows.
#pragma once

#include "ir/graph.h"
#include "plan/program.h"

namespace taut::builder {

/// Of a segment's fusions.
plan::FaultCause find_fault_cause(const ir::Graph& fused);

/// Records what the overflow checks in a fusion's region stand for, if not for its own results.
void note_checks(const ir::Graph& region, plan::Task& task);

}  // namespace taut::builder
