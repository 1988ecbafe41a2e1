// What the CPU's kernel families are asked.
#pragma once

#include "backends/cpu/run/cpu.h"
#include "builder/target.h"
#include "codegen/contractions.h"

namespace taut::cpu {

using builder::Candidate;
using builder::Candidates;
using builder::decline;
using builder::OrDeclined;
using builder::Problem;

struct KernelRequest {
  const Problem& problem;
  ir::Value contraction;  ///< Null if the fusion has none.
  const OrDeclined<const Onednn*>& onednn;
  Precision precision;
  bool is_taken = false;  ///< Whether an earlier family has candidates.

  ir::Value anchor() const { return codegen::find_anchor(problem.fusion); }
};

inline Candidate ready(const plan::Variant& variant) {
  return {[variant] { return variant; }};
}

}  // namespace taut::cpu
