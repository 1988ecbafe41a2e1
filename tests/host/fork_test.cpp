// What only C++ can reach of a fork: submitted runs and loggers. See also test_fork.py.
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "base/log.h"
#include "support/support.h"

namespace taut::tests {
namespace {

void expect_in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    body();
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

class Fork : public testing::Test {
 protected:
  Fork() {
    Network network;
    const auto input = network.add_input("x", DataType::float32, {std::int64_t{1}});
    network.mark_output(network.add_operator("Neg", {input})[0], "y");
    const Plan plan = Builder(Device::cpu()).build(network, {.effort = Effort::quick});
    context = Engine(plan, Device::cpu()).create_context();
    context->bind("x", x);
    context->bind("y", y);
  }

  void expect_submitted_run(float value) {
    x.values<float>()[0] = value;
    context->submit().get();
    EXPECT_EQ(y.values<float>()[0], -value);
  }

  Tensor x{DataType::float32, {1}}, y{DataType::float32, {1}};
  std::optional<Context> context;
};

TEST_F(Fork, LeavesAContextAbleToSubmit) {
  expect_submitted_run(1);
  expect_in_child([&] {
    expect_submitted_run(2);
    context.reset();
  });
  expect_in_child([&] { context.reset(); });
  expect_submitted_run(3);
}

TEST_F(Fork, DuringASubmittedRunIsAnErrorOnlyInTheChild) {
  std::latch has_begun(1), may_end(1);
  context->set_profiler([&](const StepTime&) {
    has_begun.count_down();
    may_end.wait();
  });
  std::future<void> run = context->submit();
  has_begun.wait();
  expect_in_child([&] {
    EXPECT_THAT([&] { context->synchronize(); }, fails_with(ErrorCode::invalid_argument, "forked"));
    context.reset();
  });
  may_end.count_down();
  EXPECT_NO_THROW(run.get());
}

TEST_F(Fork, WhileAnotherThreadLogsLeavesTheLogUsable) {
  std::latch has_begun(1), may_end(1);
  std::string last;
  set_logger([&](Severity, std::string_view message) {
    last = message;
    if (message != "slow") return;
    has_begun.count_down();
    may_end.wait();
  });
  const std::jthread other([] { log(Severity::info, "slow"); });
  has_begun.wait();
  expect_in_child([&] {
    log(Severity::info, "child");
    EXPECT_EQ(last, "child");
  });
  may_end.count_down();
  set_logger({});
}

}  // namespace
}  // namespace taut::tests
