#include "tools/peers/trtexec/request.h"

#include <cmath>
#include <filesystem>

#include "base/log.h"
#include "tools/peers/raw_inputs.h"
#include "tools/peers/trtexec/other_flags.h"

namespace taut::tools {

const std::string_view kTrtexecHelp = R"(Takes the flags of trtexec, as --name or --name=value.

  Model      --onnx --loadEngine --saveEngine --staticPlugins --getPlanVersionOnly
  Refitting  --refit --refitFromOnnx --stripWeights --weightless --dumpRefit --timeRefit
  Shapes     --minShapes --optShapes --maxShapes --shapes, each as ids:1x128,mask:1x128
             --profile --useProfile --dumpOptimizationProfile
  Precision  --fp16 --bf16 --int8 --fp8 --best --noTF32 --stronglyTyped --calib
             --layerPrecisions --layerOutputTypes --precisionConstraints
             --inputIOFormats --outputIOFormats
  Building   --memPoolSize --builderOptimizationLevel --timingCacheFile --noBuilderCache
  Running    --skipInference --device --loadInputs --warmUp --duration --iterations --infStreams
             --useCudaGraph --noCudaGraph --noDataTransfers --includeDataTransfers
             --sleepTime --idleTime --timeDeserialize --weightStreamingBudget
  Accuracy   --loadRefOutputs --refPair --accuracyAlgorithm --accuracyThreshold --atol --rtol
  Tensors    --dumpOutput --exportOutput --dumpRawBindingsToFile --markDebug --saveDebugTensors
             --markUnfusedTensorsAsDebugTensors --saveAllDebugTensors
  Reports    --percentile --avgRuns --dumpProfile --dumpLayerInfo --exportTimes --exportProfile
             --exportLayerInfo --profilingVerbosity --verbose

An engine is a Taut plan. The other flags of releases 8.6, 10 and 11 get a note that they have no
effect, or are refused if they ask for something that Taut cannot do.)";

