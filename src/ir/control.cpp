#include "ir/control.h"

#include "base/limits.h"
#include "ir/constants.h"
#include "ir/match.h"

namespace taut::ir {
namespace {

/// The symbols that only exist inside.
Dims symbols_found_in(const Graph& region, const Dims& outer) {
  Dims found;
  for (const auto& node : region.nodes()) {
    if (const auto* read = std::get_if<op::ReadSizes>(&node->op))
      found = concatenated(found, read->symbols);
    if (regions_of(node->op).empty()) continue;
    for (const Node::Result& result : node->results) {
      for (const Dim& size : result.type.shape) collect_variables(size, found);
    }
  }
  std::erase_if(found, [&](Dim symbol) { return contains(outer, symbol); });
  return found;
}

bool mentions_any(Dim size, const Dims& symbols) {
  return std::ranges::any_of(symbols, [&](Dim symbol) { return depends_on(size, symbol); });
}

Dims symbols_in(const Values& values) {
  Dims found;
  for (const Value value : values) {
    for (const Dim& size : value.shape()) collect_variables(size, found);
  }
  return found;
}

void expect_alike(Value a, Value b, std::string_view what) {
  if (a.element() == b.element() && a.rank() == b.rank()) return;
  fail(a.element() == b.element() ? ErrorCode::unsupported : ErrorCode::invalid_model,
       "{} must agree in type and rank, but are {} and {}", what, a.type(), b.type());
}

}  // namespace

Dims read_sizes(Value x, SizeRange range) {
  limits::expect_list(x.type().count().constant().value_or(0));
  if (const auto contents = contents_of(x)) return *contents;
  const auto count = x.type().count().constant();
  if (!count)
    fail(ErrorCode::unsupported, "a list of sizes must have a constant length, but has {}",
         x.type().count());
  if (range.min == range.max) return to_dims(Shape(*count, range.min));
  const Values parts = is_any<op::Concat>(x) && x.rank() == 1 ? x.node().operands : Values{x};
  Dims all;
  Dims symbols;
  Values unknown;
  for (const Value part : parts) {
    auto contents = contents_of(part);
    if (!contents) {
      contents = Dims(part.type().count().offset());
      std::ranges::generate(*contents, [&] { return x.graph().fresh_size(range); });
      symbols = concatenated(symbols, *contents);
      unknown.push_back(reshape(cast(part, DataType::int64), {part.type().count()}));
    }
    all = concatenated(all, *contents);
  }
  if (!symbols.empty()) x.graph().add(op::ReadSizes{symbols}, {concat(unknown, 0)});
  return all;
}

Value Body::add_input(Value outer, const Dims& shape) {
  operands_.push_back(outer);
  return graph_->add(op::Input{"", {outer.element(), shape}});
}

Value Body::capture(Value outer) {
  if (around_ != nullptr && &outer.graph() != &around_->graph()) outer = around_->capture(outer);
  if (const auto found = captured_.find(outer); found != captured_.end()) return found->second;
  const Value inner =
      is_made_of_constants(outer)
          ? graph_->add(outer.node().op,
                        transformed(outer.node().operands, [&](Value x) { return capture(x); }))
          : add_input(outer, outer.shape());
  return captured_[outer] = inner;
}

Value Body::outer_of(Value input) const {
  return operands_.at(std::ranges::find(graph_->inputs(), input) - graph_->inputs().begin());
}

Region Body::finish(const Values& outputs) {
  for (const Value output : outputs) graph_->add_output("", output);
  graph_->set_eager_rule({});
  graph_->set_origins({});
  graph_->remove_unused_nodes();
  return graph_;
}

Values add_if(Graph& graph, Dim condition, Body& then, const Values& then_results, Body& otherwise,
              const Values& other_results) {
  expect_valid(then_results.size() == other_results.size(), "its branches have {} and {} results",
               then_results.size(), other_results.size());
  op::If branch{condition, {}, then.finish(then_results), otherwise.finish(other_results)};
  // Both take all that either needs.
  for (const Value operand : otherwise.operands_) branch.then->add(op::Input{"", operand.type()});
  for (const Value operand : then.operands_) branch.otherwise->add(op::Input{"", operand.type()});
  branch.otherwise->move_inputs_to_front(length(then.operands_));

  // A size that is the same in both is made of symbols from outside, since no other is in both.
  for (int i = 0; i < length(then_results); ++i) {
    expect_alike(then_results[i], other_results[i], "the results of its branches");
    Type type = then_results[i].type();
    for (int axis = 0; axis < type.rank(); ++axis) {
      const Dim a = type.shape[axis];
      const Dim b = other_results[i].size(axis);
      if (a == b) continue;
      type.shape[axis] =
          graph.fresh_size({std::max<int64_t>(std::min(a.min(), b.min()), 0),
                            std::max(optimum(a), optimum(b)), std::max(a.max(), b.max())});
    }
    branch.results.push_back(type);
  }
  return graph.append(std::move(branch), concatenated(then.operands_, otherwise.operands_))
      .all_results();
}

class LoopBuilder {
 public:
  LoopBuilder(Graph& graph, const Values& initial)
      : graph_(graph),
        initial_(initial),
        shapes_(transformed(initial, [](Value x) { return x.shape(); })) {}

