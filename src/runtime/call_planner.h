#pragma once

#include "runtime/memory_plan.h"
#include "runtime/schedule.h"
#include "runtime/weight_transfers.h"

namespace taut::runtime {

/// Fills a schedule with calls, and then gives their buffers offsets in the arena. A buffer is
/// known by its *place*: a number for a port, a weight or a part of the arena. Time is counted in
/// waves, which are runs of calls that may overlap.
class CallPlanner {
 public:
  static constexpr int kNowhere = -1;  ///< A call gets null for it.

  CallPlanner(Schedule& schedule, int profile, const std::vector<int>& variants);

  int add_port(int number);
  /// Makes a part of the arena that port instead, in the calls so far too. If it is a port already,
  /// this returns that one's number.
  int make_port(int place, int number);
  /// A part of the arena, which is live from its first use to its last.
  int add_place(int64_t bytes);
  /// The same, with room to grow if the schedule can be resized.
  int add_tensor(const ir::Type& type) { return add_place(bytes_of(type)); }
  /// The size's value. The schedule then serves no other.
  int64_t rely_on(Dim size);

  /// `ports` has the places of the segment's inputs, then of its outputs.
  void add_segment(const plan::Segment& segment, const std::vector<int>& ports);
  /// A call of the runtime's own, which overlaps no other.
  void add_call(std::unique_ptr<Launch> launch, const std::vector<int>& places,
                const char* label = "control flow");
  int call_count() const { return length(schedule_.calls_); }

  int wave() const { return wave_; }
  /// Counts as a use of it by the newest call.
  void use(int place);
  /// The calls since wave `first` repeat. What they use of earlier places must last to their end.
  void close_loop(int first);

  void finish();

 private:
  struct Place {
    int port = -1;
    bool is_used = false;
    int last_read = -1, last_written = -1;
  };

  struct Reference {
    int call, slot, place;
    int64_t offset = 0;
  };

  int64_t reserve(Dim size, int64_t bytes);
  int64_t bytes_of(const ir::Type& type);
  const Launch* launch_of(const Kernel& kernel);
  int variant_of(const plan::Task& task);
  /// `places` has those that the task reads, then those that it writes.
  void add_task(const plan::Task& task, std::vector<int> places, const WeightTransfers& transfers,
                bool may_overlap);
  /// For a buffer of the newest call.
  void add_reference(int slot, int place, int64_t offset = 0);

  Schedule& schedule_;
  const Executable& executable_;
  const plan::Program& program_;
  const Bindings& sizes_;
  int profile_;
  const std::vector<int>& variants_;
  // By place. The program's buffers come first, under their own numbers.
  std::vector<Place> places_;
  std::vector<Lifetime> lifetimes_;
  std::vector<Reference> references_;
  int wave_ = -1;
};

}  // namespace taut::runtime
