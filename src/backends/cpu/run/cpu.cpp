#include "backends/cpu/run/cpu.h"

#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <fstream>

#include "base/fork.h"
#include "base/library.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/tensor.h"
#include "runtime/interruption.h"

namespace taut::cpu {
namespace {

// GNU's OpenMP keeps a pool for each thread, and in a child would wait for ever on the pool's
// threads. So the thread that forks ends its pool, and each process starts another when it needs
// one.
[[maybe_unused]] const int registered =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

/// The first entry of that name in /proc/cpuinfo.
std::string processor_entry(std::string_view name) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(name) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return {};
}

DeviceInfo describe_processor() {
  const std::string name = processor_entry("model name");
  const std::string features =
      " " + processor_entry("flags") + " " + processor_entry("Features") + " ";
  const auto has_any = [&](std::initializer_list<const char*> flags) {
    return std::ranges::any_of(flags, [&](const char* flag) {
      return features.find(format(" {} ", flag)) != std::string::npos;
    });
  };
  return {.name = name.empty() ? "CPU" : name,
          .architecture = "cpu",
          .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
          .processors = core_count(),
          .fast_fp16 = has_any({"avx512_fp16", "amx_fp16", "asimdhp"}),
          .fast_bf16 = has_any({"avx512_bf16", "amx_bf16", "bf16"}),
          .fast_int8 = has_any({"avx512_vnni", "avx_vnni", "amx_int8", "asimddp"})};
}

class Queue : public runtime::Queue {
 public:
  explicit Queue(int threads) : threads_(threads) {}

  void run(std::span<const runtime::Call> calls, Stream /*stream*/) override {
    for (const runtime::Call& call : calls) {
      runtime::InterruptibleSteps::check();
      static_cast<const Launch*>(call.launch)->run(call, {threads_, &fault_, group()});
    }
  }

  void copy(void* to, const void* from, int64_t bytes, Stream /*stream*/, bool /*waits*/) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  int take_fault() override { return fault_.exchange(0); }

  double time(const std::function<void()>& enqueue) override {
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
  }

 private:
  int threads_;
  std::atomic<int> fault_ = 0;
};

/// Null if the step is of none of these kinds.
template <class... Steps>
std::unique_ptr<runtime::Kernel> load_among(const plan::Step& step) {
  std::unique_ptr<runtime::Kernel> kernel;
  ((step.kind == Steps::kKind ? void(kernel = load_step(from_bytes<Steps>(step.payload))) : void()),
   ...);
  return kernel;
}

class Cpu : public runtime::Backend {
 public:
  const DeviceInfo& info() const override { return info_; }
  bool runs(const std::string& architecture) const override {
    return architecture == info_.architecture;
  }
  runtime::Memory allocate(int64_t bytes) const override { return allocate_host(bytes); }

  void copy(void* to, const void* from, int64_t bytes) const override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  std::unique_ptr<runtime::Kernel> load(const plan::Step& step) const override {
    return load_step(step);
  }

  std::unique_ptr<runtime::Launch> prepare_copies(
      std::vector<runtime::Copy> copies) const override {
    return make_copy_launch(std::move(copies));
  }

  std::unique_ptr<runtime::Launch> prepare_count(runtime::Count count) const override {
    return make_count_launch(count);
  }

  std::unique_ptr<runtime::Queue> create_queue(const ContextOptions& options) const override {
    constexpr int kMostThreads = 1024;
    if (options.threads > kMostThreads)
      fail(ErrorCode::invalid_argument, "{} threads are more than the limit of {}", options.threads,
           kMostThreads);
    return std::make_unique<Queue>(options.threads > 0 ? options.threads : info_.processors);
  }

 private:
  DeviceInfo info_ = describe_processor();
};

/// Only the first call can have a `problem`.
const Onednn* open_onednn(std::string& problem) {
  const ForkGuard guard;
  static const Onednn* const found = [&]() -> const Onednn* {
    try {
      return Library::module("cpu_onednn").function<const Onednn*()>("taut_open_onednn")();
    } catch (const Error& error) {
      problem = error.what();
      return nullptr;
    }
  }();
  return found;
}

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(const plan::Step& step) {
  if (auto own = load_among<LoopStep, MatmulStep, ConvolutionStep, DepthwiseStep, WinogradStep,
                            BandedStep, WeightOnlyGemmStep, RequantizeStep, AttentionStep, TopKStep,
                            NonZeroStep, NmsStep, GroupedMatmulStep, PrefixStep, ScatterStep,
                            plan::PluginStep, plan::CollectiveStep>(step))
    return own;
  if (step.kind != OnednnStep::kKind)
    fail(ErrorCode::invalid_plan, "the plan has a step of the unknown kind {}", quote(step.kind));
  const auto chosen = from_bytes<OnednnStep>(step.payload);
  auto kernel = find_onednn() != nullptr ? find_onednn()->load(chosen) : nullptr;
  return kernel ? std::move(kernel) : load_step(chosen.fallback);
}

void run_parallel(const LaunchSite& site, int64_t count, int64_t cost,
                  const std::function<void(int64_t, int64_t)>& body) {
  constexpr int64_t kSmallestPiece = 4000;  // nanoseconds
  const int64_t worthwhile = count / ceil_div(kSmallestPiece, std::max<int64_t>(cost, 1));
  const int64_t pieces =
      std::min(worthwhile, int64_t{8} * site.threads);  // several each, as cores differ in speed
  if (pieces <= 1 || site.threads == 1) {
    if (count > 0) body(0, count);
    return;
  }
  std::exception_ptr failure;  // none may leave a parallel region
  std::atomic_flag has_failed;
  // Each thread starts with the same share in every step, whose data it then has in its own cache.
  // Once that is done, it helps the others.
  struct Share {
    std::atomic<int64_t> taken = 0;
    std::array<char, 56> rest_of_cache_line{};
  };
  std::vector<Share> shares(site.threads);
#pragma omp parallel num_threads(site.threads)
  for (int i = 0; i < site.threads; ++i) {
    const int owner = (omp_get_thread_num() + i) % site.threads;
    const int64_t first = pieces * owner / site.threads;
    const int64_t owned = pieces * (owner + 1) / site.threads - first;
    std::atomic<int64_t>& taken = shares[owner].taken;
    for (int64_t next = 0; taken < owned && (next = taken++) < owned;) {
      try {
        body(count * (first + next) / pieces, count * (first + next + 1) / pieces);
      } catch (...) {
        if (!has_failed.test_and_set()) failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

const Onednn* find_onednn() {
  std::string problem;
  const Onednn* const found = open_onednn(problem);
  if (!problem.empty()) log(Severity::verbose, "oneDNN is not used: {}", problem);
  return found;
}

}  // namespace taut::cpu

extern "C" taut::runtime::Backend* taut_open_backend(int /*device_index*/) {
  return new taut::cpu::Cpu;
}
