// The command line of MindSpore Lite's `benchmark`.
#include <filesystem>

#include "api/network_state.h"
#include "base/input_file.h"
#include "base/log.h"
#include "mindspore/model.h"
#include "tools/console.h"
#include "tools/peers/bias.h"
#include "tools/peers/flags.h"
#include "tools/peers/raw_inputs.h"
#include "tools/timing/statistics.h"
#include "tools/timing/steps.h"

namespace taut::tools {
namespace {

constexpr std::string_view kHelp =
    R"(Takes the flags of MindSpore Lite's benchmark, as --name=value.

  --modelFile          A .ms file, an ONNX model or a plan
  --device             CPU (the default) or GPU
  --enableFp16         true or false
  --numThreads         On the CPU (default: 2)
  --inDataFile         Raw files for the inputs in their order, with commas between (default: random)
  --inputShapes        Such as 1,32,32,3:1,10
  --inputShape         The same by name, such as "a:1,32;b:1,10"
  --warmUpLoopCount    Runs that are not timed (default: 3)
  --loopCount          Runs that are (default: 10)
  --timeProfiling      true: show the time of each step, and of each operator type
  --benchmarkDataFile  Expected outputs as text: test the accuracy instead of the time
  --accuracyThreshold  The most mean bias that passes, in percent (default: 0.5)
  --cosineDistanceThreshold
                       The least mean cosine similarity that passes, from -1 to 1 (default: any))";

struct Request {
  Options options;
  std::vector<std::string> input_files, shapes_by_position, shapes_by_name;
  std::string expected;
  double threshold;
  int warm_up_runs, runs;
  bool profiles;
  std::optional<double> least_cosine = {};
};

/// A value below -1 turns the test off.
std::optional<double> read_least_cosine(Flags& flags) {
  const std::optional<double> least = flags.real("cosineDistanceThreshold");
  if (least > 1) {
    fail(ErrorCode::invalid_argument, "--cosineDistanceThreshold is {}, but no cosine is above 1",
         *least);
  }
  if (!flags.has("benchmarkDataFile"))
    flags.ignore("cosineDistanceThreshold", "there is no --benchmarkDataFile to compare with");
  return least >= -1 ? least : std::nullopt;
}

Request read_request(Flags& flags) {
  Request request{{},
                  flags.list("inDataFile"),
                  split(flags.text("inputShapes"), ':'),
                  split(flags.text("inputShape"), ';'),
                  flags.text("benchmarkDataFile"),
                  flags.real("accuracyThreshold").value_or(0.5),
                  flags.integer("warmUpLoopCount").value_or(3),
                  flags.integer("loopCount").value_or(10),
                  flags.is_on("timeProfiling")};
  request.least_cosine = read_least_cosine(flags);
  Options& options = request.options;
  options.file = flags.text("modelFile");
  options.build.threads = flags.integer("numThreads").value_or(2);
  const bool is_half = flags.is_on("enableFp16");
  const std::string device = flags.text("device");
  flags.ignore("modelType", "a model and a plan are told apart by their contents");
  flags.ignore(
      "cpuBindMode cpuCoreList enableParallel interOpParallelNum enableSharedThreadPool "
      "threadNumLimitPerWorker threadNumRemainingPerWorker",
      "Taut places its own threads");
  if (flags.is_on("enableParallelPredict"))
    flags.refuse("enableParallelPredict", "time concurrent runs with `taut bench --streams`");
  flags.ignore("parallelNum parallelTaskNum workersNum", "there is one run at a time");
  flags.refuse("decryptKey cryptoLibPath", "Taut reads no encrypted models; decrypt it first");
  flags.ignore("benchmarkDataType", "each output is compared in its own type");
  flags.ignore("configFile perfProfiling perfEvent enableGLTexture delegateMode provider",
               "it belongs to MindSpore Lite's own runtime");
  flags.expect_all_known();

  if (options.file.empty()) fail(ErrorCode::invalid_argument, "--modelFile is missing; see --help");
  if (!device.empty() && device != "CPU" && device != "GPU")
    fail(ErrorCode::invalid_argument, "--device is {}; use CPU or GPU", quote(device));
  if (request.runs == 0) fail(ErrorCode::invalid_argument, "--loopCount must be at least 1");
  options.build.device = device == "GPU" ? "cuda" : "cpu";
  if (is_half && is_plan_file(options.file)) {
    log(Severity::info, "--enableFp16 has no effect: a plan keeps its precision");
  } else if (is_half) {
    options.build.precision = "fp16";
  }
  return request;
}

void expect_one_each(const std::vector<std::string>& given, const std::vector<TensorInfo>& inputs,
                     std::string_view flag) {
  if (given.empty() || given.size() == inputs.size()) return;
  const auto name = [](const TensorInfo& input) { return quote(input.name); };
  fail(ErrorCode::invalid_argument, "--{} has {} entries, but needs one for each input: {}", flag,
       given.size(), join(transformed(inputs, name), ", "));
}

/// MindSpore Lite resizes a model's inputs even where its file fixes their sizes.
void resize_inputs(Network& network, const Profile& profile) {
  onnx::Model model = NetworkAccess::model(network);
  for (onnx::Input& input : model.inputs) {
    const auto given = profile.find(input.name);
    if (given != profile.end() && given->second.opt.size() == input.shape.size())
      input.shape.assign(given->second.opt.begin(), given->second.opt.end());
  }
  network = NetworkAccess::make(std::move(model));
}

Workload prepare(Request& request) {
  Subject subject(request.options);
  const std::vector<TensorInfo> inputs = subject.inputs();
  expect_one_each(request.input_files, inputs, "inDataFile");
  std::vector<std::string> entries = request.shapes_by_name;
  if (entries.empty()) {
    expect_one_each(request.shapes_by_position, inputs, "inputShapes");
    for (const std::string& shape : request.shapes_by_position)
      entries.push_back(format("{}:{}", inputs[entries.size()].name, shape));
  }
  Profile profile;
  const char* flag = request.shapes_by_name.empty() ? "inputShapes" : "inputShape";
  for (const auto& [name, shape] : parse_shapes(entries, flag, inputs))
    profile[name] = ShapeRange::fixed(shape);
  if (mindspore::is_model(InputFile(request.options.file).read_start().view))
    resize_inputs(*subject.network(), profile);
  if (subject.network() != nullptr) complete(profile, inputs);
  subject.set_shapes(request.options.build.shapes = shape_arguments(profile));

  Workload workload = prepare_workload(subject, {}, request.options);
  for (int i = 0; i < length(request.input_files); ++i)
    load_raw(request.input_files[i], inputs[i].name, workload);
  return workload;
}

/// `rows` has the times of each call, by its title.
void say_table(std::string_view key, const std::map<std::string, std::vector<double>>& rows,
               int runs) {
  double total = 0;
  std::size_t width = key.size();
  for (const auto& [title, times] : rows) {
    total += Statistics(times).sum();
    width = std::max(width, title.size());
  }
  say("{:-<73}", "");
  say("{:<{}}\tavg(ms)   \tpercent   \tcalledTimes\topTotalTime", key, width);
  for (const auto& [title, times] : rows) {
    const double sum = Statistics(times).sum();
    say("{:<{}}\t{:<10f}\t{:<10f}\t{:<11}\t{:f}", title, width, sum / runs, sum / total,
        times.size(), sum);
  }
}

void say_profile(const Request& request, const Workload& workload) {
  BoundRun run(load_executable(workload), workload, context_options(request.options));
  std::map<std::string, std::vector<double>> by_name, by_type;
  for (const auto& [number, samples] : sample_steps(run, request.runs)) {
    const plan::Task& task = run.program().tasks[number];
    for (auto* times : {&by_name[plain_text(nodes_text(task))], &by_type[operator_type(task)]})
      *times = concatenated(std::move(*times), samples.milliseconds);
  }
  say_table("opName", by_name, request.runs);
  say_table("opType", by_type, request.runs);
  say("");
}

}  // namespace

