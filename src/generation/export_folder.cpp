#include "generation/export_folder.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/lists.h"

namespace taut::generation {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// The folder's JSON files, which are asked in turn.
class ConfigFiles {
 public:
  explicit ConfigFiles(const fs::path& folder) {
    for (const char* name : {"generation_config.json", "genai_config.json", "config.json"}) {
      const fs::path path = folder / name;
      if (!is_present(path)) continue;
      try {
        files_.emplace_back(path, json::parse(read_file(path).view));
      } catch (const json::exception& error) {
        fail(ErrorCode::invalid_model, "{} is not JSON: {}", quote(path.string()), error.what());
      }
    }
  }

  /// The first value that is set, by its JSON pointers.
  template <class T>
  std::optional<T> find(std::initializer_list<const char*> pointers) const {
    for (const auto& [path, contents] : files_) {
      for (const char* text : pointers) {
        const json::json_pointer pointer(text);
        if (!contents.contains(pointer) || contents[pointer].is_null()) continue;
        try {
          const json& value = contents[pointer];
          const bool is_one_of_list = std::is_same_v<T, Tokens> && !value.is_array();
          return (is_one_of_list ? json::array({value}) : value).get<T>();
        } catch (const json::exception& error) {
          fail(ErrorCode::invalid_model, "{}, at {}: {}", quote(path.string()), text, error.what());
        }
      }
    }
    return std::nullopt;
  }

  Tokens tokens(std::initializer_list<const char*> pointers) const {
    return find<Tokens>(pointers).value_or(Tokens());
  }

 private:
  std::vector<std::pair<fs::path, json>> files_;
};

Settings read_settings(const ConfigFiles& files) {
  return {.stop_tokens = files.tokens({"/eos_token_id", "/model/eos_token_id"}),
          .first_tokens = concatenated(
              files.tokens({"/decoder_start_token_id", "/model/decoder_start_token_id"}),
              files.tokens({"/forced_bos_token_id"})),
          .suppressed = files.tokens({"/suppress_tokens"}),
          .suppressed_first = files.tokens({"/begin_suppress_tokens"}),
          .max_length = files.find<int64_t>({"/model/context_length", "/max_target_positions",
                                             "/max_position_embeddings", "/n_positions"}),
          .head_size = files.find<int64_t>({"/model/decoder/head_size"})};
}

/// The path of the first that is there, or an empty one.
std::string first_present(const fs::path& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!name.empty() && is_present(folder / name)) return folder / name;
  }
  return {};
}

}  // namespace

ExportFolder read_export_folder(const fs::path& path) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  const fs::path folder = is_folder ? path : path.parent_path();
  // Hubs keep the models in a folder of their own, and the settings beside that.
  const bool is_nested = fs::absolute(folder / "", ignored).parent_path().filename() == "onnx" &&
                         !is_present(folder / "config.json");
  const ConfigFiles files(is_nested ? folder / ".." : folder);
  const auto named = [&](const char* pointer) {
    return files.find<std::string>({pointer}).value_or("");
  };
  const std::vector<std::string> decoders{"decoder_model_merged.onnx",
                                          "decoder_with_past_model.onnx", "model.onnx"};
  ExportFolder found{.decoder = path, .settings = read_settings(files)};
  if (is_folder) {
    found.decoder =
        first_present(folder, concatenated({named("/model/decoder/filename")}, decoders));
    if (found.decoder.empty()) found.decoder = first_present(folder / "onnx", decoders);
    if (found.decoder.empty()) {
      fail(ErrorCode::io, "{} has none of {}; export a model with its caches, or name its file",
           quote(path.string()), join(decoders, ", "));
    }
  }
  const fs::path models = fs::path(found.decoder).parent_path();
  found.encoder = first_present(models, {named("/model/encoder/filename"), "encoder_model.onnx"});
  found.first_decoder = first_present(models, {"decoder_model.onnx"});
  found.takes_one_token =
      fs::path(found.decoder).filename().string().starts_with("decoder_with_past");
  return found;
}

}  // namespace taut::generation
