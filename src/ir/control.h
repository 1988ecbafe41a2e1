// Adding what the host takes part in: sizes that follow from data, branches and loops.
#pragma once

#include <unordered_map>

#include "ir/build.h"

namespace taut::ir {

/// The elements of an integer tensor of constant shape, as sizes. Those that do not follow from
/// shapes and constants are read when the plan runs, and must then lie in `range`.
Dims read_sizes(Value x, SizeRange range = {.optimum = 16});
inline Dim read_size(Value x, SizeRange range = {.optimum = 16}) {
  return read_sizes(reshape(x, {}), range)[0];
}

/// A region while it is being built.
class Body {
 public:
  explicit Body(const Graph& outer) : graph_(outer.make_region()) {}

  Graph& graph() const { return *graph_; }
  /// A value of the graph around it, for use inside. Weights are made again there, so that passes
  /// see them; anything else becomes an input.
  Value capture(Value outer);
  /// What one of its inputs was captured from.
  Value outer_of(Value input) const;
  /// Lets it capture from further out, through the body that is around it.
  void nest_in(Body& around) { around_ = &around; }

 private:
  friend Values add_if(Graph&, Dim, Body&, const Values&, Body&, const Values&);
  friend class LoopBuilder;

  Value add_input(Value outer, const Dims& shape);
  Region finish(const Values& outputs);

  Region graph_;
  Body* around_ = nullptr;
  Values operands_;
  std::unordered_map<Value, Value> captured_;
};

/// The results of `then` unless the condition is 0. They may differ from the others in size.
Values add_if(Graph& graph, Dim condition, Body& then, const Values& then_results, Body& otherwise,
              const Values& other_results);

struct Trip {
  Values carried = {}, stacked = {};
  Value goes_on = {};  ///< Null if only the count ends the loop.
};

/// Makes one trip from the trip's number, an int64 scalar, and the carried values.
using TripMaker = std::function<Trip(Body& body, Value number, const Values& carried)>;

/// More trips than any loop will finish.
constexpr int64_t kEndless = int64_t{1} << 40;

/// The last carried values, then the stacks. A carried value may change its sizes, in which case
/// the trip is made again for any such sizes.
Values add_loop(Graph& graph, Dim trips, const Values& initial, const TripMaker& make_trip);

}  // namespace taut::ir
