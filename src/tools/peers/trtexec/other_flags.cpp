#include "tools/peers/trtexec/other_flags.h"

namespace taut::tools {

void refuse_unsupported_flags(Flags& flags) {
  flags.refuse("deploy model uff uffInput uffNHWC output",
               "it is for Caffe or UFF models; convert the model to ONNX, and give --onnx=MODEL");
  flags.refuse("safe consistency restricted safetyPlugins dumpKernelText",
               "Taut has no safety-certified runtime; leave it out to build an ordinary plan");
  flags.refuse("cpuOnly remoteAutoTuningConfig",
               "Taut tunes only on this machine; `taut build --target` builds with no GPU");
  flags.refuse("buildDLAStandalone reportCapabilityDLA",
               "Taut has no DLA; leave it out to build for the GPU");
  flags.refuse(
      "tuneBuildRoutes tuneBuildRouteFile tuningSearch tuningTimeOut tuningCacheFile "
      "tuningResultFile helpBuildRoute saveAllEngines continue dryRun",
      "it searches the settings of TensorRT's own compiler; for Taut's widest search, give "
      "--builderOptimizationLevel=5");
  flags.refuse("setPluginsToSerialize",
               "a plan holds no plugin's code; give --staticPlugins both to build and to load it");
  flags.refuse("errorOnTimingCacheMiss",
               "Taut times whatever its cache lacks; to repeat a build exactly, keep its plan");
  flags.refuse("distributiveIndependence",
               "Taut does not promise that equal rows are rounded alike; leave it out if "
               "differences of rounding are acceptable");
  if (flags.choice("sparsity", "disable enable force") == "force") {
    flags.refuse("sparsity",
                 "force would prune the weights, which Taut never does; prune the model before "
                 "exporting it, and give --sparsity=enable");
  }
  if (flags.choice("runtimePlatform", "SameAsBuild WindowsAMD64") == "WindowsAMD64")
    flags.refuse("runtimePlatform", "Taut does not run on Windows; give SameAsBuild");
  if (flags.integer("batch") > 1)
    flags.refuse("batch", "the batch is an axis of each input; give its size in --shapes");
}

void note_ignored_flags(Flags& flags) {
  flags.choice("allocationStrategy", "static profile runtime");
  flags.ignore("allocationStrategy", "activation memory is always sized for the actual shapes");
  flags.ignore("preview", "activations always fit the shapes, and plugins may always alias");
  flags.ignore("explicitBatch batch maxBatch",
               "the batch is an axis of each input, which --shapes and --maxShapes set");
  flags.ignore("explicitPrecision int4", "a quantized model always runs in its own types");
  flags.ignore("strictTypes", "--precisionConstraints=obey is what holds layers to their types");
  flags.ignore("calibProfile minShapesCalib optShapesCalib maxShapesCalib",
               "a calibration cache serves all shapes");
  flags.ignore(
      "sparsity",
      "on Hopper, sparse kernels are always timed for matmuls whose weights are 2:4 sparse");
  flags.ignore("allowWeightStreaming", "every plan can stream its weights");
  flags.ignore(
      "versionCompatible vc hardwareCompatibilityLevel excludeLeanRuntime useRuntime leanDLLPath",
      "every plan opens in later releases and on other devices");
  flags.ignore("runtimePlatform", "a plan is always for the platform that builds it");
  flags.ignore(
      "useDLACore allowGPUFallback layerDeviceTypes adjustForDLA uint8AsymmetricQuantizationDLA",
      "Taut has no DLA");
  flags.ignore("enablePluginOverride", "a plugin always takes precedence over a built-in operator");
  flags.ignore("ignoreParsedPluginLibs", "only the plugin libraries that are named are loaded");
  flags.ignore("pluginInstanceNorm pi nativeInstanceNorm ni", "InstanceNormalization is built in");
  flags.ignore("decomposableAttentions", "any attention that has no fused kernel is decomposed");
  flags.ignore(
      "tacticSources avgTiming minTiming maxTactics maxAuxStreams directIO heuristic "
      "noCompilationCache tilingOptimizationLevel l2LimitForTiling setBuildRoute monitorMemory",
      "it steers TensorRT's own builder");
  flags.ignore("tempdir tempfileControls asyncFileReader useManagedMemory persistentCacheRatio",
               "it steers TensorRT's own runtime");
  flags.ignore("separateProfileRun", "steps are always timed in a run of their own");
  flags.ignore("threads", "each stream always has a thread of its own");
  flags.ignore("exposeDMA", "a stream's transfers never overlap its computing");
  flags.ignore("useSpinWait noSpinWait", "the driver chooses how the host waits for the device");
}

}  // namespace taut::tools
