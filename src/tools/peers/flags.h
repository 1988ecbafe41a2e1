// Command lines of the form `--name=value --switch`, which other tools have.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace taut::tools {

/// A flag that nothing has asked for by the time of `expect_all_known` is unknown.
class Flags {
 public:
  explicit Flags(const std::vector<std::string>& arguments);

  /// With or without a value.
  bool has(const std::string& name);
  /// Each time that it was given.
  std::vector<std::string> all(const std::string& name);
  /// The last of those, or else empty.
  std::string text(const std::string& name);
  /// The same, of a flag that needs no value.
  std::string optional_text(const std::string& name);
  /// The same as `text`, but it must be among `choices`, which has spaces between them.
  std::string choice(const std::string& name, std::string_view choices);
  /// The parts, between commas, of all of them.
  std::vector<std::string> list(const std::string& name);
  std::optional<double> real(const std::string& name);
  std::optional<int> integer(const std::string& name);
  /// It may be followed by =true or =false.
  bool is_on(const std::string& name);
  /// `names` has spaces between them, here and below.
  bool is_any_on(std::string_view names);
  /// Group N has those of `members` that follow `--leader=N`, up to the next leader. The numbers
  /// must start at 0 and leave none out. With no leader, there is one group.
  std::vector<Flags> groups(const std::string& leader, std::string_view members);

  /// Notes that they do nothing, if they were given.
  void ignore(std::string_view names, std::string_view reason);
  /// Throws if one was given.
  void refuse(std::string_view names, std::string_view reason);
  void expect_all_known() const;

 private:
  struct Given {
    std::string name;
    std::optional<std::string> value;
  };

  std::vector<Given> given_;
  std::set<std::string> known_;
};

/// Not within single quotes. Empty parts are left out.
std::vector<std::string> split(std::string_view text, char separator);
double parse_real(std::string_view text, const std::string& flag);
/// An empty value passes.
void expect_one_of(const std::string& flag, const std::string& value, std::string_view choices);

}  // namespace taut::tools
