#include "builder/order.h"

#include "support/support.h"

namespace taut::tests {
namespace {

/// Two chains of two tasks from buffer 0, and a task that joins them.
std::string order_of_two_branches(int64_t elements) {
  plan::Program program;
  program.buffers.assign(6, {.type = {DataType::float32, {elements}}});
  program.tasks = {{0, {0}, {1}, "a1", {}},
                   {0, {1}, {2}, "a2", {}},
                   {0, {0}, {3}, "b1", {}},
                   {0, {3}, {4}, "b2", {}},
                   {0, {2, 4}, {5}, "join", {}}};
  builder::order_tasks(program);
  return join(transformed(program.tasks, [](const plan::Task& task) { return task.operations; }),
              " ");
}

TEST(OrderTasks, InterleavesBranchesOnlyIfTheyAreSmall) {
  EXPECT_EQ(order_of_two_branches(1000), "a1 b1 a2 b2 join");
  EXPECT_EQ(order_of_two_branches(1 << 22), "a1 a2 b1 b2 join");
}

}  // namespace
}  // namespace taut::tests
