#include "tools/timing/load.h"

#include <array>
#include <cmath>
#include <deque>
#include <thread>

#include "base/tensor.h"
#include "tools/console.h"

namespace taut::tools {
namespace {

constexpr int kMostStreams = 256;
/// Enough that the device never waits for the host to read a query's times.
constexpr int kInFlight = 2;

struct Clocks {
  Stopwatch host;
  const runtime::Event& device;  ///< Of the same instant.

  double now() const { return 1e3 * host.seconds(); }
};

struct Transfer {
  int port;
  runtime::Memory host;
  int64_t bytes;
};

void pause_for(double milliseconds) {
  std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(milliseconds));
}

int64_t bytes_of(const TensorView& view) {
  return storage_bytes(view.type, element_count(view.shape));
}

/// The queries of one stream.
class Sender {
 public:
  Sender(BoundRun& run, int stream, const Workload& workload, const LoadOptions& options)
      : run_(run), stream_(stream), options_(options) {
    for (Slot& slot : slots_)
      std::ranges::generate(slot.events, [&] { return run.queue().create_event(); });
    if (options.transfers && workload.device.kind != DeviceKind::cpu) add_transfers(workload);
  }

  Load send(const Clocks& clocks) {
    int sent = 0;
    for (; clocks.now() < options_.warm_up_milliseconds; ++sent) start(sent, clocks);
    const int uncounted = sent;
    const double end = clocks.now() + 1e3 * options_.duration_seconds;
    for (; sent - uncounted < options_.iterations || clocks.now() < end; ++sent) {
      if (sent > uncounted) pause_for(options_.idle_milliseconds);
      start(sent, clocks);
    }
    for (int number = std::max(sent - kInFlight, 0); number < sent; ++number)
      finish(slots_[number % kInFlight], clocks);
    run_.execution().synchronize();
    return {sublist(queries_, uncounted, sent), uncounted};
  }

 private:
  struct Slot {
    Interval enqueue;
    std::array<std::unique_ptr<runtime::Event>, 4> events;  ///< Around the three parts.
  };

  /// States stay on the device.
  void add_transfers(const Workload& workload) {
    runtime::Ports& ports = run_.execution().ports();
    for (int port = 0; port < ports.count(); ++port) {
      if (ports.state_of(port) >= 0) continue;
      const std::string& name = ports.port(port).name;
      if (port < ports.input_count()) {
        const Tensor& input = workload.inputs.at(name);
        uploads_.push_back(
            {port, run_.executable()->backend().allocate_pinned(input.bytes()), input.bytes()});
        std::copy_n(static_cast<const char*>(input.data()), input.bytes(),
                    static_cast<char*>(uploads_.back().host.get()));
      } else {
        const int64_t bytes = bytes_of(run_.execution().output(name));
        downloads_.push_back({port, run_.executable()->backend().allocate_pinned(bytes), bytes});
      }
    }
  }

  void start(int number, const Clocks& clocks) {
    Slot& slot = slots_[number % kInFlight];
    if (number >= kInFlight) finish(slot, clocks);
    runtime::Queue& queue = run_.queue();
    runtime::Ports& ports = run_.execution().ports();
    if (!uploads_.empty()) slot.events[0]->record();
    for (const Transfer& input : uploads_)
      queue.copy(ports.addresses()[input.port], input.host.get(), input.bytes, queue.stream(),
                 false);
    slot.events[1]->record();
    slot.enqueue.start = clocks.now();
    run_.enqueue();
    slot.enqueue.end = clocks.now();
    slot.events[2]->record();
    for (const Transfer& output : downloads_) {
      const TensorView made = run_.execution().output(ports.port(output.port).name);
      queue.copy(output.host.get(), made.data, std::min(output.bytes, bytes_of(made)),
                 queue.stream(), false);
    }
    if (!downloads_.empty()) slot.events[3]->record();
  }

  /// A GPU gives times as floats, so the lengths are not taken from the times since the start.
  void finish(const Slot& slot, const Clocks& clocks) {
    const auto part = [&](int i) {
      return slot.events[i + 1]->milliseconds_since(*slot.events[i]);
    };
    const double start = slot.events[1]->milliseconds_since(clocks.device);
    const double end = start + part(1);
    queries_.push_back({stream_,
                        slot.enqueue,
                        {start - (uploads_.empty() ? 0 : part(0)), start},
                        {start, end},
                        {end, end + (downloads_.empty() ? 0 : part(2))}});
  }

  BoundRun& run_;
  int stream_;
  const LoadOptions& options_;
  std::vector<Transfer> uploads_, downloads_;
  std::array<Slot, kInFlight> slots_;
  std::vector<Query> queries_;
};

}  // namespace

double Load::seconds() const {
  const auto ends = transformed(queries, [](const Query& query) { return query.download.end; });
  return (std::ranges::max(ends) - queries.front().upload.start) / 1e3;
}

Statistics Load::latency() const {
  return Statistics(transformed(queries, [](const Query& query) { return query.latency(); }));
}

Statistics Load::lengths(Interval Query::*part) const {
  return Statistics(
      transformed(queries, [&](const Query& query) { return (query.*part).length(); }));
}

void check(const LoadOptions& options) {
  const auto expect = [](std::string_view what, double value, double least, double most) {
    if (std::isnan(value) || value < least || value > most)
      fail(ErrorCode::invalid_argument, "{} must be from {} to {}, but is {}", what, least, most,
           value);
  };
  constexpr double kLongest = 1e9;
  expect("the warm-up", options.warm_up_milliseconds, 0, kLongest);
  expect("the duration", options.duration_seconds, 0, kLongest);
  expect("the delay", options.delay_milliseconds, 0, kLongest);
  expect("the idle time", options.idle_milliseconds, 0, kLongest);
  expect("the number of iterations", options.iterations, 1, kLongest);
  expect("the number of streams", options.streams, 1, kMostStreams);
  for (const double percent : options.percentiles) expect("a percentile", percent, 0, 100);
}

Load send_queries(BoundRun& first, const Workload& workload, const Options& options) {
  std::deque<BoundRun> others;
  std::deque<Sender> senders;
  for (int stream = 0; stream < options.load.streams; ++stream) {
    BoundRun& run =
        stream == 0 ? first
                    : others.emplace_back(first.executable(), workload, context_options(options));
    senders.emplace_back(run, stream, workload, options.load);
  }
  pause_for(options.load.delay_milliseconds);
  const auto origin = first.queue().create_event();
  first.queue().wait();
  origin->record();
  const Clocks clocks{{}, *origin};
  std::vector<std::future<Load>> parts;
  parts.reserve(senders.size());
  // The first stays on this thread, whose OpenMP team would otherwise count against the cores.
  for (Sender& sender : senders) {
    parts.push_back(std::async(parts.empty() ? std::launch::deferred : std::launch::async,
                               &Sender::send, &sender, std::cref(clocks)));
  }

  Load load;
  for (std::future<Load>& future : parts) {
    const Load part = future.get();
    load = {concatenated(std::move(load.queries), part.queries),
            load.warm_up_queries + part.warm_up_queries};
  }
  std::ranges::stable_sort(load.queries, {}, [](const Query& query) { return query.upload.start; });
  return load;
}

}  // namespace taut::tools
