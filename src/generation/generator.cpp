// The public classes.
#include "base/lists.h"
#include "generation/session.h"

namespace taut {

Generation::Generation(std::shared_ptr<generation::Session> session)
    : session_(std::move(session)) {}
Generation::Generation(Generation&&) noexcept = default;
Generation& Generation::operator=(Generation&&) noexcept = default;
Generation::~Generation() = default;

std::optional<Tokens> Generation::next() {
  std::optional<Tokens> tokens = session_ ? session_->next() : std::nullopt;
  if (!tokens) session_.reset();  // another generation may now have its memory
  return tokens;
}

Generator::Generator(const std::string& path, const GeneratorConfig& config, Device device)
    : model_(std::make_shared<generation::LoadedModel>(generation::read_export_folder(path), config,
                                                       device)) {}

Generation Generator::start(const std::vector<Tokens>& prompts,
                            const GenerateOptions& options) const {
  const generation::Request request(*model_, prompts, options);
  std::shared_ptr<generation::Session> session = model_->borrow_session();
  session->begin(request, options);
  return Generation(std::move(session));
}

std::vector<Tokens> Generator::generate(const std::vector<Tokens>& prompts,
                                        const GenerateOptions& options) const {
  std::vector<Tokens> sequences(prompts.size());
  Generation generation = start(prompts, options);
  while (const std::optional<Tokens> tokens = generation.next()) {
    for (int i = 0; i < length(sequences); ++i) {
      if ((*tokens)[i] != Generation::kEnded) sequences[i].push_back((*tokens)[i]);
    }
  }
  return sequences;
}

Device Generator::device() const { return model_->device(); }

std::int64_t Generator::max_length() const { return *model_->config().max_length; }

}  // namespace taut
