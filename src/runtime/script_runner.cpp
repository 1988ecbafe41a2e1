#include "runtime/script_runner.h"

#include <array>

#include "base/tensor.h"
#include "runtime/interruption.h"
#include "runtime/pacer.h"

namespace taut::runtime {

using plan::Command;

ScriptRunner::ScriptRunner(const Executable& executable, Queue& queue, Allocator allocator,
                           void* draws)
    : executable_(executable),
      script_(executable.program().script),
      queue_(queue),
      pool_(std::move(allocator)),
      draws_(draws) {}

void ScriptRunner::free_memory() {
  registers_.clear();
  arena_.reset();
  arena_bytes_ = 0;
  pool_.free_idle();
}

void ScriptRunner::use_memory(std::span<std::byte> callers) {
  if (callers.data() == nullptr && !pool_.is_in_callers_memory()) return;
  free_memory();
  pool_.move_to(callers);
}

Held ScriptRunner::dense_copy(const Held& source, const Copy& copy, Stream stream) {
  Held made{pool_.borrow(copy.rows * copy.row_bytes), source.shape};
  copy_rows(made.memory.get(), source.memory.get(), copy, stream);
  return made;
}

void ScriptRunner::copy_rows(void* to, void* from, const Copy& copy, Stream stream) {
  if (copy.rows == 1) return queue_.copy(to, from, copy.row_bytes, stream, false);
  const auto launch = executable_.backend().prepare_copies({copy});
  queue_.run(std::array{Call{launch.get(), {nullptr, from, to}}}, stream);
}

void ScriptRunner::forget_schedules() {
  schedules_.clear();
  scheduled_calls_ = 0;
}

std::vector<Held> ScriptRunner::run(const std::vector<Held>& inputs, int profile, Stream stream,
                                    const RunOptions& options) {
  const InterruptibleSteps interruptible;
  profile_ = profile;
  options_ = options;
  stream_ = stream;
  sizes_.clear();
  registers_.assign(script_.registers.size(), {});
  return run_block(length(script_.blocks) - 1, inputs);
}

void ScriptRunner::store(const std::vector<int>& registers, std::vector<Held> tensors) {
  for (int i = 0; i < length(registers); ++i) {
    bind_shape(sizes_, script_.registers[registers[i]].shape, tensors[i].shape);
    registers_[registers[i]] = std::move(tensors[i]);
  }
}

void ScriptRunner::release(const std::vector<int>& registers) {
  for (const int spent : registers) registers_[spent] = {};
}

std::vector<Held> ScriptRunner::run_block(int number, std::vector<Held> inputs) {
  const plan::Block& block = script_.blocks[number];
  store(block.inputs, std::move(inputs));
  for (const Command& command : block.commands) {
    check_guards(command.guards, sizes_);
    std::vector<Held> operands = permuted(registers_, command.reads);
    release(command.last_reads);  // so that the command may be the only owner of an operand
    store(command.writes, carry_out(command, std::move(operands)));
    release(command.last_reads);
  }
  check_guards(block.guards, sizes_);
  std::vector<Held> outputs = permuted(registers_, block.outputs);
  release(block.inputs);
  release(block.outputs);
  return outputs;
}

Shape ScriptRunner::shape_of(int target) const {
  return evaluate(script_.registers[target].shape, sizes_);
}

Held ScriptRunner::allocate(int target) {
  Shape shape = shape_of(target);
  return {pool_.borrow(storage_bytes(script_.registers[target].element, element_count(shape))),
          shape};
}

std::vector<Held> ScriptRunner::carry_out(const Command& command, std::vector<Held> operands) {
  const auto place = [&] { return "node " + quote(command.origin); };
  switch (command.kind) {
    case Command::Kind::run:
      return run_segment(command, operands);
    case Command::Kind::read_sizes: {
      Shape values(command.sizes.size());
      queue_.copy(values.data(), operands[0].memory.get(), int64_t{8} * length(values), stream_,
                  true);
      with_place(place, [&] { bind_found_sizes(sizes_, command.sizes, values); });
      return operands;
    }
    case Command::Kind::retype:
      return {{operands[0].memory, shape_of(command.writes[0])}};
    case Command::Kind::draw: {
      const Held count = allocate(command.writes[0]);
      queue_.copy(count.memory.get(), draws_, sizeof(int64_t), stream_, false);
      const auto advance = executable_.backend().prepare_count({});
      queue_.run(std::array{Call{advance.get(), {draws_, nullptr, nullptr}}}, stream_);
      return {count};
    }
    case Command::Kind::branch:
      return run_block(command.parts[evaluate(command.sizes[0], sizes_) != 0 ? 0 : 1],
                       std::move(operands));
    case Command::Kind::loop:
      return with_place(place, [&] { return run_loop(command, std::move(operands)); });
    case Command::Kind::append:
      return {append(command, operands)};
  }
  fail(ErrorCode::invalid_plan, "the plan has a command of an unknown kind");
}

Schedule& ScriptRunner::schedule_for(int segment) {
  // A loop whose sizes change needs a schedule for each trip, and small ones take little memory.
  constexpr std::size_t kMostCalls = 1 << 14;
  const std::size_t most = 256 + 4 * executable_.program().segments.size();
  std::tuple key(segment, profile_,
                 evaluate(executable_.program().segments[segment].symbols, sizes_));
  if (const auto known = schedules_.find(key); known != schedules_.end()) return known->second;
  if (schedules_.size() >= most && scheduled_calls_ >= kMostCalls) forget_schedules();
  Schedule& made =
      schedules_.try_emplace(std::move(key), executable_, segment, sizes_, profile_).first->second;
  scheduled_calls_ += 1 + made.calls().size();
  return made;
}

std::vector<Held> ScriptRunner::run_segment(const Command& command,
                                            const std::vector<Held>& operands) {
  Schedule& schedule = schedule_for(command.parts[0]);
  if (schedule.arena_bytes() > arena_bytes_) {
    arena_ = pool_.borrow(schedule.arena_bytes());
    arena_bytes_ = schedule.arena_bytes();
  }
  const std::vector<int>& donors = executable_.program().segments[command.parts[0]].donors;
  std::vector<Held> results = transformed(axis_range(0, length(command.writes)), [&](int i) {
    if (donors[i] < 0 || operands[donors[i]].memory.use_count() != 1)
      return allocate(command.writes[i]);
    return Held{operands[donors[i]].memory, shape_of(command.writes[i])};
  });
  schedule.bind(arena_.get(), transformed(concatenated(operands, results),
                                          [](const Held& x) { return x.memory.get(); }));
  schedule.run(queue_, stream_,
               {options_.may_capture && length(schedule.calls()) >= kFewestCapturedCalls,
                options_.profiler, options_.watch});
  return results;
}

// The first part stays as it is for whatever else holds it, since only bytes past the end of every
// such prefix are written.
Held ScriptRunner::append(const Command& command, const std::vector<Held>& parts) {
  const DataType type = script_.registers[command.writes[0]].element;
  const auto bytes_of = [&](const Held& x) { return storage_bytes(type, element_count(x.shape)); };
  Held whole{parts[0].memory, shape_of(command.writes[0]), parts[0].room};
  const bool is_in_place = whole.room && whole.room->used == bytes_of(parts[0]) &&
                           whole.room->capacity >= bytes_of(whole);
  if (!is_in_place) {
    whole.room = std::make_shared<Held::Room>(Held::Room{bytes_of(whole) + bytes_of(parts[0]), 0});
    whole.memory = pool_.borrow(whole.room->capacity);
  }
  for (const Held& part : std::span(parts).subspan(is_in_place ? 1 : 0)) {
    queue_.copy(offset_by(whole.memory.get(), whole.room->used), part.memory.get(), bytes_of(part),
                stream_, false);
    whole.room->used += bytes_of(part);
  }
  return whole;
}

void ScriptRunner::push(Stack& stack, const Held& layer, DataType type, int64_t expected_count) {
  if (stack.count > 0 && layer.shape != stack.layer)
    fail(ErrorCode::invalid_argument, "it cannot stack shape {} on shape {}",
         shape_text(layer.shape), shape_text(stack.layer));
  const int64_t bytes = storage_bytes(type, element_count(layer.shape));
  if (stack.count == stack.capacity) {
    stack.capacity = std::max(2 * stack.capacity, expected_count);
    Memory larger = pool_.borrow(element_count({stack.capacity, bytes}));
    queue_.copy(larger.get(), stack.memory.get(), stack.count * bytes, stream_, false);
    stack.memory = std::move(larger);
  }
  queue_.copy(offset_by(stack.memory.get(), stack.count++ * bytes), layer.memory.get(), bytes,
              stream_, false);
  stack.layer = layer.shape;
}

std::vector<Held> ScriptRunner::run_loop(const Command& command, std::vector<Held> operands) {
  constexpr int64_t kFirstCapacity = 16;
  const int64_t trips = evaluate(command.sizes[0], sizes_);
  std::vector<Stack> stacks(command.writes.size() - command.carried);
  const auto type_of = [&](int stack) -> const ir::Type& {
    return script_.registers[command.writes[command.carried + stack]];
  };
  const bool is_paced = !command.stops_early && Interrupter::is_present();
  Pacer pacer;
  char goes_on = 1;
  for (int64_t trip = 0; trip < trips && goes_on != 0; ++trip) {
    Interrupter::check();
    std::vector<Held> inputs = operands;
    std::fill_n(operands.begin(), command.carried, Held{});  // the trip may update them in place
    const std::vector<Held> outputs = run_block(command.parts[0], std::move(inputs));
    std::copy_n(outputs.begin(), command.carried, operands.begin());
    for (int i = 0; i < length(stacks); ++i)
      push(stacks[i], outputs[command.carried + i], type_of(i).element,
           command.stops_early ? kFirstCapacity : trips);
    if (command.stops_early) queue_.copy(&goes_on, outputs.back().memory.get(), 1, stream_, true);
    if (is_paced) pacer.after_trip(queue_, stream_);
  }

  operands.resize(command.carried);
  for (int i = 0; i < length(stacks); ++i) {
    const Dims& layer =
        script_.registers[script_.blocks[command.parts[0]].outputs[command.carried + i]].shape;
    for (int axis = 0; stacks[i].count == 0 && axis < length(layer); ++axis)
      stacks[i].layer.push_back(
          layer[axis] == type_of(i).shape[axis + 1] ? evaluate(layer[axis], sizes_) : 0);
    operands.push_back({stacks[i].memory, concatenated({stacks[i].count}, stacks[i].layer)});
  }
  return operands;
}

}  // namespace taut::runtime
