#include "tools/accuracy/onnx_runtime.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/scratch_folder.h"
#include "onnx/partition/pieces.h"
#include "tools/python.h"

namespace taut::tools {
namespace {

constexpr std::string_view kScript = R"(
import os, pathlib, sys, zipfile

def main(model, here):
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.path.dirname(model))
    contents = pathlib.Path(model).read_bytes() + (here / "outputs.pb").read_bytes()
    session = onnxruntime.InferenceSession(contents, options, ["CPUExecutionProvider"])
    values = session.run(None, dict(np.load(here / "inputs.npz")))
    with zipfile.ZipFile(here / "results.npz", "w") as archive:
        for output, value in zip(session.get_outputs(), values):
            if isinstance(value, np.ndarray):
                with archive.open(output.name + ".npy", "w", force_zip64=True) as file:
                    np.save(file, value)

here = pathlib.Path(__file__).parent
try:
    main(os.path.abspath(sys.argv[1]), here)
except Exception as error:
    (here / "error.txt").write_text(str(error).strip(), "utf-8", "replace")
    sys.exit(1)
)";

/// Whether it could be started, and ended well.
bool call(std::vector<std::string> command) {
  const std::vector<char*> arguments = argument_list(command);
  pid_t child = 0;
  int status = 0;
  return posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

NamedTensors run_onnx_runtime(const std::string& model, const NamedTensors& inputs,
                              const std::vector<std::string>& names) {
  const ScratchFolder folder;
  write_file(folder.file("run.py"), {kScript});
  write_file(folder.file("outputs.pb"), {onnx::further_outputs(read_file(model).view, names)});
  write_npz(folder.file("inputs.npz"), inputs);
  const std::string python = python_program();
  if (!call({python, folder.file("run.py"), model})) {
    const std::string message = folder.file("error.txt");
    fail(ErrorCode::unsupported,
         "ONNX Runtime did not run the model in {}: {}\n"
         "  set TAUT_PYTHON to a Python that has onnxruntime, or use another --against",
         quote(python),
         std::filesystem::exists(message) ? std::string(read_file(message).view)
                                          : "that program is missing or crashed");
  }
  NamedTensors results;
  for (const auto& [name, bytes] : read_npz(folder.file("results.npz")))
    results[name] = parse_npy(bytes);
  return results;
}

}  // namespace taut::tools
