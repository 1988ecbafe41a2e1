#include "tools/peers/bias.h"

#include <cfloat>
#include <charconv>
#include <cmath>
#include <sstream>

#include "base/error.h"
#include "base/file.h"
#include "base/tensor.h"
#include "tools/accuracy/difference.h"
#include "tools/console.h"

namespace taut::tools {
namespace {

struct Expected {
  std::string name;
  std::vector<double> values;
};

/// The longest name that the line starts with, since a name may hold spaces.
std::string find_output(const std::string& line, const NamedTensors& outputs) {
  const auto found = std::find_if(outputs.rbegin(), outputs.rend(), [&](const auto& entry) {
    return line.starts_with(entry.first + ' ') || line.starts_with(entry.first + '\t');
  });
  if (found != outputs.rend()) return found->first;
  const auto name = [](const auto& entry) { return quote(entry.first); };
  fail(ErrorCode::invalid_argument, "{} is not an output; the outputs are {}",
       quote(line.substr(0, std::min<std::size_t>(line.find_first_of(" \t\r"), 80))),
       join(transformed(outputs, name), ", "));
}

double read_number(std::istream& text, const std::string& output) {
  std::string word;
  if (!(text >> word)) fail(ErrorCode::invalid_argument, "{} has too few numbers", quote(output));
  double value = 0;
  const char* end = word.data() + word.size();
  const auto read = std::from_chars(word.data() + (word[0] == '+' ? 1 : 0), end, value);
  if (read.ec != std::errc() || read.ptr != end)
    fail(ErrorCode::invalid_argument, "{} has {}, which is not a number", quote(output),
         quote(word.substr(0, 80)));
  return value;
}

std::vector<Expected> read_expected(std::string_view bytes, const NamedTensors& outputs) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    fail(ErrorCode::invalid_argument, "it is in UTF-16; save it as UTF-8");
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  std::istringstream text{std::string(bytes)};
  std::vector<Expected> all;
  for (std::string line; std::getline(text >> std::ws, line);) {
    const std::string name = find_output(line, outputs);
    const Tensor& output = outputs.at(name);
    std::istringstream heading(line.substr(name.size()));
    std::vector<double> sizes;
    for (const double rank = read_number(heading, name); length(sizes) < rank;)
      sizes.push_back(read_number(heading, name));
    if (!std::ranges::equal(sizes, output.shape())) {
      fail(ErrorCode::invalid_argument, "it gives {} the shape {}, but the model gives it {}",
           quote(name), shape_text(sizes), shape_text(output.shape()));
    }
    all.push_back({name, std::vector<double>(output.count())});
    std::ranges::generate(all.back().values, [&] { return read_number(text, name); });
  }
  if (all.empty()) fail(ErrorCode::invalid_argument, "it has no outputs");
  return all;
}

/// The mean relative error of the elements that are not close. Infinite if one is not finite.
double bias_of(const std::vector<double>& values, const std::vector<double>& expected) {
  double sum = 0;
  int64_t count = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i]) || !std::isfinite(expected[i])) return INFINITY;
    const double error = std::abs(values[i] - expected[i]);
    const double size = std::abs(expected[i]);
    if (error <= 1e-8 + 1e-5 * size || (size < FLT_EPSILON && error <= 1e-5)) continue;
    sum += size < FLT_EPSILON ? error : error / size;
    ++count;
  }
  return count == 0 ? 0 : sum / static_cast<double>(count);
}

bool test_bias(const NamedTensors& outputs, const std::vector<Expected>& all, double most_percent) {
  say("================ Comparing Output data ================");
  double mean = 0;
  for (const Expected& expected : all) {
    const double percent = 100 * bias_of(to_reals(outputs.at(expected.name)), expected.values);
    say("Mean bias of node/tensor {} : {:g}%", plain_text(expected.name), percent);
    mean += percent / length(all);
  }
  say("Mean bias of all nodes/tensors: {:g}%", mean);
  say("{:=<55}", "");
  if (mean > most_percent) say("Mean bias of all nodes/tensors is too big: {:g}", mean);
  return mean <= most_percent;
}

/// MindSpore Lite calls the similarity a distance, though 1 is the best.
bool test_cosine(const NamedTensors& outputs, const std::vector<Expected>& all, double least) {
  double sum = 0;
  for (const Expected& expected : all) {
    const Tensor& output = outputs.at(expected.name);
    const double cosine =
        measure(output, Tensor(output.shape(), expected.values), {}, false).cosine;
    say("Mean cosine distance of node/tensor {} : {:g}%", plain_text(expected.name), 100 * cosine);
    sum += cosine;
  }
  const double mean = sum / length(all);
  say("Cosine distance of all nodes/tensors: {:.15g}", mean);
  say("{:=<55}", "");
  if (mean < least) say("Mean cosine distance of all nodes/tensors is too small: {:.15g}", mean);
  return mean >= least;
}

}  // namespace

bool test_accuracy(const NamedTensors& outputs, const std::string& path, double most_percent,
                   std::optional<double> least_cosine) {
  const SharedBytes file = read_file(path);
  const auto all =
      with_place([&] { return quote(path); }, [&] { return read_expected(file.view, outputs); });
  return test_bias(outputs, all, most_percent) &&
         (!least_cosine || test_cosine(outputs, all, *least_cosine));
}

}  // namespace taut::tools
