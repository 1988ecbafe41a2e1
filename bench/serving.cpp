// What a server would meet, through the public runtime alone. Each mode prints JSON.
//
//   taut_serving stress PLAN DEVICE THREADS RUNS   mixed shapes, checked bit for bit; and memory
//   taut_serving enqueue PLAN DEVICE               the host's time for a run, in microseconds
//   taut_serving throughput PLAN DEVICE CONTEXTS   runs a second at the optimum
//   taut_serving memory PLAN DEVICE SIZE...        activations at that shape and at the maximum
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <fstream>
#include <future>

#include "rig.h"

namespace {

using bench::Rig;

/// Calls `body(number)` on that many threads, and throws what any of them threw.
template <class Body>
void on_threads(int count, const Body& body) {
  std::vector<std::future<void>> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::async(std::launch::async, body, i);
  for (std::future<void>& thread : threads) thread.get();
}

double host_megabytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

/// All that is in use on the GPU, which takes in what the driver holds for graphs.
double device_megabytes(taut::Device device) {
  if (device.kind != taut::DeviceKind::cuda) return 0;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto call = [&](const char* name, auto... arguments) {
    if (reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(driver, name))(arguments...) != 0)
      throw std::runtime_error(name);
  };
  void* context = nullptr;
  std::size_t free = 0;
  std::size_t total = 0;
  call("cuDevicePrimaryCtxRetain", &context, device.index);
  call("cuCtxSetCurrent", context);
  call("cuMemGetInfo_v2", &free, &total);
  return static_cast<double>(total - free) / 1e6;
}

std::vector<taut::Shape> some_shapes(const taut::ShapeRange& range, int count) {
  std::mt19937 random(1);
  std::vector<taut::Shape> shapes(count);
  std::ranges::generate(shapes, [&] { return bench::draw(range, random); });
  return shapes;
}

/// Each thread has inputs of its own. What they must give comes from a context that runs alone.
void stress(const taut::Engine& engine, const taut::ShapeRange& range, int threads, int runs) {
  const std::vector<taut::Shape> shapes = some_shapes(range, std::clamp(runs / 10, 1, 40));
  std::vector<std::vector<std::size_t>> wanted(threads);
  std::vector<Rig> rigs;
  for (int thread = 0; thread < threads; ++thread) {
    Rig alone(engine, range.max, thread);
    for (const taut::Shape& shape : shapes) {
      alone.bind(shape);
      alone.context().submit().get();
      wanted[thread].push_back(alone.results());
    }
    rigs.emplace_back(engine, range.max, thread, 2);
  }
  std::atomic<int> wrong = 0;
  const auto run_part = [&](int count, unsigned seed) {
    on_threads(threads, [&](int thread) {
      std::minstd_rand random(seed + thread);
      Rig& rig = rigs[thread];
      for (int run = 0; run < count; ++run) {
        const std::size_t which = random() % shapes.size();
        rig.bind(shapes[which], run % 2);
        run % 3 == 0 ? rig.context().submit().get() : rig.context().enqueue();
        rig.context().synchronize();
        if (rig.results(run % 2) != wanted[thread][which]) ++wrong;
      }
    });
    return std::pair(host_megabytes(), device_megabytes(engine.device()));
  };
  const auto early = run_part(runs / 5, 1);
  const auto late = run_part(runs - runs / 5, 1000);
  std::printf(
      "{\"runs\": %d, \"wrong\": %d, \"host_mb\": [%.1f, %.1f], \"device_mb\": [%.1f, %.1f]}\n",
      threads * runs, wrong.load(), early.first, late.first, early.second, late.second);
}

/// The times take in the binding. The device is idle when each begins.
void enqueue(const taut::Engine& engine, const taut::ShapeRange& range) {
  constexpr int kSets = 16;
  const std::vector<taut::Shape> shapes = some_shapes(range, 12);
  Rig rig(engine, range.max, 0, kSets);
  rig.bind(range.max);
  rig.context().fit_memory();
  const auto median = [&](const std::function<void(int)>& change) {
    std::vector<double> times(1000);
    for (int run = 0; double& time : times) {
      time = bench::seconds_of([&] {
        change(run++);
        rig.context().enqueue();
      });
      rig.context().synchronize();
    }
    std::ranges::sort(times);
    return 1e6 * times[times.size() / 2];
  };
  rig.bind(range.opt);
  const double same = median([](int) {});
  const double addresses = median([&](int run) { rig.bind(range.opt, run % kSets); });
  const double seen = median([&](int run) { rig.bind(shapes[run % shapes.size()]); });
  const double both = median([&](int run) { rig.bind(shapes[run % shapes.size()], run % kSets); });
  std::printf(
      "{\"unchanged\": %.1f, \"new_addresses\": %.1f, \"seen_shape\": %.1f, \"both\": %.1f}\n",
      same, addresses, seen, both);
}

/// Each context has a thread, which keeps its stream full.
void throughput(const taut::Engine& engine, const taut::Shape& shape, int contexts) {
  constexpr int kRuns = 1000;
  std::vector<Rig> rigs;
  for (int i = 0; i < contexts; ++i) {
    rigs.emplace_back(engine, shape, i).bind(shape);
    rigs.back().context().prepare();
  }
  std::array<double, 3> times{};
  for (double& time : times) {
    time = bench::seconds_of([&] {
      on_threads(contexts, [&](int i) {
        for (int run = 0; run < kRuns; ++run) rigs[i].context().enqueue();
        rigs[i].context().synchronize();
      });
    });
  }
  std::ranges::sort(times);
  std::printf("{\"runs_per_second\": %.0f}\n", contexts * kRuns / times[1]);
}

void memory(const taut::Engine& engine, const taut::Shape& largest, const taut::Shape& shape) {
  Rig rig(engine, largest);
  const auto held_after = [&](const taut::Shape& bound) {
    rig.bind(bound);
    if (rig.context().memory_bytes() > rig.context().needed_memory_bytes())
      rig.context().fit_memory();
    rig.context().submit().get();
    return static_cast<double>(rig.context().memory_bytes()) / 1e6;
  };
  const double first = held_after(shape);
  const double most = held_after(largest);
  std::printf("{\"first_mb\": %.3f, \"maximum_mb\": %.3f, \"shrunk_mb\": %.3f}\n", first, most,
              held_after(shape));
}

void dispatch(const std::vector<std::string>& arguments) {
  const std::string& mode = arguments.at(0);
  const taut::Plan plan = taut::Plan::load(arguments.at(1));
  const taut::Engine engine(plan, taut::Device::parse(arguments.at(2)));
  const taut::ShapeRange range = bench::range_of(plan);
  std::vector<int> numbers;
  for (std::size_t i = 3; i < arguments.size(); ++i) numbers.push_back(std::stoi(arguments[i]));
  if (mode == "stress") return stress(engine, range, numbers.at(0), numbers.at(1));
  if (mode == "enqueue") return enqueue(engine, range);
  if (mode == "throughput") return throughput(engine, range.opt, numbers.at(0));
  if (mode == "memory") return memory(engine, range.max, {numbers.begin(), numbers.end()});
  throw std::invalid_argument("there is no mode " + mode);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 4) throw std::invalid_argument("usage: taut_serving MODE PLAN DEVICE [NUMBER...]");
    dispatch({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
