#include "tools/timing/trace.h"

#include "tools/timing/profile.h"

namespace taut::tools {
namespace {

constexpr int kMostQueries = 10000;

class Trace {
 public:
  Json& add(const std::string& track, const std::string& name, Interval interval) {
    const int known = length(tracks_);
    const int thread = find_or_add(tracks_, track) + 1;
    if (thread > known) {
      events_.push_back({{"name", "thread_name"},
                         {"ph", "M"},
                         {"pid", 1},
                         {"tid", thread},
                         {"args", {{"name", track}}}});
    }
    return events_.emplace_back(Json{{"name", name},
                                     {"ph", "X"},
                                     {"pid", 1},
                                     {"tid", thread},
                                     {"ts", 1e3 * interval.start},
                                     {"dur", 1e3 * interval.length()}});
  }

  void write(const std::string& path) const {
    write_json(path, {{"displayTimeUnit", "ns"}, {"traceEvents", events_}}, -1);
  }

 private:
  std::vector<std::string> tracks_;
  Json events_ = Json::array();
};

}  // namespace

void write_trace(const std::string& path, const Load& load, const std::vector<TimedStep>& steps,
                 const Roofline& roofline) {
  Trace trace;
  double now = load.queries.front().compute.start;
  for (const TimedStep& step : steps) {
    trace.add("steps, timed one at a time", step.task->operations,
              {now, now + step.milliseconds})["args"] = to_json(step, roofline);
    now += step.milliseconds;
  }
  for (const Query& query :
       std::span(load.queries).first(std::min(length(load.queries), kMostQueries))) {
    const std::string device = format("stream {}", query.stream);
    trace.add(format("host thread {}", query.stream), "enqueue", query.enqueue);
    if (query.upload.length() > 0) trace.add(device, "upload", query.upload);
    trace.add(device, "compute", query.compute);
    if (query.download.length() > 0) trace.add(device, "download", query.download);
  }
  trace.write(path);
}

}  // namespace taut::tools
