#include "runtime/stage_walker.h"

#include <array>

#include "base/tensor.h"
#include "runtime/pacer.h"

namespace taut::runtime {

using plan::Command;

StageWalker::StageWalker(const Executable& executable, Queue& queue, Allocator allocator,
                         void* draws)
    : script_(executable.program().script),
      queue_(queue),
      pool_(std::move(allocator)),
      stages_(executable),
      draws_(draws) {}

void StageWalker::free_memory() {
  registers_.clear();
  arena_.reset();
  arena_bytes_ = 0;
  pool_.free_idle();
}

void StageWalker::use_memory(std::span<std::byte> callers) {
  if (callers.data() == nullptr && !pool_.is_in_callers_memory()) return;
  free_memory();
  pool_.move_to(callers);
}

std::vector<Held> StageWalker::run(std::vector<Held> inputs, Bindings sizes, int profile,
                                   Stream stream, const RunOptions& options) {
  profile_ = profile;
  options_ = options;
  stream_ = stream;
  sizes_ = std::move(sizes);
  registers_.assign(script_.registers.size(), {});
  return walk(script_.blocks.back(), std::move(inputs));
}

void StageWalker::store(const std::vector<int>& registers, std::vector<Held> tensors) {
  for (int i = 0; i < length(registers); ++i) {
    bind_shape(sizes_, script_.registers[registers[i]].shape, tensors[i].shape);
    registers_[registers[i]] = std::move(tensors[i]);
  }
}

void StageWalker::release(const std::vector<int>& registers) {
  for (const int spent : registers) registers_[spent] = {};
}

std::vector<Held> StageWalker::walk(const plan::Block& block, std::vector<Held> inputs) {
  store(block.inputs, std::move(inputs));
  const auto is_sole_owner = [&](int x) { return registers_[x].memory.use_count() == 1; };
  for (int next = 0; next < length(block.commands);) {
    if (PlannedStage* planned = stages_.find(block, next, sizes_, profile_, is_sole_owner)) {
      run_stage(*planned);
      next += length(planned->stage->commands);
    } else {
      enter(block.commands[next++]);
    }
  }
  check_guards(block.guards, sizes_);
  std::vector<Held> outputs = permuted(registers_, block.outputs);
  release(block.inputs);
  release(block.outputs);
  return outputs;
}

std::vector<Held> StageWalker::walk_body(int block, std::vector<Held> inputs) {
  const std::size_t outer = sizes_.size();
  std::vector<Held> outputs = walk(script_.blocks[block], std::move(inputs));
  sizes_.resize(outer);
  return outputs;
}

void StageWalker::run_stage(PlannedStage& planned) {
  const Stage& stage = *planned.stage;
  Schedule& schedule = planned.schedule;
  sizes_.insert(sizes_.end(), planned.found.begin(), planned.found.end());
  if (schedule.arena_bytes() > arena_bytes_) {
    arena_ = pool_.borrow(schedule.arena_bytes());
    arena_bytes_ = schedule.arena_bytes();
    ++arenas_;
  }
  std::vector<Held> ports =
      concatenated({Held{Memory(Memory(), draws_), {}}}, permuted(registers_, stage.inputs));
  for (int i = 0; i < length(stage.outputs); ++i) {
    const ir::Type& type = script_.registers[stage.outputs[i]];
    Shape shape = evaluate(type.shape, sizes_);
    if (planned.output_ports[i] == length(ports))
      ports.push_back({pool_.borrow(storage_bytes(type.element, element_count(shape))), {}});
    const Held& port = ports[planned.output_ports[i]];
    registers_[stage.outputs[i]] = {port.memory, std::move(shape), port.room};
  }
  schedule.bind(arena_.get(), transformed(ports, [](const Held& x) { return x.memory.get(); }));
  schedule.notice_allocations(arenas_);
  RunOptions options = options_;
  options.may_capture = options.may_capture && (length(schedule.calls()) >= kFewestCapturedCalls ||
                                                schedule.has_branches_or_loops());
  schedule.run(queue_, stream_, options);
  watch_long_loops(planned.most_trips, queue_, stream_);

  for (const Command& command : stage.commands) {
    if (command.kind == Command::Kind::read_sizes) {
      Shape values(command.sizes.size());
      queue_.copy(values.data(), registers_[command.writes[0]].memory.get(),
                  int64_t{8} * length(values), stream_, true);
      with_place([&] { return "node " + quote(command.origin); },
                 [&] { bind_found_sizes(sizes_, command.sizes, values); });
    }
    release(command.last_reads);
  }
}

void StageWalker::enter(const Command& command) {
  check_guards(command.guards, sizes_);
  std::vector<Held> operands = permuted(registers_, command.reads);
  release(command.last_reads);  // so that a body may be the only owner of an operand
  std::vector<Held> results;
  if (command.kind == Command::Kind::branch) {
    results = walk_body(command.parts[evaluate(command.sizes[0], sizes_) != 0 ? 0 : 1],
                        std::move(operands));
  } else if (command.kind == Command::Kind::loop) {
    results = with_place([&] { return "node " + quote(command.origin); },
                         [&] { return walk_loop(command, std::move(operands)); });
  } else if (command.kind == Command::Kind::append) {
    const ir::Type& type = script_.registers[command.writes[0]];
    results = {
        append(operands, type.element, evaluate(type.shape, sizes_), pool_, queue_, stream_)};
  } else {
    fail(ErrorCode::invalid_plan, "the plan has a command whose sizes are never found");
  }
  store(command.writes, std::move(results));
  release(command.last_reads);
}

std::vector<Held> StageWalker::walk_loop(const Command& loop, std::vector<Held> operands) {
  const int64_t trips = evaluate(loop.sizes[0], sizes_);
  invariant(trips > 0, "a loop with no trip is part of a stage");
  std::vector<Held> stacks(loop.writes.size() - loop.carried, {nullptr, {0}});
  const bool is_paced = !loop.stops_early && Interrupter::is_present();
  Pacer pacer;
  char goes_on = 1;
  for (int64_t trip = 0; trip < trips && goes_on != 0; ++trip) {
    Interrupter::check();
    std::vector<Held> inputs = operands;
    std::fill_n(operands.begin(), loop.carried, Held{});  // the trip may update them in place
    const std::vector<Held> outputs = walk_body(loop.parts[0], std::move(inputs));
    std::copy_n(outputs.begin(), loop.carried, operands.begin());
    for (int i = 0; i < length(stacks); ++i) {
      const Held& layer = outputs[loop.carried + i];
      const Shape before = sublist(stacks[i].shape, 1, length(stacks[i].shape));
      if (trip > 0 && layer.shape != before) {
        fail(ErrorCode::invalid_argument, "it cannot stack shape {} on shape {}",
             shape_text(layer.shape), shape_text(before));
      }
      stacks[i] = append(std::array{stacks[i], layer},
                         script_.registers[loop.writes[loop.carried + i]].element,
                         concatenated({trip + 1}, layer.shape), pool_, queue_, stream_);
    }
    if (loop.stops_early) queue_.copy(&goes_on, outputs.back().memory.get(), 1, stream_, true);
    if (is_paced) pacer.after_trip(queue_, stream_);
  }
  operands.resize(loop.carried);
  return concatenated(std::move(operands), stacks);
}

}  // namespace taut::runtime
