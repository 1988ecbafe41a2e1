#include "generation/decoder.h"

#include "base/error.h"
#include "base/lists.h"
#include "generation/model_edits.h"

namespace taut::generation {
namespace {

constexpr int64_t kTypicalLength = 128;

template <class Port>
std::string quoted_names(const std::vector<Port>& ports) {
  constexpr int kMostShown = 8;
  const auto shown = transformed(sublist(ports, 0, std::min(length(ports), kMostShown)),
                                 [](const Port& port) { return quote(port.name); });
  return join(shown, ", ") + (length(ports) > kMostShown ? ", ..." : "");
}

std::optional<std::string_view> after_any(std::string_view name,
                                          std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return std::nullopt;
}

bool is_dynamic(const Size& size) {
  return !std::holds_alternative<int64_t>(size) || std::get<int64_t>(size) < 0;
}

class DecoderAdapter {
 public:
  DecoderAdapter(onnx::Model& model, const Settings& settings, GeneratorConfig& config)
      : model_(model), settings_(settings), config_(config), nodes_(model) {}

  DecoderPorts adapt(bool takes_one_token, const std::vector<std::string>& provided) {
    DecoderPorts ports{.names = config_.names, .takes_one_token = takes_one_token};
    name_token_sizes(ports);
    for (const State& state : find_caches(provided)) ports.caches.push_back(describe_cache(state));
    const auto growing = std::ranges::max_element(ports.caches, {}, &Cache::growing_axis);
    if (growing->growing_axis < 0) {
      fail(ErrorCode::unsupported,
           "no cache has a dynamic length; export the decoder with one, or run it with states");
    }
    ports.padding = choose_padding(ports);
    compute_inputs(*growing, ports.padding);
    keep_outputs(ports.padding);
    set_profiles(*growing, ports.takes_one_token);
    return ports;
  }

 private:
  Size batch_size() const { return config_.max_batch == 1 ? Size(int64_t{1}) : Size(kBatchSize); }

  void name_token_sizes(DecoderPorts& ports) {
    onnx::Input* tokens = find_input(model_, config_.names.tokens);
    if (tokens == nullptr || tokens->shape.size() != 2) {
      fail(ErrorCode::invalid_argument,
           "the decoder has no input {} of shape batch x tokens; set names.tokens to one of {}",
           quote(config_.names.tokens), quoted_names(model_.inputs));
    }
    exported_batch_ = tokens->shape[0];
    if (!is_dynamic(exported_batch_) &&
        (config_.max_batch > 1 || exported_batch_ != batch_size())) {
      fail(ErrorCode::invalid_argument,
           "the decoder was exported for a batch of {}; export it with a dynamic one",
           std::get<int64_t>(exported_batch_));
    }
    ports.takes_one_token = ports.takes_one_token || tokens->shape[1] == Size(int64_t{1});
    tokens->shape = {batch_size(), ports.takes_one_token ? Size(int64_t{1}) : Size("new")};
    tokens->has_exact_names = true;
  }

  const std::vector<State>& find_caches(const std::vector<std::string>& provided) {
    std::vector<State>& states = config_.build.states;
    if (!states.empty()) return states;
    for (const onnx::Input& input : model_.inputs) {
      for (const onnx::Output& output : model_.outputs) {
        if (is_output_of_cache(output.name, input.name) && !contains(provided, input.name))
          states.push_back({input.name, output.name});
      }
    }
    if (!states.empty()) return states;
    fail(ErrorCode::invalid_argument,
         "found no caches, such as an input \"past_key_values.0.key\" with an output "
         "\"present.0.key\"; export the decoder with them, or name each output and its input in "
         "`states`. Its inputs are {}, and its outputs {}",
         quoted_names(model_.inputs), quoted_names(model_.outputs));
  }

  /// Of a cache's dynamic sizes, one is the batch and one may grow. onnxruntime-genai also leaves
  /// the size of a head open.
  Cache describe_cache(const State& state) {
    onnx::Input* input = find_input(model_, state.input);
    if (input == nullptr) {
      fail(ErrorCode::invalid_argument, "a state names input {}, but the inputs are {}",
           quote(state.input), quoted_names(model_.inputs));
    }
    std::vector<Size>& sizes = input->shape;
    if (sizes.size() == 4 && is_dynamic(sizes[3]) && settings_.head_size)
      sizes[3] = *settings_.head_size;
    Axes open = axis_range(0, length(sizes));
    std::erase_if(open, [&](int axis) { return !is_dynamic(sizes[axis]); });
    Cache cache{state.input, {}};
    if (is_dynamic(exported_batch_) && !open.empty()) {
      const auto named = std::ranges::find(open, exported_batch_, [&](int i) { return sizes[i]; });
      cache.batch_axis = named != open.end() ? *named : open[0];
      sizes[cache.batch_axis] = batch_size();
      std::erase(open, cache.batch_axis);
    }
    if (open.size() > 1 || !input->has_rank) {
      fail(ErrorCode::unsupported,
           "cache {} has several dynamic sizes besides its batch; export it with only its length "
           "open, or keep genai_config.json beside the model",
           quote(state.input));
    }
    if (!open.empty()) sizes[cache.growing_axis = open[0]] = "past";
    input->has_exact_names = true;
    cache.shape = transformed(sizes, [&](const Size& size) {
      if (!is_dynamic(size)) return std::get<int64_t>(size);
      return size == Size(kBatchSize) ? config_.max_batch : *config_.max_length;
    });
    return cache;
  }

