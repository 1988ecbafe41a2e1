// Appends instructions to a loop nest. Each is written once, however often it is asked for, and is
// known by its number.
#pragma once

#include <unordered_map>

#include "loop/nest.h"

namespace taut::codegen {

/// One element of a value. Under padding the index may be out of range, and the conditions, which
/// guard every load, say where it is not.
struct Element {
  Dims index;
  Dims conditions = {};

  Element at(Dims other) const { return {std::move(other), conditions}; }
  void keep_within(Dim coordinate, Dim size) {
    for (const Dim& margin : {coordinate, size - 1 - coordinate}) {
      if (!always_nonnegative(margin)) find_or_add(conditions, margin);
    }
  }
};

class NestWriter {
 public:
  explicit NestWriter(const Dims& domain);

  /// From now on, a division by a constant may round as a multiplication by its reciprocal does.
  void allow_reciprocals() { allows_reciprocals_ = true; }

  /// The nest, without its dead code.
  loop::Nest take();

 protected:
  loop::Nest& nest() { return nest_; }

  int emit(loop::Instruction instruction);
  int constant(const Tensor& scalar);
  int size(Dim value);
  int map(ir::Function function, const std::vector<int>& operands);
  int cast(int operand, DataType type);
  /// `inside` where the conditions that `inner` has beyond those of `outer` hold, else `outside`.
  int choose(const Element& outer, const Element& inner, int inside, int outside);
  /// A variable for the int64 `position` along an axis of that extent, which is checked.
  Dim look_up(int position, Dim extent, const Element& element);

  DataType register_type(int instruction) const;
  /// The instruction's operand if it rounds a float32 to `type`. Otherwise the instruction.
  int before_rounding(int instruction, DataType type) const;
  /// The lookups whose variables the expressions mention.
  std::vector<int> lookups_in(const Dims& expressions) const;

 private:
  /// Of a float32 constant, unless that would lose precision.
  std::optional<int> reciprocal(int instruction);

  bool allows_reciprocals_ = false;
  loop::Nest nest_;
  std::unordered_map<std::string, int> emitted_;
  std::vector<std::pair<Dim, int>> lookups_;
};

}  // namespace taut::codegen
