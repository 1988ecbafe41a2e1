// Prefix scan and scatter.
#include "backends/cpu/run/rows.h"

namespace taut::cpu {
namespace {

void run_prefix(const PrefixStep& step, const Bindings& sizes, const runtime::Call& call,
                const LaunchSite& site) {
  const Rows from{call.buffers[0], step.type, evaluate(step.length, sizes)};
  const Rows to{call.buffers[1], step.type, from.length};
  with_meaning(step.type, combiner(step.reduction), [&]<class T>(T (*combine)(T, T)) {
    run_parallel(site, evaluate(step.rows, sizes), 4 * from.length,
                 [&](int64_t begin, int64_t end) {
                   std::vector<T> values;
                   for (int64_t row = begin; row < end; ++row) {
                     from.read(row, values);
                     std::partial_sum(values.begin(), values.end(), values.begin(), combine);
                     to.write(row, values);
                   }
                 });
  });
}

void run_scatter(const ScatterStep& step, const Bindings& sizes, const runtime::Call& call,
                 const LaunchSite& site) {
  constexpr int64_t kCacheLineBytes = 64;
  const int64_t rows = evaluate(step.rows, sizes);
  const int64_t count = evaluate(step.update_count, sizes);
  const Rows result{call.buffers[step.result], step.type, evaluate(step.width, sizes)};
  const Rows data{call.buffers[step.data], step.type, result.length};
  const Rows updates{call.buffers[step.updates], step.type, result.length};
  const int64_t row_bytes = storage_bytes(step.type, result.length);
  const auto* targets = static_cast<const int64_t*>(call.buffers[step.targets]);
  if (result.memory != data.memory) {
    run_parallel(site, rows, row_bytes / 16, [&](int64_t begin, int64_t end) {
      std::memcpy(result.at(begin), data.at(begin), (end - begin) * row_bytes);
    });
  }
  // Each row has one owner, which applies its updates in order.
  const int64_t owners = row_bytes < kCacheLineBytes ? 1 : site.threads;
  with_meaning(step.type, step.combine, [&]<class T>(T (*combine)(T, T)) {
    run_parallel(site, owners, count * row_bytes / 16 / owners, [&](int64_t begin, int64_t end) {
      const auto owns = [&](int64_t row) {
        return end - begin == owners || (row % owners >= begin && row % owners < end);
      };
      std::vector<T> old;
      std::vector<T> given;
      for (int64_t i = 0; i < count; ++i) {
        if (targets[i] < 0 || targets[i] >= rows || !owns(targets[i])) continue;
        if (step.combine == ir::Function::copy) {
          std::memcpy(result.at(targets[i]), updates.at(i), row_bytes);
          continue;
        }
        result.read(targets[i], old);
        updates.read(i, given);
        std::ranges::transform(old, given, old.begin(), combine);
        result.write(targets[i], old);
      }
    });
  });
}

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(PrefixStep step) {
  return load_function<PrefixStep, run_prefix>(std::move(step));
}

std::unique_ptr<runtime::Kernel> load_step(ScatterStep step) {
  return load_function<ScatterStep, run_scatter>(std::move(step));
}

}  // namespace taut::cpu
