// Runs a schedule: as one graph, or by walking its tree on the host.
#include "base/log.h"
#include "runtime/group.h"
#include "runtime/interruption.h"
#include "runtime/pacer.h"
#include "runtime/schedule.h"

namespace taut::runtime {
namespace {

/// It waits for the stream.
template <class T>
T read_scalar(const void* address, Queue& queue, Stream stream) {
  T value = 0;
  queue.copy(&value, address, sizeof value, stream, true);
  return value;
}

}  // namespace

std::optional<std::string> Schedule::obstacle_to_capture() const {
  for (const ControlNode& node : tree_) {
    for (int position = node.begin; position < node.end; ++position) {
      const Call& call = calls_[position];
      if (call.launch->waits()) return format("{} waits for the GPU", call.label);
      if (!node.bodies.empty() && !call.launch->fits_conditional_node())
        return format("{} cannot be in a conditional node", call.label);
    }
  }
  return std::nullopt;
}

void Schedule::capture(Queue& queue) {
  if (has_tried_capture_) return;
  try {
    if (!obstacle_to_capture()) graph_ = queue.capture_tree(calls_, tree_);
  } catch (const Error& error) {
    if (!has_branches_or_loops()) throw;
    log(Severity::warning, "{}; so the host steps through the plan's branches and loops",
        error.what());
  }
  if (!graph_ && has_branches_or_loops()) capture_pieces(queue, tree_);
  has_tried_capture_ = true;
}

void Schedule::capture_pieces(Queue& queue, const ControlTree& tree) {
  for (const ControlNode& node : tree) {
    for (const ControlTree& body : node.bodies) capture_pieces(queue, body);
    if (!node.bodies.empty() || node.end - node.begin < kFewestCapturedCalls) continue;
    if (auto graph = queue.capture(std::span(calls_).subspan(node.begin, node.end - node.begin)))
      pieces_[node.begin] = {node.end, std::move(graph)};
  }
}

void Schedule::run(Queue& queue, Stream stream, const RunOptions& options) {
  if (!signature_ || queue.group() == nullptr) return launch(queue, stream, options);
  queue.group()->begin(*signature_, stream);
  launch(queue, stream, options);
  queue.group()->end(stream);
}

void Schedule::launch(Queue& queue, Stream stream, const RunOptions& options) {
  if (options.profiler != nullptr || options.watch != nullptr)
    return walk(tree_, queue, stream, options);
  if (options.may_capture && has_run_) capture(queue);
  has_run_ = true;
  if (options.may_capture && graph_) {
    graph_->replay(stream);
  } else if (options.is_in_capture && has_branches_or_loops()) {
    queue.add_to_capture(calls_, tree_, stream);
  } else {
    walk(tree_, queue, stream, options);
  }
}

void Schedule::walk(const ControlTree& tree, Queue& queue, Stream stream,
                    const RunOptions& options) const {
  for (const ControlNode& node : tree) {
    if (node.kind == ControlNode::Kind::loop) {
      walk_loop(node, queue, stream, options);
    } else if (node.kind == ControlNode::Kind::branch) {
      const void* condition = calls_[node.begin].buffers[Count::kLimit];
      walk(node.bodies[read_scalar<int64_t>(condition, queue, stream) > 0 ? 0 : 1], queue, stream,
           options);
    } else if (options.profiler != nullptr || options.watch != nullptr) {
      run_stepwise(node, queue, options);
    } else if (options.may_capture && pieces_.contains(node.begin)) {
      pieces_.at(node.begin).graph->replay(stream);
    } else {
      queue.run(std::span(calls_).subspan(node.begin, node.end - node.begin), stream);
    }
  }
}

void Schedule::walk_loop(const ControlNode& loop, Queue& queue, Stream stream,
                         const RunOptions& options) const {
  const auto restart = std::span(calls_).subspan(loop.begin, 1);
  const auto advance = std::span(calls_).subspan(loop.end - 1, 1);
  const void* limit = advance[0].buffers[Count::kLimit];
  const void* flag = advance[0].buffers[Count::kFlag];
  const int64_t trips = limit != nullptr ? read_scalar<int64_t>(limit, queue, stream) : loop.trips;
  const bool is_paced = flag == nullptr && Interrupter::is_present();
  Pacer pacer;
  queue.run(restart, stream);
  for (int64_t trip = 0; trip < trips; ++trip) {
    Interrupter::check();
    walk(loop.bodies[0], queue, stream, options);
    if (flag != nullptr && read_scalar<char>(flag, queue, stream) == 0) break;
    queue.run(advance, stream);
    if (is_paced) pacer.after_trip(queue, stream);
  }
}

void Schedule::run_stepwise(const ControlNode& node, Queue& queue,
                            const RunOptions& options) const {
  for (int begin = node.begin, end = begin; begin < node.end; begin = end) {
    while (end < node.end && calls_[end].tag == calls_[begin].tag) ++end;
    const double milliseconds = queue.time(
        [&] { queue.run(std::span(calls_).subspan(begin, end - begin), queue.stream()); });
    if (calls_[begin].tag == 0) continue;
    const int step = calls_[begin].tag - 1;
    const plan::Task& task = executable_->program().tasks[step];
    if (options.profiler != nullptr)
      (*options.profiler)(
          {step, task.operations, task.origins, variants_[begin]->name, milliseconds});
    if (options.watch != nullptr) options.watch->after(task, calls_[begin], sizes_, queue);
  }
}

}  // namespace taut::runtime
