#include "tools/accuracy/report.h"

#include "base/element.h"
#include "tools/console.h"

namespace taut::tools {
namespace {

std::string explain(const Difference& difference) {
  if (!difference.mismatch.empty()) return difference.mismatch;
  if (difference.not_finite > 0) {
    return format("{} of {} values are infinite or NaN on one side", difference.not_finite,
                  difference.count);
  }
  if (difference.beyond > 0)
    return format("{} of {} values are off", difference.beyond, difference.count);
  return format("relative L2 {:.3g}, cosine {:.6f}", difference.l2, difference.cosine);
}

bool is_stored_as_fp16(const Finding& finding, const plan::Program& program) {
  const plan::Task& task = program.tasks[finding.step];
  const auto stored = std::ranges::find(task.watchables, finding.tensor, &ir::Watchable::name);
  return program.buffers[task.writes[stored->result]].type.element == DataType::float16;
}

void say_culprit(std::string_view title, const Finding& finding, const plan::Program& program) {
  constexpr double kLargestHalf = 65504;
  say("\n{} is {}: {}", title, quote(finding.tensor), explain(finding.difference));
  if (!finding.node.empty())
    say("  It comes from node {} ({}).", quote(finding.node), plain_text(finding.type));
  if (finding.step < 0) return;
  if (finding.difference.magnitude > kLargestHalf && is_stored_as_fp16(finding, program)) {
    say("  It should reach {:.3g}, but is stored in fp16, which ends at {}.",
        finding.difference.magnitude, kLargestHalf);
  }
  const plan::Task& task = program.tasks[finding.step];
  say("  Step {} ({}) computes it, from {}", finding.step, task.operations,
      join(transformed(task.origins, quote), " "));
}

template <class Predicate>
const Finding* first(const Findings& layers, const Predicate& is_it) {
  const auto found = std::ranges::find_if(layers, is_it, &Finding::difference);
  return found != layers.end() ? &*found : nullptr;
}

}  // namespace

void say_findings(std::string_view kind, const Findings& findings) {
  say("{:7} {:>9} {:>9} {:>9} {:>9}  {}", "", "absolute", "relative", "L2", "cosine", kind);
  for (const Finding& finding : findings) {
    const Difference& difference = finding.difference;
    const bool is_measured = difference.mismatch.empty() && difference.not_finite == 0;
    const std::string measures =
        is_measured ? format("{:9.2e} {:9.2e} {:9.2e} {:9.6f}", difference.absolute,
                             difference.relative, difference.l2, difference.cosine)
                    : "";
    say("{:7} {:39}  {}{}", difference.agrees ? "agrees" : "DIFFERS", measures,
        quote(finding.tensor),
        is_measured && difference.beyond == 0 ? "" : ": " + explain(difference));
  }
}

const Finding* first_diverging(const Findings& layers) {
  return first(layers, [](const Difference& difference) { return !difference.agrees; });
}

const Finding* first_not_finite(const Findings& layers) {
  return first(layers, [](const Difference& difference) { return difference.not_finite > 0; });
}

void say_culprits(const Findings& layers, const plan::Program& program) {
  const Finding* diverging = first_diverging(layers);
  const Finding* not_finite = first_not_finite(layers);
  if (diverging != nullptr) say_culprit("The first tensor that diverges", *diverging, program);
  if (not_finite != nullptr && not_finite != diverging)
    say_culprit("The first that is not finite", *not_finite, program);
}

Json to_json(const Findings& findings) {
  return transformed(findings, [](const Finding& finding) {
    const Difference& difference = finding.difference;
    Json entry{{"tensor", finding.tensor},
               {"agrees", difference.agrees},
               {"absolute", difference.absolute},
               {"relative", difference.relative},
               {"l2", difference.l2},
               {"cosine", difference.cosine},
               {"count", difference.count},
               {"not_finite", difference.not_finite},
               {"beyond", difference.beyond}};
    if (!difference.mismatch.empty()) entry["mismatch"] = difference.mismatch;
    if (!finding.node.empty()) entry["node"] = finding.node;
    if (finding.step >= 0) entry["step"] = finding.step;
    return entry;
  });
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains(std::string_view("/._-=:,+"), letter);
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  const bool has_controls = plain_text(text) != text;
  std::string word = has_controls ? "$'" : "'";
  for (const char letter : text) {
    if (has_controls && (std::iscntrl(static_cast<unsigned char>(letter)) != 0 || letter == '\\' ||
                         letter == '\'')) {
      word += format("\\x{:02x}", static_cast<int>(letter));
    } else {
      word += letter == '\'' ? "'\\''" : std::string(1, letter);
    }
  }
  return word + "'";
}

}  // namespace taut::tools
