#include "runtime/memory_plan.h"

#include <rapidcheck.h>

#include "runtime/backend.h"
#include "support/support.h"

namespace taut::tests {
namespace {

using runtime::Lifetime;

TEST(MemoryPlan, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> chain(1000);
  for (int step = 0; step < length(chain); ++step) chain[step] = {1024, step, step + 1};
  EXPECT_EQ(runtime::plan_memory(chain).bytes, 2048);
}

TEST(MemoryPlan, FreedNeighboursJoin) {
  EXPECT_EQ(runtime::plan_memory({{512, 0, 0}, {512, 0, 0}, {512, 0, 1}, {1024, 1, 1}}).bytes,
            1536);
}

TEST(MemoryPlan, LiveBuffersNeverOverlap) {
  EXPECT_TRUE(rc::check(
      [](const std::vector<std::tuple<std::uint16_t, std::uint8_t, std::uint8_t>>& drawn) {
        const auto buffers = transformed(drawn, [](const auto& entry) {
          const auto [bytes, first, span] = entry;
          return Lifetime{bytes, first % 16, first % 16 + span % 5};
        });
        const runtime::MemoryPlan plan = runtime::plan_memory(buffers);
        const auto end = [&](int i) { return plan.offsets[i] + buffers[i].bytes; };
        for (int a = 0; a < length(buffers); ++a) {
          RC_ASSERT(plan.offsets[a] % runtime::kBufferAlignment == 0 && end(a) <= plan.bytes);
          for (int b = 0; b < a; ++b) {
            const bool together =
                buffers[a].first <= buffers[b].last && buffers[b].first <= buffers[a].last;
            RC_ASSERT(!together ||
                      std::min(end(a), end(b)) <= std::max(plan.offsets[a], plan.offsets[b]));
          }
        }
      }));
}

}  // namespace
}  // namespace taut::tests
