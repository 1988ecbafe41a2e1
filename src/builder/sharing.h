#pragma once

#include "plan/program.h"

namespace taut::builder {

/// Gives each aliased result its operand's buffer, where no later task needs the old contents. The
/// others are copied when the task runs. It looks at the last tasks of the program, which are the
/// segment's and are in their final order. It drops the copies that this makes needless, and notes
/// the segment's donors.
void share_buffers(plan::Program& program, plan::Segment& segment);

}  // namespace taut::builder
