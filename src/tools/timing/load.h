// Queries sent as fast as they are answered, on one or more streams, each of them timed.
#pragma once

#include "tools/timing/bound_run.h"
#include "tools/timing/statistics.h"

namespace taut::tools {

/// In milliseconds since the warm-up began.
struct Interval {
  double start = 0, end = 0;

  double length() const { return end - start; }
};

struct Query {
  int stream = 0;
  Interval enqueue;  ///< On the host.
  Interval upload, compute, download;

  double latency() const { return upload.length() + compute.length() + download.length(); }
};

struct Load {
  std::vector<Query> queries;  ///< Those after the warm-up, in the order that they began.
  int warm_up_queries = 0;

  /// From the start of the first query to the end of the last.
  double seconds() const;
  double throughput() const { return length(queries) / seconds(); }
  Statistics latency() const;
  Statistics lengths(Interval Query::*part) const;
};

/// Throws if an option is out of range.
void check(const LoadOptions& options);

/// `first` is the first stream's. Each further one gets a context and a thread of its own.
Load send_queries(BoundRun& first, const Workload& workload, const Options& options);

}  // namespace taut::tools
