#include <unistd.h>

#include "base/error.h"
#include "base/lists.h"
#include "tools/commands.h"
#include "tools/python.h"

namespace taut::tools {
namespace {

constexpr const char* kServeScript = R"(
import sys
try:
    from taut.serve.__main__ import main
except ImportError:
    print(f"error: {sys.executable} lacks Taut's package: pip install 'taut[serve]', "
          "or set TAUT_PYTHON", file=sys.stderr)
    sys.exit(2)
sys.exit(main())
)";

}  // namespace

void serve(const std::vector<std::string>& arguments) {
  std::vector<std::string> command =
      concatenated({python_program(), "-c", kServeScript}, arguments);
  const std::vector<char*> words = argument_list(command);
  execvp(words[0], words.data());
  fail(ErrorCode::unsupported, "serving needs Python, but {} cannot be run; set TAUT_PYTHON",
       quote(command[0]));
}

}  // namespace taut::tools
