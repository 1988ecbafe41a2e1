// How much longer a plan's first run of a shape takes than its later ones.
//
//   taut_new_shapes PLAN COUNT
//
// The shapes are drawn from the plan's range without repeats, and the times are from binding to
// completion, on the host's clock.
#include <cstdio>
#include <set>

#include "rig.h"

namespace {

void measure(const taut::Plan& plan, std::size_t count) {
  const taut::ShapeRange range = bench::range_of(plan);
  bench::Rig rig(taut::Engine(plan), range.max);
  const auto milliseconds = [&](const taut::Shape& shape) {
    return 1e3 * bench::seconds_of([&] {
             rig.bind(shape);
             rig.context().enqueue();
             rig.context().synchronize();
           });
  };
  std::mt19937 engine(1);
  std::set<taut::Shape> seen{range.opt, range.max};
  std::vector<double> extra;
  for (std::size_t tries = 0; extra.size() < count && tries < 100 * count; ++tries) {
    const taut::Shape shape = bench::draw(range, engine);
    if (!seen.insert(shape).second) continue;
    const double first = milliseconds(shape);
    extra.push_back(first -
                    std::min({milliseconds(shape), milliseconds(shape), milliseconds(shape)}));
  }
  std::ranges::sort(extra);
  std::printf("{\"shapes\": %zu, \"median_extra_ms\": %.3f, \"max_extra_ms\": %.3f}\n",
              extra.size(), extra.at(extra.size() / 2), extra.back());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::invalid_argument("usage: taut_new_shapes PLAN COUNT");
    measure(taut::Plan::load(argv[1]), std::stoul(argv[2]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
