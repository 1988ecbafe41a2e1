// Greedy decoding with the caches in place.
//
//   taut_decode PLAN COUNT TOKEN...
//
// Besides its states, the plan takes "ids", and gives the "next" token. It generates COUNT tokens
// after the prompt, several times, and reads each token back as a server that streams would. Every
// time has a new context, so every length is a shape that the context has not seen.
#include <cstdio>

#include "rig.h"

namespace {

using Tokens = std::vector<std::int64_t>;

Tokens generate(const taut::Plan& plan, const taut::Engine& engine, const Tokens& prompt,
                std::int64_t count) {
  constexpr taut::DataType kToken = taut::DataType::int64;
  const taut::Device device = engine.device();
  taut::Context context = engine.create_context();
  std::vector<taut::DeviceBuffer> memory;
  std::map<std::string, taut::TensorView> caches;
  for (taut::TensorInfo input : plan.inputs()) {
    if (input.name == "ids") continue;
    std::ranges::replace(input.shape, -1, std::ssize(prompt) + count);
    memory.emplace_back(device, bench::bytes_of(input.type, input.shape));
    caches[input.name] = {memory.back().data(), input.type, input.shape, device};
  }
  taut::DeviceBuffer ids(device, storage_bytes(kToken, std::ssize(prompt)));
  taut::DeviceBuffer next(device, ids.bytes());
  ids.upload(prompt.data(), ids.bytes());

  Tokens made(count);
  std::int64_t past = 0;
  for (std::int64_t& token : made) {
    const std::int64_t length = past == 0 ? std::ssize(prompt) : 1;
    context.bind("ids", {ids.data(), kToken, {1, length}, device});
    context.bind("next", {next.data(), kToken, {1, 1}, device});
    for (const auto& [name, storage] : caches) context.bind_state(name, storage, past);
    context.enqueue();
    context.synchronize();
    next.download(&token, sizeof token);
    std::swap(ids, next);
    past += length;
  }
  return made;
}

void measure(const taut::Plan& plan, std::int64_t count, const Tokens& prompt) {
  const taut::Engine engine(plan);
  Tokens made;
  std::vector<double> times(5);
  for (double& time : times)
    time = bench::seconds_of([&] { made = generate(plan, engine, prompt, count); });
  std::ranges::sort(times);
  std::string list;
  for (const std::int64_t token : made) list += (list.empty() ? "" : ", ") + std::to_string(token);
  std::printf("{\"seconds\": %.5f, \"tokens\": [%s]}\n", times[times.size() / 2], list.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 4) throw std::invalid_argument("usage: taut_decode PLAN COUNT TOKEN...");
    Tokens prompt;
    for (int i = 3; i < argc; ++i) prompt.push_back(std::stoll(argv[i]));
    measure(taut::Plan::load(argv[1]), std::stoll(argv[2]), prompt);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