  /// GroupQueryAttention keeps a length for each sequence. Other models skip padding on the left,
  /// which is only right if they are told the positions.
  Padding choose_padding(const DecoderPorts& ports) {
    if (config_.max_batch == 1 || find_input(model_, config_.names.mask) == nullptr)
      return Padding::none;
    if (std::ranges::count(model_.nodes, "GroupQueryAttention", &onnx::Node::type) > 0)
      return ports.takes_one_token ? Padding::none : Padding::right;
    return find_input(model_, config_.names.positions) != nullptr ? Padding::left : Padding::none;
  }

  void compute_inputs(const Cache& growing, Padding padding) {
    const auto op = [&](const std::string& type, const auto&... inputs) {
      return nodes_.add(type, {inputs...});
    };
    const std::string zero = nodes_.integer(0);
    const std::string one = nodes_.integer(1);
    const std::string past = nodes_.size_of(growing.input, growing.growing_axis);
    const std::string total = op("Add", past, nodes_.size_of(config_.names.tokens, 1));
    const std::string steps = op("Range", past, total, one);
    const std::string keys = op("Range", zero, total, one);
    std::string positions = op("Expand", steps, op("Shape", config_.names.tokens));
    std::string mask;
    if (padding == Padding::none) {
      mask = nodes_.filled(1, nodes_.size_of(config_.names.tokens, 0), total);
    } else {
      model_.inputs.push_back({kPaddingInput, DataType::int64, {kBatchSize, int64_t{1}}});
      const bool is_left = padding == Padding::left;
      mask = is_left ? op("Not", op("Less", keys, kPaddingInput))
                     : op("Less", keys, op("Sub", total, kPaddingInput));
      // On the right, new tokens take the padding's place once the prompt is in.
      const std::string skipped =
          is_left ? kPaddingInput : op("Mul", kPaddingInput, op("Min", past, one));
      positions = op("Max", op("Sub", steps, skipped), zero);
    }
    nodes_.compute_input(config_.names.mask, mask);
    nodes_.compute_input(config_.names.positions, positions);
    nodes_.compute_input("cache_position", steps);
  }

  /// From [batch, token, feature], as [batch, 1, feature].
  std::string last_token_of(const std::string& tensor, Padding padding) {
    if (padding != Padding::right)
      return nodes_.add("Gather", {tensor, nodes_.integers({1}, {-1})}, {{"axis", int64_t{1}}});
    const std::string last = nodes_.add("Sub", {nodes_.size_of(tensor, 1), nodes_.integer(1)});
    const std::string own =
        nodes_.add("Max", {nodes_.add("Sub", {last, kPaddingInput}), nodes_.integer(0)});
    return nodes_.add("GatherND",
                      {tensor, nodes_.add("Reshape", {own, nodes_.integers({3}, {0, 1, 1})})},
                      {{"batch_dims", int64_t{1}}});
  }

  void keep_outputs(Padding padding) {
    const std::string& name = config_.names.logits;
    if (std::ranges::count(model_.outputs, name, &onnx::Output::name) == 0) {
      fail(ErrorCode::invalid_argument,
           "the decoder has no output {}; set names.logits to one of {}", quote(name),
           quoted_names(model_.outputs));
    }
    std::erase_if(model_.outputs, [&](const onnx::Output& output) {
      return output.name != name &&
             std::ranges::count(config_.build.states, output.name, &State::output) == 0;
    });
    std::string& logits = std::ranges::find(model_.outputs, name, &onnx::Output::name)->value;
    if (const std::string* hidden = find_hidden_states(model_, logits)) {
      const std::string last = last_token_of(std::string(*hidden), padding);
      *find_hidden_states(model_, logits) = last;  // the nodes have moved
    } else {
      logits = last_token_of(logits, padding);
    }
  }

  /// One is for prompts, and one for single tokens.
  void set_profiles(const Cache& growing, bool takes_one_token) {
    const int64_t most = *config_.max_length - 1;
    const int64_t typical = std::min(kTypicalLength, most);
    const auto profile = [&](const Shape& tokens, const Shape& past) {
      const Shape batches{1, config_.max_batch, config_.max_batch};
      const auto cache = [&](int i) {
        Shape shape = growing.shape;
        if (growing.batch_axis >= 0) shape[growing.batch_axis] = batches[i];
        shape[growing.growing_axis] = past[i];
        return shape;
      };
      return Profile{{config_.names.tokens,
                      {{batches[0], tokens[0]}, {batches[1], tokens[1]}, {batches[2], tokens[2]}}},
                     {growing.input, {cache(0), cache(1), cache(2)}}};
    };
    config_.build.profiles = {profile({1, 1, 1}, {0, typical, most})};
    if (!takes_one_token) config_.build.profiles.push_back(profile({1, typical, most}, {0, 0, 0}));
  }

  onnx::Model& model_;
  const Settings& settings_;
  GeneratorConfig& config_;
  NodeAdder nodes_;
  Size exported_batch_;
};

}  // namespace

bool is_output_of_cache(std::string_view output, std::string_view input) {
  const auto rest = after_any(input, {"past_key_values", "past"});
  return rest && rest == after_any(output, {"present_key_values", "present"});
}

DecoderPorts adapt_decoder(onnx::Model& model, const Settings& settings, bool takes_one_token,
                           const std::vector<std::string>& provided, GeneratorConfig& config) {
  return DecoderAdapter(model, settings, config).adapt(takes_one_token, provided);
}

}  // namespace taut::generation
