// Names what a picture shows, with ResNet-50. The first run builds a plan, and later ones load it.
//
//   classify FOLDER [PICTURE]      prepare_classify.py fills the folder
#include <taut/taut.h>

#include <stb/stb_image.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>

namespace {

constexpr int kSide = 224, kChannels = 3;

/// The middle of the picture, scaled and normalised as the network was trained.
taut::Tensor read_picture(const std::string& path) {
  constexpr std::array<float, kChannels> kMean{0.485F, 0.456F, 0.406F};
  constexpr std::array<float, kChannels> kDeviation{0.229F, 0.224F, 0.225F};
  int width = 0;
  int height = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load(path.c_str(), &width, &height, nullptr, kChannels), stbi_image_free);
  if (!pixels) throw std::runtime_error("cannot read " + path + ": " + stbi_failure_reason());

  const int crop = std::max(std::min(width, height) * 7 / 8, 1);
  // Each element is the mean of the pixels that it covers.
  const auto covered = [crop](int place, int size) {
    const int first = (size - crop) / 2 + place * crop / kSide;
    return std::pair(first, std::max(first + 1, (size - crop) / 2 + (place + 1) * crop / kSide));
  };
  taut::Tensor tensor(taut::DataType::float32, {1, kChannels, kSide, kSide});
  for (int at = 0; float& element : tensor.values<float>()) {
    const int channel = at / (kSide * kSide);
    const auto [top, bottom] = covered(at / kSide % kSide, height);
    const auto [left, right] = covered(at++ % kSide, width);
    float sum = 0;
    for (std::ptrdiff_t row = top; row < bottom; ++row) {
      for (int column = left; column < right; ++column)
        sum += static_cast<float>(pixels.get()[(row * width + column) * kChannels + channel]);
    }
    const float mean = sum / static_cast<float>(255 * (bottom - top) * (right - left));
    element = (mean - kMean[channel]) / kDeviation[channel];
  }
  return tensor;
}

taut::Plan load_or_build(const std::filesystem::path& folder, taut::Device device) {
  const std::string path = folder / (taut::query_device(device).architecture + ".taut");
  if (std::filesystem::exists(path)) return taut::Plan::load(path);

  taut::Network network = taut::parse_onnx(folder / "resnet50.onnx");
  network.mark_output(network.add_softmax({"logits"}), "probabilities");
  taut::BuilderConfig config;
  if (device != taut::Device::cpu()) config.precision = taut::Precision::fp16;
  taut::Plan plan = taut::Builder(device).build(network, config);
  plan.save(path);
  return plan;
}

void classify(const std::filesystem::path& folder, const std::string& picture) {
  const taut::Tensor pixels = read_picture(picture);
  const taut::Device device = taut::Device::best();
  const taut::Engine engine(load_or_build(folder, device), device);
  const auto outputs = engine.create_context().run({{"pixels", pixels}});
  const std::span probabilities = outputs.at("probabilities").values<float>();

  std::vector<std::pair<float, std::string>> ranked;
  std::ifstream labels(folder / "labels.txt");
  for (const float probability : probabilities)
    std::getline(labels, ranked.emplace_back(probability, "").second);
  std::ranges::sort(ranked, std::greater());
  for (const auto& [probability, label] : std::span(ranked).first(5))
    std::printf("%5.1f%%  %s\n", 100 * probability, label.c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: classify FOLDER [PICTURE]");
  classify(argv[1], argc > 2 ? argv[2] : std::string(argv[1]) + "/cat.png");
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
