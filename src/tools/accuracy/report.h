// Findings, for people and as JSON.
#pragma once

#include "base/json.h"
#include "tools/accuracy/comparison.h"

namespace taut::tools {

void say_findings(std::string_view kind, const Findings& findings);
/// The first tensor that diverges, and the first that is not finite.
void say_culprits(const Findings& layers, const plan::Program& program);

/// Null if there is none.
const Finding* first_diverging(const Findings& layers);
const Finding* first_not_finite(const Findings& layers);

Json to_json(const Findings& findings);

/// In quotes, if a shell would need them.
std::string shell_word(const std::string& text);

}  // namespace taut::tools
