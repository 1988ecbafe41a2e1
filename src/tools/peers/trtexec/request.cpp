#include "tools/peers/trtexec/request.h"

#include <cmath>
#include <filesystem>

#include "base/log.h"
#include "tools/destinations.h"
#include "tools/peers/raw_inputs.h"

namespace taut::tools {

const std::string_view kTrtexecHelp = R"(Takes the flags of trtexec, as --name or --name=value.

  Model      --onnx --loadEngine --saveEngine --staticPlugins --refit --stripWeights
  Shapes     --minShapes --optShapes --maxShapes --shapes, each as ids:1x128,mask:1x128
  Precision  --fp16 --bf16 --int8 --fp8 --best --noTF32 --stronglyTyped --layerPrecisions
             --inputIOFormats --outputIOFormats
  Building   --memPoolSize --builderOptimizationLevel --timingCacheFile --noBuilderCache
  Running    --skipInference --device --loadInputs --warmUp --duration --iterations --infStreams
             --useCudaGraph --noCudaGraph --noDataTransfers --includeDataTransfers
  Reports    --percentile --dumpProfile --dumpLayerInfo --dumpOutput --exportTimes --exportProfile
             --exportLayerInfo --exportOutput --profilingVerbosity --verbose

An engine is a Taut plan. trtexec's other flags get a note that they have no effect.)";

namespace {

void expect_one_of(const std::string& flag, const std::string& value, std::string_view choices) {
  if (value.empty() || contains(split(choices, ' '), value)) return;
  fail(ErrorCode::invalid_argument, "--{} has {}; use one of: {}", flag, quote(value), choices);
}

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

/// Such as "fp16:chw". Integer inputs and outputs always keep their types.
void read_formats(Flags& flags, BuildOptions& build) {
  std::set<std::string> types;
  for (const char* flag : {"inputIOFormats", "outputIOFormats"}) {
    if (flags.list(flag).empty()) types.insert("fp32");
    for (const std::string& entry : flags.list(flag)) {
      const auto [type, layouts] = split_name(entry, flag);
      if (!contains(split(layouts, '+'), "chw"))
        fail(ErrorCode::unsupported, "--{} has {}, but Taut's tensors are chw", flag, quote(entry));
      expect_one_of(flag, type, "fp32 fp16 bf16 int32 int64 uint8 bool");
      if (type.ends_with("16") || type == "fp32") types.insert(type);
    }
  }
  if (types.size() > 1) {
    fail(ErrorCode::unsupported,
         "floating-point inputs and outputs have one type; give --inputIOFormats and "
         "--outputIOFormats the same");
  }
  if (!types.empty() && !types.contains("fp32")) build.io_precision = *types.begin();
}

void read_precision(Flags& flags, TrtexecRequest& request) {
  BuildOptions& build = request.options.build;
  read_formats(flags, build);
  build.precision = flags.is_on("noTF32") ? "fp32" : "tf32";
  if (flags.is_on("stronglyTyped"))
    return flags.ignore("fp16 bf16 int8 fp8 best layerPrecisions",
                        "with --stronglyTyped, the model's types count");
  if (flags.is_on("bf16")) build.precision = "bf16";
  for (const char* flag : {"fp16", "best"}) {
    if (flags.is_on(flag)) build.precision = "fp16";
  }
  for (const char* flag : {"int8", "fp8", "best"})
    request.wants_8_bits = flags.is_on(flag) || request.wants_8_bits;
  for (const std::string& entry : flags.list("layerPrecisions")) {
    auto [nodes, precision] = split_name(entry, "layerPrecisions");
    std::erase(nodes, '\'');
    // The last override counts, whereas here a name wins over a pattern.
    build.node_precisions.insert(
        contains(nodes, '*') ? build.node_precisions.begin() : build.node_precisions.end(),
        format("{}={}", nodes, precision));
  }
  if (!build.precision.ends_with("16")) build.node_precisions.clear();
}

void read_building(Flags& flags, TrtexecRequest& request) {
  BuildOptions& build = request.options.build;
  read_precision(flags, request);
  request.min_shapes = flags.list("minShapes");
  request.opt_shapes = flags.list("optShapes");
  request.max_shapes = flags.list("maxShapes");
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
  const std::string level = flags.text("builderOptimizationLevel");
  expect_one_of("builderOptimizationLevel", level, "0 1 2 3 4 5");
  if (!level.empty()) build.effort = level == "0" ? "quick" : (level < "4" ? "normal" : "thorough");
  build.refittable = flags.is_on("refit") || request.options.strips_weights;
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

void read_running(Flags& flags, TrtexecRequest& request) {
  Options& options = request.options;
  request.shapes = flags.list("shapes");
  request.input_files = flags.list("loadInputs");
  request.skips_inference = flags.is_on("buildOnly");
  if (flags.is_on("skipInference")) request.skips_inference = true;
  if (const int device = flags.integer("device").value_or(0); device > 0)
    options.build.device = format("cuda:{}", device);
  options.load = {flags.real("warmUp").value_or(200), flags.real("duration").value_or(3),
                  std::max(flags.integer("iterations").value_or(10), 1),
                  flags.integer("infStreams").value_or(flags.integer("streams").value_or(1))};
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

void read_reports(Flags& flags, TrtexecRequest& request) {
  request.dumps_profile = flags.is_on("dumpProfile");
  request.dumps_layers = flags.is_on("dumpLayerInfo");
  request.dumps_outputs = flags.is_on("dumpOutput");
  request.times_path = flags.text("exportTimes");
  request.profile_path = flags.text("exportProfile");
  request.layers_path = flags.text("exportLayerInfo");
  request.outputs_path = flags.text("exportOutput");
  const std::string verbosity = flags.text("profilingVerbosity");
  expect_one_of("profilingVerbosity", verbosity, "layer_names_only detailed none");
  request.details_layers = verbosity == "detailed";
}

void ignore_the_rest(Flags& flags) {
  expect_one_of("allocationStrategy", flags.text("allocationStrategy"), "static profile runtime");
  flags.ignore("allocationStrategy", "activation memory is always sized for the actual shapes");
  flags.ignore("preview", "activations always fit the shapes, and plugins may always alias");
  flags.ignore("separateProfileRun", "steps are always timed in a run of their own");
  flags.ignore("versionCompatible vc hardwareCompatibilityLevel excludeLeanRuntime useRuntime",
               "every plan opens in later releases and on other devices");
  flags.ignore("calib calibProfile int4", "quantize with `taut build`");
  flags.ignore("precisionConstraints layerOutputTypes", "--layerPrecisions is always obeyed");
  flags.ignore("useDLACore allowGPUFallback buildDLAStandalone layerDeviceTypes",
               "Taut has no DLA");
  flags.ignore(
      "explicitBatch tacticSources sparsity avgTiming minTiming maxTactics maxAuxStreams directIO "
      "heuristic noCompilationCache errorOnTimingCacheMiss tilingOptimizationLevel "
      "allowWeightStreaming weightStreamingBudget tempdir tempfileControls monitorMemory",
      "it steers TensorRT's own builder");
  flags.ignore(
      "useSpinWait threads exposeDMA useManagedMemory sleepTime idleTime avgRuns "
      "persistentCacheRatio dumpRefit dumpOptimizationProfile",
      "it steers trtexec's own timing or log");
}

}  // namespace

TrtexecRequest read_trtexec_flags(Flags& flags) {
  TrtexecRequest request;
  Options& options = request.options;
  const std::string model = flags.text("onnx");
  const std::string engine = flags.text("loadEngine");
  options.file = engine.empty() ? model : engine;
  options.destination = flags.text("saveEngine");
  for (const char* flag : {"stripWeights", "stripAllWeights"})
    options.strips_weights = flags.is_on(flag) || options.strips_weights;
  for (const char* flag : {"staticPlugins", "dynamicPlugins", "plugins"})
    options.plugins = concatenated(options.plugins, flags.list(flag));
  if (engine.empty()) {
    read_building(flags, request);
  } else {
    if (flags.is_on("refit")) request.refit_from = model;
    flags.ignore(
        "fp16 bf16 int8 fp8 best noTF32 stronglyTyped layerPrecisions inputIOFormats "
        "outputIOFormats minShapes optShapes maxShapes workspace memPoolSize "
        "builderOptimizationLevel",
        "the engine is already built");
    if (request.refit_from.empty()) flags.ignore("onnx", "the engine is already built");
  }
  read_cache(flags, options.build);
  read_running(flags, request);
  read_reports(flags, request);
  ignore_the_rest(flags);
  flags.expect_all_known();
  if (options.file.empty())
    fail(ErrorCode::invalid_argument, "give --onnx=MODEL or --loadEngine=PLAN; see --help");
  if (!engine.empty())
    options.weights_path = model;  // kept safe even where it is not refitted from
  const auto path_of = [](const std::string& entry) {
    return split_name(entry, "loadInputs").second;
  };
  check_destinations(options, {.read = transformed(request.input_files, path_of),
                               .written = {request.times_path, request.profile_path,
                                           request.layers_path, request.outputs_path}});
  return request;
}

}  // namespace taut::tools