bool benchmark(const std::vector<std::string>& arguments) {
  Flags flags(arguments);
  if (flags.is_on("help")) {
    say("{}", kHelp);
    return true;
  }
  Request request = read_request(flags);
  const Workload workload = prepare(request);
  Context context =
      Engine(workload.plan, workload.device).create_context(context_options(request.options));
  const auto run = [&] { return context.run({workload.inputs.begin(), workload.inputs.end()}); };
  const std::string model = std::filesystem::path(request.options.file).filename();

  bool passes = true;
  if (!request.expected.empty()) {
    passes = test_accuracy(run(), request.expected, request.threshold, request.least_cosine);
  } else {
    for (int i = 0; i < request.warm_up_runs; ++i) run();
    const Statistics times(transformed(axis_range(0, request.runs), [&](int) {
      const Stopwatch stopwatch;
      run();
      return 1e3 * stopwatch.seconds();
    }));
    if (request.profiles) say_profile(request, workload);
    say("Model = {}, NumThreads = {}, MinRunTime = {:f} ms, MaxRuntime = {:f} ms, AvgRunTime = "
        "{:f} ms",
        model, request.options.build.threads, times.min(), times.max(), times.mean());
  }
  say("Run Benchmark {} {}", model, passes ? "Success." : "Failed.");
  return passes;
}

}  // namespace taut::tools
