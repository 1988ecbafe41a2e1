#include "shape/dim.h"

#include <rapidcheck.h>

#include <thread>

#include "ir/scanner.h"
#include "shape/definitions.h"
#include "shape/indexing.h"
#include "shape/intern.h"
#include "shape/table.h"
#include "support/support.h"

namespace taut::tests {
namespace {

const Dim kBatch = Dim::symbol("batch", {1, 8, 32});
const Dim kLength = Dim::symbol("length", {1, 128, 512});
const Dim kFree = Dim::symbol("free");

#define EXPECT_DIM(value, text) EXPECT_EQ(to_string(value), text)

TEST(Dim, PolynomialsAreCanonical) {
  EXPECT_EQ((kBatch + 1) * (kLength - 2), kLength * kBatch + kLength - 2 * kBatch - 2);
  EXPECT_DIM(kBatch + kBatch - 2 * kBatch, "0");
  EXPECT_DIM(Dim::symbol("fixed", {4, 4, 4}), "4");
}

TEST(Dim, DivisionCancelsAndNests) {
  EXPECT_DIM(kBatch * kFree * 768 / (kBatch * kFree * 64), "12");
  EXPECT_DIM((kFree * 6 + 4) % 3, "1");
  EXPECT_DIM(((kFree + 1) / 2 + 1) / 2, "(free+3)/4");
  EXPECT_DIM(kBatch * (kFree + 1) / (kFree + 1), "batch");
}

TEST(Dim, RangesDecideComparisons) {
  EXPECT_DIM(min(kLength, 512), "length");
  EXPECT_DIM(min(kFree, 512), "min(free,512)");
  EXPECT_DIM(max(kBatch * kLength, kLength), "batch*length");
  EXPECT_DIM(broadcast(min(kFree, 512), kFree), "free");
  EXPECT_FALSE(always_at_most(kBatch, kLength));  // though it holds at the optimum
}

TEST(Dim, OneElementOfAnAxisBroadcastsToAllOfIt) {
  for (const Dim& size : {kFree, (kFree + 31) / 32}) {
    EXPECT_EQ(broadcast(size, min(size, 1)), size);
    EXPECT_EQ(broadcast(size - max(size - 1, 0), size), size);
  }
  EXPECT_NE(broadcast(kFree, min(Dim::symbol("other"), 1)), kFree);
}

TEST(Dim, ReshapesDissolveInIndices) {
  const Dims shape{kBatch, kLength, 12, 64};
  const Dims index = index_variables(shape);
  EXPECT_EQ(unflatten(flatten(index, shape), shape), index);
  const Dim flat = Dim::index(0, product(shape));
  EXPECT_EQ(flatten(unflatten(flat, shape), shape), flat);
  const Dims merged = reshape_index(index, shape, {kBatch * kLength, 768});
  EXPECT_EQ(merged, (Dims{index[0] * kLength + index[1], index[2] * 64 + index[3]}));
}

TEST(Dim, OverflowIsAnError) {
  EXPECT_THAT([] { return Dim(kUnbounded) * 4; },
              fails_with(ErrorCode::invalid_argument, "overflows"));
}

TEST(Dim, PaddingToAMultipleCancels) {
  const Dim padded = kFree + (7 - kFree % 7) % 7;
  EXPECT_EQ(padded / 7 * 7, padded);
  EXPECT_EQ(min(padded, kFree), kFree);
  EXPECT_DIM((kFree + 7 - kFree % 7) / 7, "free/7+1");
  EXPECT_DIM(broadcast(kFree, (kFree + 1) / 2 * 2), "2*((free+1)/2)");
}

/// Reads back the text of a size, with the definitions that it needs.
Dim reparsed(Dim value) {
  Definitions definitions;
  definitions.add(value);
  std::string text;
  for (const Definitions::Entry& entry : definitions.entries()) text += entry.text + " ";
  text += to_string(value);
  ir::Scanner scanner(text);
  for (const Dim& symbol : {kBatch, kFree})
    scanner.declare(symbol.atom()->name, symbol.atom()->range);
  for (const Definitions::Entry& entry : definitions.entries())
    scanner.define(entry.name, scanner.size());
  return scanner.size();
}

/// Each level uses the one before it three times.
template <class Size>
Size nested(Size size, int levels) {
  using std::max;
  for (int level = 0; level < levels; ++level) size = max(size * size % 1009, size / 2 + 3);
  return size;
}

TEST(Dim, DeepExpressionsAreNeverWalkedAsTrees) {
  constexpr int kLevels = 20'000;
  const Dim deep = nested(kFree, kLevels);
  EXPECT_EQ(evaluate(deep, {{kFree, 77}}), nested<int64_t>(77, kLevels));
  EXPECT_EQ(evaluate(substitute(deep, {{kFree, kBatch + 40}}), {{kBatch, 2}}),
            nested<int64_t>(42, kLevels));
  EXPECT_FALSE(depends_on(deep, kBatch));
  EXPECT_LT(to_string(deep).size(), 100);
  EXPECT_EQ(from_bytes<Dim>(to_bytes(deep)), deep);
  EXPECT_EQ(reparsed(deep), deep);
}

TEST(Dim, GroupsStopProductsFromGrowing) {
  const Dim flag = Dim::symbol("flag", {0, 1, 1});
  Dim size = kFree;
  for (int level = 0; level < 200; ++level) size = grouped(size * (1 - flag) + size % 5 + 1);
  EXPECT_LE(size.terms().size(), 64);
  int64_t value = 9;
  for (int level = 0; level < 200; ++level) value += value % 5 + 1;
  EXPECT_EQ(evaluate(size, {{kFree, 9}, {flag, 0}}), value);
}

TEST(Dim, NothingOutlivesItsLastUseOnAnyThread) {
  const std::size_t before = InternTable::size();
  const auto churn = [] {
    for (int most = 2; most < 300; ++most) {
      const Dim size = Dim::symbol("size", {1, 1, 2 + most % 3});
      EXPECT_EQ(evaluate(nested(size, 6), {{size, 2}}), nested<int64_t>(2, 6));
    }
  };
  {
    const std::jthread first(churn);
    const std::jthread second(churn);
  }
  EXPECT_EQ(InternTable::size(), before);
}

/// An expression, and its value worked out with no simplifier.
struct Sample {
  Dim expression;
  int64_t value;
};

int64_t pick(int64_t low, int64_t end) { return *rc::gen::resize(100, rc::gen::inRange(low, end)); }

Sample draw(const Bindings& variables, int depth) {
  const int64_t choice = pick(0, depth == 0 ? 2 : 12);
  if (choice == 0) {
    const int64_t number = pick(-4, 13);
    return {number, number};
  }
  if (choice == 1) {
    const auto variable = *rc::gen::elementOf(variables);
    return {variable.first, variable.second.offset()};
  }
  const Sample a = draw(variables, depth - 1);
  Sample b = draw(variables, depth - 1);
  if ((choice == 5 || choice == 6 || choice > 8) && b.expression.min() <= 0) b = {4, 4};
  // clang-format off
  switch (choice) {
    case 2: return {a.expression + b.expression, a.value + b.value};
    case 3: return {a.expression - b.expression, a.value - b.value};
    case 4: return {a.expression * b.expression, a.value * b.value};
    case 5: return {a.expression / b.expression, floor_quotient(a.value, b.value)};
    case 6: return {a.expression % b.expression, floor_remainder(a.value, b.value)};
    case 7: return {min(a.expression, b.expression), std::min(a.value, b.value)};
    case 9: return {a.expression / b.expression * b.expression, a.value - floor_remainder(a.value, b.value)};
    case 10: return {-(a.expression % b.expression) % b.expression, floor_remainder(-a.value, b.value)};
    case 11: return {(a.expression - a.expression % b.expression + 5) / b.expression, floor_quotient(a.value, b.value) + 5 / b.value};
    default: return {max(a.expression, b.expression), std::max(a.value, b.value)};
  }
  // clang-format on
}

void check_one_expression() {
  const int64_t batch = pick(1, 9);
  const Bindings variables{{kBatch, batch},
                           {kFree, pick(0, 20)},
                           {Dim::index(0, kBatch), pick(0, batch)},
                           {Dim::index(1, 4), pick(0, 4)}};
  const Sample sample = draw(variables, 3);
  RC_ASSERT(evaluate(sample.expression, variables) == sample.value);
  RC_ASSERT(evaluate(recombine(sample.expression), variables) == sample.value);
  RC_ASSERT(sample.expression.min() <= sample.value && sample.value <= sample.expression.max());
  RC_ASSERT(!always_nonnegative(sample.expression) || sample.value >= 0);
  RC_ASSERT(from_bytes<Dim>(to_bytes(sample.expression)) == sample.expression);
  RC_ASSERT(evaluate(reparsed(sample.expression), variables) == sample.value);
}

TEST(Dim, SimplifyingKeepsTheValue) {
  EXPECT_TRUE(rc::check([] {
    for (int i = 0; i < 200; ++i) check_one_expression();
  }));
}

void check_one_broadcast() {
  const Bindings variables{{kFree, pick(0, 4)}};
  const Dim drawn = max(draw(variables, 2).expression, 0);
  const int64_t count = pick(0, 4);
  for (const Dim& other :
       {min(drawn, count), drawn - max(drawn - count, 0), max(draw(variables, 2).expression, 0)}) {
    const int64_t a = evaluate(drawn, variables);
    const int64_t b = evaluate(other, variables);
    if (a != b && a != 1 && b != 1) continue;
    RC_ASSERT(evaluate(broadcast(drawn, other), variables) == (a == 1 ? b : a));
    RC_ASSERT(evaluate(broadcast(other, drawn), variables) == (a == 1 ? b : a));
  }
}

TEST(Dim, SizesThatFitBroadcastToTheOneThatIsNotOne) {
  EXPECT_TRUE(rc::check([] {
    for (int i = 0; i < 200; ++i) check_one_broadcast();
  }));
}

}  // namespace
}  // namespace taut::tests
