#pragma once

#include <functional>

namespace taut::cuda {

/// Calls `job` on a thread that lives as long as the process, waits for it, and throws what it
/// throws. The job gets the thread's number, which is the lowest that is free.
void call_on_lasting_thread(const std::function<void(int)>& job);

}  // namespace taut::cuda
