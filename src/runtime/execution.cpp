#include "runtime/execution.h"

#include <utility>

#include "base/log.h"
#include "runtime/group.h"
#include "runtime/pacer.h"
#include "runtime/widener.h"

namespace taut::runtime {
namespace {

constexpr std::size_t kMostBindings = 256;
constexpr std::string_view kHostDriven =
    "a plan with sizes that follow from data or change in a loop";

ContextOptions completed(ContextOptions options, const Executable& executable) {
  options.allocator = make_allocator(
      executable.device(), options.allocator ? options.allocator : executable.allocator());
  return options;
}

}  // namespace

int64_t needed_memory_bytes(const ShapeBinding& binding) {
  if (!binding.schedule)
    fail(ErrorCode::unsupported, "only a run can tell how much memory {} needs", kHostDriven);
  return binding.schedule->arena_bytes();
}

Execution::Execution(std::shared_ptr<const Executable> executable, const ContextOptions& options)
    : original_(std::move(executable)),
      executable_(original_),
      options_(completed(options, *executable_)),
      queue_(executable_->backend().create_queue(options)),
      ports_(*executable_),
      staging_(executable_->device(), options_.allocator),
      activations_(options_.allocator, *queue_),
      results_(ports_.count()) {
  if (const Widener* widener = original_->widener()) {
    if (auto latest = widener->latest()) executable_ = std::move(latest);
  }
  adopt_code();
}

Execution::~Execution() {
  try {
    wait_for_submitted();
    queue_->wait();
  } catch (const Error& error) {
    log(Severity::verbose, "a context was destroyed after a failed run: {}", error.what());
  }
}

ShapeBinding& Execution::binding_for(ShapeBindingKey key) {
  revision_ = -1;
  if (const auto known = bindings_by_key_.find(key); known != bindings_by_key_.end()) {
    bindings_.splice(bindings_.begin(), bindings_, known->second);
    return bindings_.front();
  }
  ShapeBinding made(*executable_, key,
                    [&](const ShapeBinding& wanted) { return recycle_schedule(wanted); });
  bindings_.push_front(std::move(made));
  bindings_by_key_.emplace(std::move(key), bindings_.begin());
  if (bindings_.size() > kMostBindings) {
    bindings_by_key_.erase(bindings_.back().key);
    bindings_.pop_back();
  }
  return bindings_.front();
}

std::optional<Schedule> Execution::recycle_schedule(const ShapeBinding& wanted) {
  constexpr int kMostTries = 16;
  if (!executable_->program().has_growing_states()) return std::nullopt;
  auto old = bindings_.begin();
  for (int tries = 0; tries < kMostTries && old != bindings_.end(); ++tries, ++old) {
    if (!old->schedule || !old->schedule->resize(wanted.sizes, wanted.profile)) continue;
    std::optional<Schedule> schedule = std::move(old->schedule);
    bindings_by_key_.erase(old->key);
    bindings_.erase(old);
    return schedule;
  }
  return std::nullopt;
}

ShapeBinding& Execution::shape_binding() {
  if (revision_ != ports_.revision()) binding_for(ports_.key(profile_));
  revision_ = ports_.revision();
  return bindings_.front();
}

void Execution::set_profile(std::optional<int> number) {
  const int count = std::max(length(executable_->profiles()), 1);
  if (number && (*number < 0 || *number >= count))
    fail(ErrorCode::invalid_argument, "there is no profile {}: the plan has {}", *number, count);
  profile_ = number.value_or(-1);
  revision_ = -1;
}

void Execution::set_watcher(Watcher watcher, const std::vector<std::string>& names) {
  watch_ = watcher ? std::optional(Watch(executable_->program(), std::move(watcher), names))
                   : std::nullopt;
}

void Execution::set_group(std::shared_ptr<Group> group) {
  const Group::Place place = group->place();
  if (place.size != std::max(executable_->ranks(), 1) || place.device != executable_->device()) {
    fail(ErrorCode::invalid_argument,
         "the communicator has {} ranks on {}, but the plan is for {}, and is loaded on {}",
         place.size, place.device, std::max(executable_->ranks(), 1), executable_->device());
  }
  forget_schedules();  // captured graphs hold the old one
  queue_->set_group(std::move(group));
}

void Execution::forget_schedules() {
  queue_->wait();
  bindings_by_key_.clear();
  bindings_.clear();
  revision_ = -1;
  if (walker_) walker_->forget_schedules();
}

void Execution::unbind() {
  ports_.unbind_all();
  std::ranges::fill(results_, std::nullopt);
}

void Execution::run_schedule(ShapeBinding& bound, Stream stream, const RunOptions& options) {
  bound.schedule->run(*queue_, stream, options);
  has_unchecked_loops_ = has_unchecked_loops_ || bound.most_trips > 0;
  watch_long_loops(bound.most_trips, *queue_, stream);
  deliver_open_outputs(bound, stream);
}

void Execution::check_capture(const ShapeBinding& bound) const {
  if (!bound.schedule) fail(ErrorCode::unsupported, "{} cannot be captured", kHostDriven);
  if (is_stepwise())
    fail(ErrorCode::unsupported, "a run with a profiler or a watcher cannot be captured");
  if (const auto obstacle = bound.schedule->obstacle_to_capture())
    fail(ErrorCode::unsupported, "the run cannot be captured: {}", *obstacle);
  if (const auto number = find_awaited_output(bound)) {
    fail(ErrorCode::unsupported,
         "the shape of {} follows from data, so the run can only be captured with that output "
         "unbound, and with no output allocator",
         ports_.title(*number));
  }
  for (int number = ports_.input_count(); number < ports_.count(); ++number) {
    const Shape& shape = bound.output_shapes[number - ports_.input_count()];
    if (!options_.output_allocator && ports_.state_of(number) < 0 && !contains(shape, -1))
      check_output(number, shape);
  }
}

void Execution::add_to_capture(ShapeBinding& bound, Stream stream) {
  activations_.pin();
  find_or_add(captured_, executable_);
  if (device_sizes_) {
    find_or_add(captured_memory_, device_sizes_);
    for (int number = ports_.input_count(); number < ports_.count(); ++number)
      find_or_add(captured_memory_, staging_.memory_of(number));
  }
  bound.schedule->run(*queue_, stream, {.is_in_capture = true});
  deliver_open_outputs(bound, stream);
}

void Execution::prepare() {
  ShapeBinding& bound = shape_binding();
  if (!bound.schedule) return;
  bind_schedule(bound);
  if (options_.cuda_graphs) bound.schedule->capture(*queue_);
}

void Execution::enqueue(Stream stream) {
  if (executable_->ranks() > 1 && queue_->group() == nullptr) {
    fail(ErrorCode::invalid_argument,
         "the plan is for {} ranks, so its context needs a communicator: see set_communicator",
         executable_->ranks());
  }
  const bool capturing = queue_->is_capturing(stream);
  if (usual_ && !capturing) change_code(std::exchange(usual_, nullptr));
  ShapeBinding& bound = shape_binding();
  if (capturing) check_capture(bound);
  if (is_stepwise()) queue_->follow(std::exchange(stream, queue_->stream()));
  if (bound.schedule) bind_schedule(bound);
  if (capturing) return add_to_capture(bound, stream);
  // Runs share the activations, so they must not overlap. The same handle may be another stream:
  // each thread has its own default one, and a new stream may take a destroyed one's.
  if (const auto last = std::exchange(last_stream_, stream.handle))
    *last == stream.handle ? queue_->resume(stream) : queue_->lead(stream);
  has_unchecked_runs_ = true;
  const RunOptions options{options_.cuda_graphs, profiler_ ? &profiler_ : nullptr,
                           watch_ ? &*watch_ : nullptr};
  std::optional<InterruptibleSteps> interruptible;
  if (walker_) interruptible.emplace();
  try {
    bound.schedule ? run_schedule(bound, stream, options) : run_in_stages(bound, stream, options);
  } catch (const Error&) {
    queue_->follow(stream);
    synchronize();  // a bad index is the likelier cause, and must not be left for the next run
    throw;
  }
  // The caller may destroy its stream at any time, so only our own is ever waited for.
  queue_->follow(stream);
}

void Execution::synchronize() {
  has_unchecked_runs_ = false;
  std::exchange(has_unchecked_loops_, false) ? queue_->wait_interruptibly() : queue_->wait();
  check();
}

void Execution::check() {
  if (Group* group = queue_->group()) group->check();
  const int tag = queue_->take_fault();
  if (tag == 0) return;
  const plan::Program& program = executable_->program();
  if (tag < 0) {
    overflowed_task_ = program.task_that_overflowed(-tag - 1);
    fail(ErrorCode::overflow, "{}", describe_overflow(program, program.tasks[overflowed_task_]));
  }
  fail(ErrorCode::invalid_argument, "an index is out of range in the kernel for {}",
       join(transformed(program.tasks.at(tag - 1).origins, quote), ", "));
}

void Execution::submit(Stream stream, Completion done) {
  if (!done) fail(ErrorCode::invalid_argument, "submit needs a completion to call");
  std::function<void()> job;
  try {
    refuse_capture(stream);
    const auto& schedule = shape_binding().schedule;
    if (executable_->device().kind == DeviceKind::cuda && schedule && !is_stepwise() &&
        !schedule->has_branches_or_loops() && !schedule->obstacle_to_capture() &&
        !find_awaited_output(shape_binding())) {
      job = [this, may_repeat = may_repeat()] {
        bool is_enqueued = true;
        widen_until_finite(may_repeat, [&] {
          if (!std::exchange(is_enqueued, false)) enqueue(queue_->stream());
          synchronize();
        });
      };
      enqueue(stream);
    } else {
      queue_->follow(stream);
      job = [this] { execute(queue_->stream()); };
    }
  } catch (...) {
    job = [failure = std::current_exception()] { std::rethrow_exception(failure); };
  }
  worker_.start(std::move(job), std::move(done));
}

void Execution::fit_memory() {
  const int64_t bytes = ports_.has_all_inputs() && shape_binding().schedule
                            ? needed_memory_bytes(shape_binding())
                            : 0;
  queue_->wait();
  staging_.free();
  activations_.fit(bytes);
  if (walker_ || device_sizes_) std::ranges::fill(results_, std::nullopt);
  held_.clear();
  if (walker_) walker_->free_memory();
}

void Execution::set_memory(void* memory, int64_t bytes) {
  const int64_t alignment = own_alignment(executable_->device());
  if (bytes < 0 || !is_aligned(memory, alignment)) {
    fail(ErrorCode::invalid_argument,
         "a context's memory must be aligned to {} bytes, and its size not negative", alignment);
  }
  activations_.borrow(memory, bytes, executable_->weights().is_streaming());
}

}  // namespace taut::runtime
