// What the host does in a plan that has branches, loops, or sizes that follow from data. Kernels
// run in segments, and the tensors that pass between those are kept in numbered registers.
#pragma once

#include "ir/type.h"
#include "shape/guard.h"

namespace taut::plan {

/// `append` joins the bytes of its operands, in the first one's memory if that has room. The others
/// but `run` mean what the operation of ir/ops.h with that name does.
struct Command {
  enum class Kind : std::uint8_t { run, read_sizes, retype, draw, branch, loop, append };

  Kind kind = Kind::run;
  std::vector<Guard> guards = {};  ///< Checked before it.
  std::vector<int> reads = {}, writes = {};
  std::vector<int> last_reads = {};  ///< Registers that nothing needs after it.
  std::vector<int> parts = {};       ///< Its segment, or its blocks.
  Dims sizes = {};                   ///< The symbols to read, the condition, or the trips.
  int carried = 0;
  bool stops_early = false;
  std::string origin = {};

  TAUT_FIELDS(kind, guards, reads, writes, last_reads, parts, sizes, carried, stops_early, origin)
};

struct Block {
  std::vector<int> inputs, outputs;
  std::vector<Command> commands;
  std::vector<Guard> guards;  ///< Checked after the last command.

  TAUT_FIELDS(inputs, outputs, commands, guards)
};

struct Script {
  std::vector<ir::Type> registers;
  std::vector<Block> blocks;  ///< The last is the whole run. With none, that is segment 0.

  bool empty() const { return blocks.empty(); }
  TAUT_FIELDS(registers, blocks)
};

}  // namespace taut::plan