namespace {

constexpr std::string_view kPrecisionFlags =
    "fp16 bf16 int8 fp8 best calib layerPrecisions layerOutputTypes precisionConstraints";

/// A bare number is MiB.
int64_t parse_bytes(std::string text, const std::string& flag) {
  if (text.ends_with("iB")) text.resize(text.size() - 2);
  const std::size_t power =
      text.empty() ? std::string::npos : std::string_view("BKMG").find(text.back());
  if (power != std::string::npos) text.pop_back();
  const double bytes = std::ldexp(parse_real(text, flag),
                                  power == std::string::npos ? 20 : 10 * static_cast<int>(power));
  if (bytes < 0) fail(ErrorCode::invalid_argument, "--{} cannot be negative", flag);
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

std::vector<NamedFile> read_files(Flags& flags, const std::string& flag) {
  return transformed(flags.list(flag), [&](const std::string& entry) {
    const auto [name, path] = split_name(entry, flag);
    if (path.empty())
      fail(ErrorCode::invalid_argument, "--{} has {}, which names no file", flag, quote(entry));
    return NamedFile{unquoted(name), path};
  });
}

void read_precision(Flags& flags, BuildRequest& request, BuildOptions& build) {
  request.input_formats = flags.list("inputIOFormats");
  request.output_formats = flags.list("outputIOFormats");
  build.precision = flags.is_on("noTF32") ? "fp32" : "tf32";
  if (flags.is_on("stronglyTyped"))
    return flags.ignore(kPrecisionFlags, "with --stronglyTyped, the model's types count");
  if (flags.is_on("bf16")) build.precision = "bf16";
  if (flags.is_any_on("fp16 best")) build.precision = "fp16";
  request.permits_int8 = flags.is_any_on("int8 best");
  request.permits_fp8 = flags.is_any_on("fp8 best");
  if (request.permits_int8 || request.permits_fp8) {
    request.calibration_cache = flags.text("calib");
  } else {
    flags.ignore("calib", "it needs --int8, --fp8 or --best");
  }
  const std::string constraints = flags.choice("precisionConstraints", "none prefer obey");
  if (constraints == "none")
    return flags.ignore("layerPrecisions layerOutputTypes", "--precisionConstraints is none");
  request.must_obey = constraints == "obey";
  request.layer_precisions = flags.list("layerPrecisions");
  request.layer_output_types = flags.list("layerOutputTypes");
}

void read_workspace(Flags& flags, BuildOptions& build) {
  if (const std::string size = flags.text("workspace"); !size.empty())
    build.workspace_limit = parse_bytes(size, "workspace");
  for (const std::string& entry : flags.list("memPoolSize")) {
    const auto [pool, size] = split_name(entry, "memPoolSize");
    expect_one_of("memPoolSize", pool,
                  "workspace dlaSRAM dlaLocalDRAM dlaGlobalDRAM tacticSharedMem");
    if (pool == "workspace") {
      build.workspace_limit = parse_bytes(size, "memPoolSize");
    } else {
      log(Severity::info, "--memPoolSize={} has no effect: Taut has no such pool", entry);
    }
  }
}

void read_building(Flags& flags, TrtexecRequest& request) {
  flags.refuse("refitFromOnnx getPlanVersionOnly",
               "it is for a saved engine; give --loadEngine=PLAN");
  BuildOptions& build = request.options.build;
  read_precision(flags, request.build, build);
  read_workspace(flags, build);
  for (Flags& group : flags.groups("profile", "minShapes optShapes maxShapes")) {
    request.build.profiles.push_back(
        {group.list("minShapes"), group.list("optShapes"), group.list("maxShapes")});
  }
  const std::string level = flags.choice("builderOptimizationLevel", "0 1 2 3 4 5");
  if (!level.empty()) build.effort = level == "0" ? "quick" : (level < "4" ? "normal" : "thorough");
  build.refittable = flags.is_on("refit") || request.options.strips_weights;
  request.build.debug_tensors = transformed(flags.list("markDebug"), unquoted);
}

void read_loading(Flags& flags, TrtexecRequest& request) {
  constexpr std::string_view kBuilt = "the engine is already built";
  const std::string model = flags.text("onnx");
  if (flags.is_on("refit")) request.refit_from = model;
  if (flags.has("refitFromOnnx")) {
    const std::string named = flags.optional_text("refitFromOnnx");
    request.refit_from = named.empty() ? model : named;
    if (request.refit_from.empty())
      fail(ErrorCode::invalid_argument, "--refitFromOnnx needs a model: --refitFromOnnx=MODEL");
  }
  // It is kept from being overwritten even where it is not refitted from.
  request.options.weights_path = request.refit_from.empty() ? model : request.refit_from;
  request.shows_version_only = flags.is_on("getPlanVersionOnly");
  if (request.refit_from != model) flags.ignore("onnx", kBuilt);
  flags.ignore(kPrecisionFlags, kBuilt);
  flags.ignore(
      "noTF32 stronglyTyped inputIOFormats outputIOFormats profile minShapes optShapes maxShapes "
      "workspace memPoolSize builderOptimizationLevel markDebug",
      kBuilt);
}

void read_cache(Flags& flags, BuildOptions& build) {
  build.no_timing_cache = flags.is_on("noBuilderCache");
  build.timing_cache = flags.text("timingCacheFile");
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(build.timing_cache, ignored)) return;
  build.timing_cache += ".taut";
  log(Severity::info, "a timing cache is a folder, so the file stays as it is and {} is used",
      quote(build.timing_cache));
}

/// -2 turns it off, and -1 chooses a budget.
WeightBudget read_weight_budget(Flags& flags) {
  const std::string text = flags.text("weightStreamingBudget");
  if (text.empty() || text == "-2") return {};
  return with_place([] { return "--weightStreamingBudget"; },
                    [&] { return WeightBudget::parse(text == "-1" ? "auto" : text); });
}

void read_running(Flags& flags, TrtexecRequest& request) {
  Options& options = request.options;
  request.shapes = flags.list("shapes");
  options.used_profile = flags.integer("useProfile");
  if (!options.used_profile && request.shapes.empty()) options.used_profile = 0;
  options.weight_budget = read_weight_budget(flags);
  request.skips_inference = flags.is_any_on("skipInference buildOnly");
  request.times_deserializing = flags.is_on("timeDeserialize");
  request.times_refit = flags.is_on("timeRefit");
  if (const int device = flags.integer("device").value_or(0); device > 0)
    options.build.device = format("cuda:{}", device);
  options.load = {flags.real("warmUp").value_or(200), flags.real("duration").value_or(3),
                  std::max(flags.integer("iterations").value_or(10), 1),
                  flags.integer("infStreams").value_or(flags.integer("streams").value_or(1))};
  options.load.delay_milliseconds = flags.real("sleepTime").value_or(0);
  options.load.idle_milliseconds = flags.real("idleTime").value_or(0);
  if (const auto percents = flags.list("percentile"); !percents.empty()) {
    options.load.percentiles = transformed(
        percents, [](const std::string& text) { return parse_real(text, "percentile"); });
  }
  // Each pair has the default of one release of trtexec, and its opposite.
  const auto is_opposed = [&](const char* usual, const char* opposite) {
    if (flags.is_on(usual) && flags.is_on(opposite))
      fail(ErrorCode::invalid_argument, "--{} contradicts --{}", usual, opposite);
    return flags.is_on(opposite);
  };
  options.no_cuda_graphs = is_opposed("useCudaGraph", "noCudaGraph");
  options.load.transfers = is_opposed("noDataTransfers", "includeDataTransfers");
}

AccuracyRule read_accuracy_rule(Flags& flags) {
  AccuracyRule rule;
  if (const std::string name = flags.choice("accuracyAlgorithm", "l0 l1 l2 lInf cos");
      !name.empty())
    rule.algorithm = name;
  rule.threshold = flags.real("accuracyThreshold").value_or(0);
  if (rule.threshold <= 0)
    fail(ErrorCode::invalid_argument, "--loadRefOutputs needs an --accuracyThreshold above 0");
  if (rule.algorithm != "l0") flags.ignore("atol rtol", "only --accuracyAlgorithm=l0 uses it");
  rule.absolute = flags.real("atol").value_or(rule.absolute);
  rule.relative = flags.real("rtol").value_or(rule.relative);
  if (rule.absolute < 0 || rule.relative < 0)
    fail(ErrorCode::invalid_argument, "--atol and --rtol cannot be negative");
  return rule;
}

void read_samples(Flags& flags, TrtexecRequest& request) {
  const bool compares = flags.has("refPair") || flags.has("loadRefOutputs");
  for (Flags& group : flags.groups("refPair", "loadInputs loadRefOutputs")) {
    Sample sample{read_files(group, "loadInputs"), read_files(group, "loadRefOutputs")};
    if (compares && (sample.inputs.empty() || sample.references.empty())) {
      fail(ErrorCode::invalid_argument,
           "reference pair {} needs both --loadInputs and --loadRefOutputs",
           request.samples.size());
    }
    request.samples.push_back(std::move(sample));
  }
  if (!compares) {
    return flags.ignore("accuracyAlgorithm accuracyThreshold atol rtol",
                        "there is no --loadRefOutputs to compare with");
  }
  if (request.skips_inference || request.times_deserializing || request.shows_version_only) {
    fail(ErrorCode::invalid_argument,
         "--loadRefOutputs needs a run; leave out --skipInference, --timeDeserialize and "
         "--getPlanVersionOnly");
  }
  request.accuracy = read_accuracy_rule(flags);
}

void read_reports(Flags& flags, TrtexecRequest& request) {
  request.averaged_runs = flags.integer("avgRuns").value_or(0);
  request.dumps_profile = flags.is_on("dumpProfile");
  request.dumps_layers = flags.is_on("dumpLayerInfo");
  request.dumps_outputs = flags.is_on("dumpOutput");
  request.dumps_weights = flags.is_on("dumpRefit");
  request.dumps_ranges = flags.is_on("dumpOptimizationProfile");
  request.dumps_bindings = flags.is_on("dumpRawBindingsToFile");
  request.times_path = flags.text("exportTimes");
  request.profile_path = flags.text("exportProfile");
  request.layers_path = flags.text("exportLayerInfo");
  request.outputs_path = flags.text("exportOutput");
  for (const char* flag : {"nvtxMode", "profilingVerbosity"}) {
    const std::string level = flags.choice(flag, "layer_names_only detailed none default verbose");
    if (!level.empty()) request.details_layers = level == "detailed" || level == "verbose";
  }
  request.debug_files = read_files(flags, "saveDebugTensors");
  request.debugs_unfused = flags.is_on("markUnfusedTensorsAsDebugTensors");
  request.debug_formats = flags.list("saveAllDebugTensors");
  for (const std::string& name : request.debug_formats)
    expect_one_of("saveAllDebugTensors", name, "raw numpy string summary");
}

}  // namespace

