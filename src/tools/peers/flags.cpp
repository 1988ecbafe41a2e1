#include "tools/peers/flags.h"

#include <strings.h>

#include <charconv>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/lists.h"
#include "base/log.h"

namespace taut::tools {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  bool is_quoted = false;
  for (const char letter : text) {
    if (letter == '\'') is_quoted = !is_quoted;
    letter == separator && !is_quoted ? parts.push_back({}) : parts.back().push_back(letter);
  }
  std::erase(parts, "");
  return parts;
}

double parse_real(std::string_view text, const std::string& flag) {
  double value = 0;
  const auto read = std::from_chars(text.begin(), text.end(), value);
  if (read.ec != std::errc() || read.ptr != text.end() || !std::isfinite(value))
    fail(ErrorCode::invalid_argument, "--{} needs a number, but has {}", flag, quote(text));
  return value;
}

void expect_one_of(const std::string& flag, const std::string& value, std::string_view choices) {
  if (value.empty() || contains(split(choices, ' '), value)) return;
  fail(ErrorCode::invalid_argument, "--{} has {}; use one of: {}", flag, quote(value), choices);
}

Flags::Flags(const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    if (argument == "-h") {
      given_.push_back({"help", {}});
      continue;
    }
    if (!argument.starts_with("--"))
      fail(ErrorCode::invalid_argument, "{} is not a flag; write --name=value", quote(argument));
    const std::size_t equals = std::min(argument.find('='), argument.size());
    given_.push_back({argument.substr(2, equals - 2), {}});
    if (equals < argument.size()) given_.back().value = argument.substr(equals + 1);
  }
}

bool Flags::has(const std::string& name) {
  known_.insert(name);
  return std::ranges::count(given_, name, &Given::name) > 0;
}

std::vector<std::string> Flags::all(const std::string& name) {
  known_.insert(name);
  std::vector<std::string> values;
  for (const Given& flag : given_) {
    if (flag.name != name) continue;
    if (!flag.value) fail(ErrorCode::invalid_argument, "--{0} needs a value: --{0}=...", name);
    values.push_back(*flag.value);
  }
  return values;
}

std::string Flags::text(const std::string& name) {
  const std::vector<std::string> values = all(name);
  return values.empty() ? "" : values.back();
}

std::string Flags::optional_text(const std::string& name) {
  known_.insert(name);
  std::string value;
  for (const Given& flag : given_) {
    if (flag.name == name) value = flag.value.value_or("");
  }
  return value;
}

std::string Flags::choice(const std::string& name, std::string_view choices) {
  std::string value = text(name);
  expect_one_of(name, value, choices);
  return value;
}

std::vector<std::string> Flags::list(const std::string& name) {
  return split(join(all(name), ","), ',');
}

std::optional<double> Flags::real(const std::string& name) {
  return all(name).empty() ? std::nullopt : std::optional(parse_real(text(name), name));
}

std::optional<int> Flags::integer(const std::string& name) {
  const std::optional<double> value = real(name);
  if (!value) return std::nullopt;
  if (*value < 0 || *value > 1e9 || *value != std::floor(*value))
    fail(ErrorCode::invalid_argument, "--{} needs a count, but has {}", name, quote(text(name)));
  return static_cast<int>(*value);
}

bool Flags::is_on(const std::string& name) {
  known_.insert(name);
  bool is_on = false;
  for (const Given& flag : given_) {
    if (flag.name != name) continue;
    const std::string value = flag.value.value_or("true");
    is_on = value == "true" || value == "1";
    if (!is_on && value != "false" && value != "0")
      fail(ErrorCode::invalid_argument, "--{} is true or false, not {}", name, quote(value));
  }
  return is_on;
}

bool Flags::is_any_on(std::string_view names) {
  // Each is read, so that each becomes known.
  return std::ranges::count_if(split(names, ' '),
                               [&](const std::string& name) { return is_on(name); }) > 0;
}

std::vector<Flags> Flags::groups(const std::string& leader, std::string_view members) {
  const std::vector<std::string> names = split(members, ' ');
  known_.insert(names.begin(), names.end());
  if (!has(leader)) return {*this};
  std::map<int, Flags> numbered;
  Flags* current = nullptr;
  for (const Given& flag : given_) {
    if (flag.name == leader) {
      Flags group(std::vector<std::string>{});
      group.given_ = {flag};
      const int number = group.integer(leader).value_or(0);
      if (numbered.contains(number))
        fail(ErrorCode::invalid_argument, "--{}={} is given twice", leader, number);
      current = &numbered.emplace(number, std::move(group)).first->second;
    } else if (contains(names, flag.name)) {
      if (current == nullptr)
        fail(ErrorCode::invalid_argument, "--{} must follow the --{}=N that it belongs to",
             flag.name, leader);
      current->given_.push_back(flag);
    }
  }
  std::vector<Flags> groups;
  for (auto& [number, group] : numbered) {
    if (number != length(groups))
      fail(ErrorCode::invalid_argument, "--{0}={1} is given, but not --{0}={2}", leader, number,
           groups.size());
    groups.push_back(std::move(group));
  }
  return groups;
}

void Flags::ignore(std::string_view names, std::string_view reason) {
  for (const std::string& name : split(names, ' ')) {
    if (has(name)) log(Severity::info, "--{} has no effect: {}", name, reason);
  }
}

void Flags::refuse(std::string_view names, std::string_view reason) {
  for (const std::string& name : split(names, ' ')) {
    if (has(name)) fail(ErrorCode::unsupported, "--{} is not supported: {}", name, reason);
  }
}

void Flags::expect_all_known() const {
  for (const Given& flag : given_) {
    if (known_.contains(flag.name)) continue;
    const auto alike = std::ranges::find_if(known_, [&](const std::string& name) {
      return strcasecmp(name.c_str(), flag.name.c_str()) == 0;
    });
    fail(ErrorCode::invalid_argument, "unknown flag {}; {}", quote("--" + flag.name),
         alike != known_.end() ? format("did you mean --{}?", *alike) : "see --help");
  }
}

}  // namespace taut::tools
