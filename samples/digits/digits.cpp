// Reads handwritten digits, with a network that is built layer by layer.
//
//   digits FOLDER      prepare_digits.py fills the folder
#include <taut/taut.h>

#include <cstdio>
#include <filesystem>
#include <fstream>

namespace {

namespace fs = std::filesystem;
using Value = taut::Network::Value;

constexpr std::int64_t kSide = 8, kDigits = 10;

taut::Tensor read(const fs::path& path, const taut::Shape& shape) {
  taut::Tensor tensor(taut::DataType::float32, shape);
  if (!std::ifstream(path, std::ios::binary)
           .read(static_cast<char*>(tensor.data()), tensor.bytes()))
    throw std::runtime_error("cannot read " + path.string());
  return tensor;
}

taut::Network make_network(const fs::path& folder) {
  taut::Network network;
  const auto weights = [&](const std::string& name, const taut::Shape& shape) {
    return network.add_constant(read(folder / name, shape), name);
  };
  const auto convolve = [&](const Value& x, const std::string& name, int from, int to) {
    const Value filters = weights(name + ".weight", {to, from, 3, 3});
    const Value bias = weights(name + ".bias", {to});
    return network.add_activation(network.add_convolution(x, filters, bias, {.padding = {1, 1}}),
                                  taut::Activation::relu);
  };

  Value x = network.add_input("images", taut::DataType::float32, {"batch", 1, kSide, kSide});
  x = convolve(convolve(x, "first", 1, 16), "second", 16, 32);
  x = network.add_pooling(x, taut::Pooling::max, {2, 2}, {.strides = {2, 2}});
  x = network.add_reshape(x, {0, -1});
  x = network.add_matrix_multiply(
      x, network.add_transpose(weights("last.weight", {kDigits, 512}), {1, 0}));
  x = network.add_element_wise(x, weights("last.bias", {kDigits}), taut::ElementWise::add);
  const taut::Attributes along_rows{{"axis", std::int64_t{1}}, {"keepdims", std::int64_t{0}}};
  network.mark_output(network.add_operator("ArgMax", {x}, along_rows)[0], "digits");
  return network;
}

void draw(std::span<const float> image) {
  constexpr std::string_view kShades = " .:+*#@";
  for (int at = 0; const float ink : image) {
    const char shade = kShades[static_cast<std::size_t>(ink * (kShades.size() - 1))];
    std::printf("%c%c%s", shade, shade, ++at % kSide == 0 ? "\n" : "");
  }
}

void recognise(const fs::path& folder) {
  const auto count = static_cast<std::int64_t>(fs::file_size(folder / "labels") / sizeof(float));
  const taut::Tensor images = read(folder / "images", {count, 1, kSide, kSide});
  const taut::Tensor labels = read(folder / "labels", {count}).cast(taut::DataType::int64);

  taut::BuilderConfig config;
  config.profiles = {{{"images", {{1, 1, kSide, kSide}, images.shape(), images.shape()}}}};
  const taut::Engine engine(taut::Builder().build(make_network(folder), config));
  const auto outputs = engine.create_context().run({{"images", images}});
  const std::span digits = outputs.at("digits").values<std::int64_t>();

  draw(images.values<float>().first(kSide * kSide));
  int right = 0;
  for (int at = 0; const std::int64_t label : labels.values<std::int64_t>())
    right += digits[at++] == label ? 1 : 0;
  std::printf("That is a %d. Of %d digits that were not trained on, %d are read right.\n",
              static_cast<int>(digits[0]), static_cast<int>(count), right);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: digits FOLDER");
  recognise(argv[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
