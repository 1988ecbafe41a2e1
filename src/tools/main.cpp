#include <taut/error.h>

#include <filesystem>

#include "tools/command_line.h"
#include "tools/commands.h"
#include "tools/console.h"

namespace taut::tools {
namespace {

/// The program stands in for another tool if it has that tool's name, or its first argument does.
ExitStatus carry_out(int argc, char** argv) {
  for (int position = 0; position < std::min(argc, 2); ++position) {
    const std::string name =
        position == 0 ? std::filesystem::path(argv[0]).filename().string() : argv[1];
    const std::vector<std::string> rest(argv + position + 1, argv + argc);
    if (name == "serve" && position == 1) serve(rest);
    if (name == "benchmark") return benchmark(rest) ? kDone : kDiffers;
    if (name == "trtexec") return trtexec(rest) ? kDone : kDiffers;
  }
  return dispatch(argc, argv);
}

}  // namespace
}  // namespace taut::tools

int main(int argc, char** argv) {
  using namespace taut;
  using namespace taut::tools;
  try {
    show_log_from(Severity::info);
    return carry_out(argc, argv);
  } catch (const Error& error) {
    report_error(error.what());
    const ErrorCode code = error.code();
    return code == ErrorCode::out_of_memory || code == ErrorCode::device_fault ||
                   code == ErrorCode::internal
               ? kFault
               : kRefused;
  } catch (const std::bad_alloc&) {
    report_error("there is no more host memory");
    return kFault;
  } catch (const std::exception& error) {
    report_error(error.what());
    return kFault;
  }
}
