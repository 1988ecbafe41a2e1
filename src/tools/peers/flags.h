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

  /// Each time that it was given.
  std::vector<std::string> all(const std::string& name);
  /// The last of those, or else empty.
  std::string text(const std::string& name);
  /// The parts, between commas, of all of them.
  std::vector<std::string> list(const std::string& name);
  std::optional<double> real(const std::string& name);
  std::optional<int> integer(const std::string& name);
  /// It may be followed by =true or =false.
  bool is_on(const std::string& name);

  /// Notes that they do nothing, if they were given. `names` has spaces between them.
  void ignore(std::string_view names, std::string_view reason);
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

}  // namespace taut::tools