FileUse TrtexecRequest::files() const {
  FileUse use{.read = {build.calibration_cache},
              .written = {times_path, profile_path, layers_path, outputs_path}};
  for (const Sample& sample : samples) {
    for (const NamedFile& file : concatenated(sample.inputs, sample.references))
      use.read.push_back(file.path);
  }
  for (const NamedFile& file : debug_files) use.written.push_back(file.path);
  return use;
}

TrtexecRequest read_trtexec_flags(Flags& flags) {
  refuse_unsupported_flags(flags);
  TrtexecRequest request;
  Options& options = request.options;
  const std::string model = flags.text("onnx");
  const std::string engine = flags.text("loadEngine");
  options.file = engine.empty() ? model : engine;
  options.destination = flags.text("saveEngine");
  options.strips_weights = flags.is_any_on("stripWeights stripAllWeights weightless");
  for (const char* flag : {"staticPlugins", "dynamicPlugins", "plugins"})
    options.plugins = concatenated(options.plugins, flags.list(flag));
  engine.empty() ? read_building(flags, request) : read_loading(flags, request);
  read_cache(flags, options.build);
  read_running(flags, request);
  read_samples(flags, request);
  read_reports(flags, request);
  note_ignored_flags(flags);
  flags.expect_all_known();
  if (options.file.empty())
    fail(ErrorCode::invalid_argument, "give --onnx=MODEL or --loadEngine=PLAN; see --help");
  check_destinations(options, request.files());
  return request;
}

}  // namespace taut::tools
