// It alone sees CLI11, which is slow to compile.
#include "tools/command_line.h"

#include <taut/runtime.h>

#include <CLI/CLI.hpp>

#include "base/lists.h"
#include "tools/commands.h"
#include "tools/console.h"
#include "tools/destinations.h"

namespace taut::tools {
namespace {

CLI::App* add_command(CLI::App& app, const char* name, const char* summary, Options& options,
                      const std::function<void(const Options&)>& body) {
  CLI::App* command = app.add_subcommand(name, summary)->callback([&options, body] {
    check_destinations(options);
    for (const std::string& library : options.plugins) load_plugins(library);
    body(options);
  });
  command->add_option("file", options.file, "A model (.onnx or .ms) or a plan")
      ->required()
      ->type_name("MODEL|PLAN");
  command->add_option("--plugin", options.plugins, "A library of custom operators, which is run")
      ->type_name("LIB")
      ->allow_extra_args(false);
  command->add_flag_callback(
      "-v,--verbose", [] { show_log_from(Severity::verbose); },
      "Show passes, candidates and their times");
  return command;
}

void add_quantization_options(CLI::App* command, BuildOptions& build) {
  CalibrationOptions& calibration = build.calibration;
  command
      ->add_option("--calibrate", calibration.data,
                   "For fp16, int8 and fp8: typical inputs, as .npz files")
      ->type_name("DIR|FILE.npz");
  command->add_option("--calibration-method", calibration.method,
                      "max (the default), percentile or entropy");
  command->add_option("--calibration-percentile", calibration.percentile,
                      "What the percentile method keeps (default: 99.99)");
  command->add_flag("--no-smoothing", calibration.no_smoothing,
                    "Give the channels of an int8 matmul's input one scale");
  command
      ->add_option("--calibration-cache", calibration.cache,
                   "Written with --calibrate, and read without it")
      ->type_name("FILE");
  command->add_option("--max-error", calibration.max_error,
                      "Keep enough layers in fp16 to hold the outputs' relative error under this");
  command->add_option("--weights", build.weights,
                      "int8 or int4: pack only the weights, with no data");
}

void add_build_options(CLI::App* command, BuildOptions& build) {
  command->add_option("--device", build.device, "auto (the default), cpu, cuda or cuda:N");
  command->add_option("--precision", build.precision,
                      "fp32 (the default), tf32, fp16, bf16, int8 or fp8");
  add_quantization_options(command, build);
  command->add_option("--io-precision", build.io_precision,
                      "The type of floating-point inputs and outputs: fp16, bf16 or fp32");
  command
      ->add_option("--shape", build.shapes,
                   "An input's shape, or its range; once for each input, and with @1, @2, ... for "
                   "further profiles")
      ->type_name("NAME=SHAPE|NAME=MIN..OPT..MAX")
      ->allow_extra_args(false);
  command->add_option("--state", build.states, "An output that lives in an input's memory")
      ->type_name("OUTPUT=INPUT")
      ->allow_extra_args(false);
  command
      ->add_option("--mark", build.marks.marked, "A tensor to give in place of the model's outputs")
      ->type_name("TENSOR")
      ->allow_extra_args(false);
  command->add_flag("--mark-all", build.marks.marks_all, "Make every node's results outputs");
  command->add_option("--unmark", build.marks.unmarked, "A tensor to leave out of the outputs")
      ->type_name("TENSOR")
      ->allow_extra_args(false);
  command
      ->add_option("--ranks", build.ranks, "How many processes run a model's collectives together")
      ->check(CLI::PositiveNumber);
  command->add_flag(
      "--zero-padded-outputs", build.zero_padded_outputs,
      "Give 0 for the tokens that the attention mask hides, so that they can be skipped");
  command->add_flag("--refittable", build.refittable, "Let `taut refit` replace the weights");
  command->add_option("--effort", build.effort,
                      "Of tuning: quick, normal (the default) or thorough");
  command
      ->add_option("--workspace-limit", build.workspace_limit,
                   "The most that a library or a plugin may use in a step, such as 16MiB")
      ->transform(CLI::AsSizeValue(true).description(""))
      ->type_name("BYTES");
  command
      ->add_option("--node-precision", build.node_precisions,
                   "In a plan of 16 or 8 bits, the precision of the nodes with such names")
      ->type_name("PATTERN=PRECISION")
      ->allow_extra_args(false);
  command->add_flag("--no-vendor-libraries", build.no_vendor_libraries,
                    "Use no cuBLASLt, cuDNN or oneDNN, so that a GPU plan needs only the driver");
  command->add_flag("--no-hopper-kernels", build.no_hopper_kernels,
                    "Use only the kernels that every GPU has");
  command->add_option("--threads", build.threads, "Threads on the CPU (default: one a core)")
      ->check(CLI::PositiveNumber);
  command
      ->add_option("--timing-cache", build.timing_cache,
                   "Where tuning results are kept (default: ~/.cache/taut)")
      ->type_name("DIR");
  command->add_flag("--no-timing-cache", build.no_timing_cache, "Tune everything, and keep nothing")
      ->excludes("--timing-cache");
}

void add_run_options(CLI::App* command, Options& options) {
  add_build_options(command, options.build);
  command
      ->add_option("--inputs", options.inputs.bundle,
                   "The inputs by name, or a folder of input_K.pb")
      ->type_name("FILE.npz|DIR");
  command->add_option("--input", options.inputs.single, "One input")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  command->add_option("--seed", options.inputs.seed,
                      "Of the random inputs that are used when none are given");
  command
      ->add_option_function<std::string>(
          "--weight-budget",
          [&](const std::string& text) { options.weight_budget = WeightBudget::parse(text); },
          "How much of the GPU's memory the weights may take; the rest are streamed from the host")
      ->type_name("25%|2GiB|auto");
}

void add_output_options(CLI::App* command, Options& options) {
  command->add_option("--outputs", options.outputs, "Where to write the outputs")
      ->type_name("FILE.npz|DIR");
  command->add_flag("--nvtx", options.nvtx, "Mark runs and steps with NVTX ranges, for Nsight");
}

void add_run_command(CLI::App& app, Options& options) {
  CLI::App* command = add_command(app, "run", "Run once and show the outputs", options, run);
  add_run_options(command, options);
  add_output_options(command, options);
  command->add_option("--watch", options.watched, "Show an inner tensor too, and change no kernel")
      ->type_name("TENSOR")
      ->allow_extra_args(false);
  command->add_flag("--watch-all", options.watches_all, "The same, for all that the plan stores")
      ->excludes("--watch");
}

void add_bench_command(CLI::App& app, Options& options) {
  CLI::App* command = add_command(app, "bench", "Measure latency and throughput", options, bench);
  add_run_options(command, options);
  add_output_options(command, options);
  LoadOptions& load = options.load;
  command->add_option("--warm-up", load.warm_up_milliseconds, "Before queries count (default: 50)")
      ->type_name("MS");
  command
      ->add_option("--duration", load.duration_seconds,
                   "Send queries for at least this long (default: 0.5)")
      ->type_name("SECONDS");
  command->add_option("--iterations", load.iterations,
                      "And at least this many on each stream (default: 10)");
  command->add_option("--streams", load.streams, "Contexts that run at once (default: 1)");
  command->add_flag("--transfers", load.transfers, "Copy the inputs and outputs in each query");
  command->add_option("--percentile", load.percentiles, "Those to show (default: 90,95,99)")
      ->delimiter(',')
      ->allow_extra_args(false);
  command->add_flag("--no-cuda-graphs", options.no_cuda_graphs, "Launch each kernel by itself");
  command->add_flag("--profile", options.profile, "Show each step's time beside its floor");
  command->add_option("--json", options.json, "Write the figures to a file too")->type_name("FILE");
  command->add_option("--trace", options.trace, "Write the queries and steps for Perfetto")
      ->type_name("FILE.json");
}

void add_inspect_command(CLI::App& app, Options& options) {
  CLI::App* command = add_command(app, "inspect", "Describe a model or a plan", options, inspect);
  command->get_option("file")->required(false);
  command->add_flag("--operators", options.operators, "List the ONNX operators that Taut has")
      ->excludes("file");
  command->add_flag("--graph", options.graph, "Print the graph as text instead");
  command->add_flag("--partition", options.partition, "Show what a framework could hand to Taut")
      ->excludes("--graph", "--operators");
  CLI::Option* html =
      command->add_option("--html", options.html, "Run it, and write a page about its steps")
          ->type_name("FILE")
          ->excludes("--graph", "--operators", "--partition");
  CLI::Option* target =
      command
          ->add_option("--target", options.build.targets,
                       "Show the steps and estimated times for a list such as sm_80,sm_90")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->excludes("--graph", "--operators", "--partition", "--html");
  const int own = length(command->get_options());
  add_run_options(command, options);
  auto borrowed = sublist(command->get_options(), own, length(command->get_options()));
  std::erase(borrowed, command->get_option("--shape"));
  for (CLI::Option* option : borrowed) option->group("With --html or --target");
  for (const char* name : {"--device", "--inputs", "--input", "--seed", "--weight-budget"})
    command->get_option(name)->group("With --html")->needs(html);
  command->parse_complete_callback([=] {
    for (const CLI::Option* option : borrowed) {
      if (*option && !*html && !*target)
        throw CLI::RequiresError(option->get_name(), "--html or --target");
    }
  });
}

void add_baseline_options(CLI::App* command, Options& options) {
  add_run_options(command, options);
  CompareOptions& compare = options.compare;
  command->add_option("--against", compare.against,
                      "cpu, cuda, reference, onnxruntime, saved outputs, or another model or plan");
  command->add_option("--against-precision", compare.against_precision,
                      "That of the other side (default: fp32)");
  Tolerances& tolerances = compare.tolerances;
  command->add_option("--atol", tolerances.absolute, "An element may be off by this");
  command->add_option("--rtol", tolerances.relative, "Or by this share of its value");
  command->add_option("--l2", tolerances.l2,
                      "The most relative L2 error (default: what suits the precision)");
  command->add_option("--cosine", tolerances.cosine, "The least cosine similarity");
}

void add_accuracy_commands(CLI::App& app, Options& options, ExitStatus& status) {
  CLI::App* command =
      add_command(app, "compare", "Check the results, and find where they go wrong", options,
                  [&status](const Options& given) { status = compare(given) ? kDone : kDiffers; });
  add_baseline_options(command, options);
  add_output_options(command, options);
  command->add_flag("--layers", options.compare.layers, "Show every tensor that the plan stores");
  command->add_flag("--fix", options.compare.fix, "Find a few nodes to keep in fp32");
  command->add_option("--json", options.json, "Write the findings to a file too")
      ->type_name("FILE");
  command->add_option("--html", options.html, "Write inspect's page, with the error of each layer")
      ->type_name("FILE");

  command = add_command(app, "reduce", "Shrink a model whose results are wrong", options, reduce);
  command->get_option("file")->description("An ONNX model")->type_name("MODEL");
  command
      ->add_option("-o,--output", options.destination, "The model to write, with an .npz beside it")
      ->required()
      ->type_name("FILE.onnx");
  add_baseline_options(command, options);
}

void add_plan_options(CLI::App* command, Options& options) {
  command->add_option("-o,--output", options.destination, "The plan to write")
      ->required()
      ->type_name("PLAN");
  command->add_flag("--strip-weights", options.strips_weights,
                    "Leave out the weights that `taut refit` can put in");
}

void add_cache_command(CLI::App& app, Options& options) {
  CLI::App* merge = app.add_subcommand("cache", "Work with timing caches")
                        ->require_subcommand(1)
                        ->add_subcommand("merge", "Copy the entries of timing caches into another")
                        ->callback([&options] { merge_caches(options); });
  merge->add_option("from", options.caches, "The caches to read")->required()->type_name("DIR");
  merge
      ->add_option("--into", options.build.timing_cache,
                   "The one to add to (default: ~/.cache/taut)")
      ->type_name("DIR");
}

void add_devices_command(CLI::App& app, Options& options, ExitStatus& status) {
  CLI::App* command = app.add_subcommand("devices", "List the devices, and what each is fast at");
  CLI::Option* check =
      command->add_flag("--check")->description("Run every kernel family against the reference");
  command->add_option("--device", options.build.device, "auto (the default), cpu, cuda or cuda:N")
      ->needs(check);
  command
      ->add_option("--target", options.build.targets,
                   "Only compile the kernels, for an architecture such as sm_86")
      ->expected(1)
      ->needs(check)
      ->excludes("--device");
  command
      ->add_flag("--no-vendor-libraries", options.build.no_vendor_libraries,
                 "Leave out cuBLASLt, cuDNN and oneDNN")
      ->needs(check);
  command->callback([&options, &status, check] {
    if (check->count() == 0) return devices();
    if (!check_device(options.build)) status = kDiffers;
  });
}

}  // namespace

ExitStatus dispatch(int argc, char** argv) {
  CLI::App app("Taut turns a trained network into a tuned plan, and runs it.", "taut");
  app.set_version_flag("--version", version());
  app.require_subcommand(1);
  Options options;
  ExitStatus status = kDone;

  CLI::App* command = add_command(
      app, "build", "Make a plan from a model, or add a device's code to a plan", options, build);
  add_plan_options(command, options);
  add_build_options(command, options.build);
  command
      ->add_option("--target", options.build.targets,
                   "Build for a list such as sm_80,sm_90,cpu without timing on a device")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->excludes("--device");

  command = add_command(app, "refit", "Replace the weights of a refittable plan", options, refit);
  command->get_option("file")->description("A plan")->type_name("PLAN");
  command
      ->add_option("weights", options.weights_path,
                   "A model with the same layers, or weights by name")
      ->type_name("MODEL|FILE.npz");
  add_plan_options(command, options);

  add_run_command(app, options);
  add_bench_command(app, options);
  add_inspect_command(app, options);
  add_accuracy_commands(app, options, status);
  // These three are here for --help: their command lines go past CLI11.
  app.add_subcommand("serve", "Serve a plan over HTTP, with replicas and batching");
  app.add_subcommand("trtexec", "Take the command line of TensorRT's trtexec");
  app.add_subcommand("benchmark", "Take the command line of MindSpore Lite's benchmark");
  add_cache_command(app, options);
  add_devices_command(app, options, status);

  try {
    app.parse(argc, argv);
    return status;
  } catch (const CLI::Success& request) {
    app.exit(request);
    return kDone;
  } catch (const CLI::ParseError& error) {
    report_error(std::string(error.what()) + "; see taut --help");
    return kRefused;
  }
}

}  // namespace taut::tools