  Values build(Dim trips, const TripMaker& make_trip) {
    while (true) {
      Body body(graph_);
      const Values carried = transformed(axis_range(0, length(initial_)), [&](int i) {
        return body.add_input(initial_[i], shapes_[i]);
      });
      const Value number = body.add_input(sizes(graph_, {0}, {}), {});
      Trip trip = make_trip(body, number, carried);
      expect_valid(trip.carried.size() == initial_.size(),
                   "its body gives {} carried values for {}", trip.carried.size(), initial_.size());
      if (loosen(trip.carried)) continue;
      trip.carried.push_back(number + 1);
      return finish(trips, body, trip);
    }
  }

 private:
  /// Gives a symbol to each size that the trip changes. False if there is none left.
  bool loosen(const Values& next) {
    const std::size_t before = changing_.size();
    for (int i = 0; i < length(next); ++i) {
      expect_alike(initial_[i], next[i], "a carried value and its next");
      for (int axis = 0; axis < next[i].rank(); ++axis) {
        Dim& size = shapes_[i][axis];
        if (size == next[i].size(axis) || contains(changing_, size)) continue;
        size = changing_.emplace_back(
            graph_.fresh_size({.optimum = std::max<int64_t>(optimum(next[i].size(axis)), 16)}));
      }
    }
    return changing_.size() > before;
  }

  Values finish(Dim trips, Body& body, const Trip& trip) {
    const bool stops_early = trip.goes_on && scalar_of(trip.goes_on).value_or(0) == 0;
    Values outputs = concatenated(trip.carried, trip.stacked);
    if (stops_early) outputs.push_back(reshape(trip.goes_on, {}));
    op::Loop loop{trips, length(trip.carried), stops_early, {}, body.finish(outputs)};

    const Dims inner =
        concatenated(changing_, symbols_found_in(*loop.body, symbols_in(body.operands_)));
    const auto seen_from_outside = [&](Dim size) {
      return mentions_any(size, inner) ? graph_.fresh_size({0, optimum(size), size.max()}) : size;
    };
    const Dim count =
        stops_early ? graph_.fresh_size({0, 16, trips.max() >= kEndless ? kUnbounded : trips.max()})
                    : trips;
    for (int i = 0; i < length(trip.carried) + length(trip.stacked); ++i) {
      const Value source = i < loop.carried ? loop.body->inputs()[i] : outputs[i];
      loop.results.push_back(
          {source.element(), concatenated(i < loop.carried ? Dims{} : Dims{count},
                                          transformed(source.shape(), seen_from_outside))});
    }
    Values results = graph_.append(std::move(loop), body.operands_).all_results();
    results.erase(results.begin() + length(initial_));  // the trip's number
    return results;
  }

  Graph& graph_;
  Values initial_;
  std::vector<Dims> shapes_;
  Dims changing_;
};

Values add_loop(Graph& graph, Dim trips, const Values& initial, const TripMaker& make_trip) {
  return LoopBuilder(graph, initial).build(trips, make_trip);
}

}  // namespace taut::ir
