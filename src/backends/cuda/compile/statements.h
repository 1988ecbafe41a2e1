// Prints a loop nest's instructions as CUDA statements, for a thread that handles a short vector.
#pragma once

#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/compile/pieces.h"

namespace taut::cuda {

/// The variable that runs over a thread's lanes. A nest is given it by substitution.
inline Dim lane_variable(int lanes) { return Dim::index(loop::kFirstLookupVariable - 1, lanes); }

/// The most lanes, up to `most`, that always divide `extent`. It is a power of two.
int lanes_dividing(Dim extent, int most);

class Statements {
 public:
  struct Options {
    int lanes = 1;
    /// Whether a reduction also joins the lanes, rather than keeping a total for each.
    bool reduces_lanes = false;
    /// Whether the compiler may share and move the loads of weights.
    bool movable_weights = false;
    /// If given, it may do so with every load, but not before this variable, which is 0, is known.
    std::string movable_after = {};
    /// Whether a guarded store should be a predicated instruction, rather than a branch.
    bool predicates_stores = false;
  };

  Statements(KernelSource& source, const loop::Nest& nest, const Options& options);

  /// Whether the instruction's result differs between lanes, and so is a `Lanes`.
  bool is_vector(int instruction) const { return is_vector_[instruction]; }
  /// The variable that holds an instruction's result where it is next printed or used.
  void name(int instruction, std::string variable) { names_[instruction] = std::move(variable); }
  const std::string& name(int instruction) const { return names_[instruction]; }

  /// Prints any instruction but a reduction. The anchor's value is the variable `accumulators`, and
  /// checks go to `overflow`. A store happens only under `guard`, if there is one.
  void print(int instruction, const std::string& guard = "");
  /// Prints every instruction, as the body of an epilogue.
  void print_all();

  /// The instruction's result inside a function of `lane`.
  std::string lane_of(int instruction) const;

 private:
  std::string value_of(int number);
  std::string conditions_of(const loop::Instruction& instruction);
  std::string load(const loop::Instruction& instruction, bool is_vector);
  std::string store(const loop::Instruction& instruction, bool is_vector, const std::string& guard);
  std::string check(const loop::Instruction& instruction, bool is_vector) const;
  std::string per_lane(const std::string& value) const;
  /// The elements that one access may take, if the lanes are adjacent in memory.
  std::optional<int> contiguous_piece(const loop::Instruction& instruction) const;
  /// For lanes that are adjacent in another order.
  std::optional<Pieces> shuffled_pieces(const loop::Instruction& instruction) const;
  bool has_vector_lookup(const loop::Instruction& instruction) const;
  Dim without_lane(Dim condition) const;

  KernelSource& source_;
  const loop::Nest& nest_;
  Options options_;
  Dim lane_;
  std::vector<bool> is_vector_;
  std::vector<std::string> names_;
};

/// The instruction whose result a store takes. A store saturates by itself, two lanes at a time.
int stored_value(const loop::Nest& nest, const loop::Instruction& store);

/// Whether the store must hand the bits that it writes to `overflow`.
bool is_checked(const loop::Nest& nest, const loop::Instruction& store);

/// An instruction's constant, as C++.
std::string literal(const loop::Instruction& constant);

}  // namespace taut::cuda
