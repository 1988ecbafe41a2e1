"""Each flag of trtexec 8.6, 10 and 11 works, gets a note, or is refused by name."""

import re
import shlex

import networks
import numpy as np
import pytest

# Each of these words is one flag, with a value that trtexec would take.
WORKING = """
    onnx=model.onnx saveEngine=new.trt stripWeights stripAllWeights weightless refit
    profile=0 minShapes=x:1x4 optShapes=x:2x4 maxShapes=x:3x4 shapes=x:2x4 useProfile=0
    fp16 bf16 int8 fp8 best noTF32 stronglyTyped precisionConstraints=obey layerPrecisions=*:fp32
    layerOutputTypes=*:fp32 inputIOFormats=fp16:chw outputIOFormats=chw workspace=64
    memPoolSize=workspace:64 builderOptimizationLevel=1 timingCacheFile=times noBuilderCache
    skipInference buildOnly device=0 loadInputs=x:x.raw warmUp=1 duration=0 iterations=2 streams=2
    infStreams=2 useCudaGraph noCudaGraph noDataTransfers includeDataTransfers sleepTime=1
    idleTime=1 timeDeserialize dumpOutput exportOutput=o.json dumpRawBindingsToFile markDebug=y
    saveDebugTensors=y:y.raw markUnfusedTensorsAsDebugTensors saveAllDebugTensors=raw
    percentile=50 avgRuns=2 dumpProfile dumpLayerInfo dumpOptimizationProfile exportTimes=t.json
    exportProfile=p.json exportLayerInfo=l.json profilingVerbosity=verbose nvtxMode=default
    verbose help weightStreamingBudget=-2
"""
# With no other flag beside them, the first line has nothing to act on.
NOTED = """
    calib=c.json dumpRefit timeRefit accuracyAlgorithm=l1 accuracyThreshold=1 atol=1 rtol=1
    allocationStrategy=static preview=+profileSharing0806 explicitBatch batch=1 maxBatch=8
    explicitPrecision int4 strictTypes calibProfile=0 minShapesCalib=x:1x4 optShapesCalib=x:1x4
    maxShapesCalib=x:1x4 sparsity=enable sparsity=disable allowWeightStreaming
    versionCompatible vc hardwareCompatibilityLevel=ampere+
    excludeLeanRuntime useRuntime=lean leanDLLPath=lean.so runtimePlatform=SameAsBuild useDLACore=0
    allowGPUFallback layerDeviceTypes=*:GPU adjustForDLA uint8AsymmetricQuantizationDLA
    enablePluginOverride ignoreParsedPluginLibs pluginInstanceNorm pi nativeInstanceNorm ni
    decomposableAttentions=* tacticSources=-CUDNN avgTiming=8 minTiming=1 maxTactics=4
    maxAuxStreams=0 directIO heuristic noCompilationCache tilingOptimizationLevel=1
    l2LimitForTiling=1024 setBuildRoute=-a=1 monitorMemory tempdir=. tempfileControls=temporary:deny
    asyncFileReader useManagedMemory persistentCacheRatio=0.5 separateProfileRun threads exposeDMA
    useSpinWait noSpinWait
"""
REFUSED = """
    deploy=net.prototxt model=net.caffemodel uff=net.uff uffInput=x,1,2,3 uffNHWC output=y safe
    consistency restricted safetyPlugins=safe.so dumpKernelText cpuOnly remoteAutoTuningConfig=x
    buildDLAStandalone reportCapabilityDLA tuneBuildRoutes=-a=[0|1] tuneBuildRouteFile=routes
    tuningSearch=fast tuningTimeOut=9 tuningCacheFile=c tuningResultFile=r helpBuildRoute
    saveAllEngines continue dryRun setPluginsToSerialize=p.so errorOnTimingCacheMiss
    distributiveIndependence sparsity=force runtimePlatform=WindowsAMD64 batch=8
"""
# These need a file or a second flag, so that alone each has an error of its own.
INCOMPLETE = {
    "loadEngine=absent.trt": "absent.trt",
    "plugins=absent.so": "absent.so",
    "staticPlugins=absent.so": "absent.so",
    "dynamicPlugins=absent.so": "absent.so",
    "getPlanVersionOnly": "--loadEngine",
    "refitFromOnnx": "--loadEngine",
    "loadRefOutputs=y:x.raw": "needs both --loadInputs",
    "refPair=0": "needs both --loadInputs",
}


def name_of(flag):
    return flag.partition("=")[0]


@pytest.fixture
def trtexec(taut):
    networks.save(taut.folder / "model.onnx", "(float[n,4] x) => (float[n,4] y)", "y = Relu(x)", {})
    np.ones(4, np.float32).tofile(taut.folder / "x.raw")
    brief = "--onnx=model.onnx --warmUp=0 --duration=0 --builderOptimizationLevel=0"
    return lambda *flags, **options: taut(
        "trtexec", *shlex.split(brief), *(f"--{flag}" for flag in flags), **options
    )


@pytest.mark.parametrize("flag", WORKING.split())
def test_it_is_taken_without_a_note(trtexec, flag):
    assert "has no effect" not in trtexec(flag).stderr


def test_each_ignored_flag_gets_a_note(trtexec):
    noted = re.findall(r"--(\w+) has no effect: \S", trtexec(*NOTED.split()).stderr)
    assert sorted(noted) == sorted({name_of(flag) for flag in NOTED.split()})


@pytest.mark.parametrize("flag", REFUSED.split())
def test_it_is_refused_with_a_way_out(trtexec, flag):
    assert re.search(rf"--{name_of(flag)} is not supported: .+; \S", trtexec(flag, status=2).stderr)


@pytest.mark.parametrize(("flag", "message"), INCOMPLETE.items())
def test_it_says_what_it_lacks(trtexec, flag, message):
    assert message in trtexec(flag, status=2).stderr


def test_none_is_unknown_beside_a_loaded_engine_or_strong_types(trtexec):
    trtexec("saveEngine=g.trt", "skipInference")
    for first in ("loadEngine=g.trt", "stronglyTyped"):
        flags = [flag for flag in (WORKING + NOTED).split() if flag != "help"]
        flags = [flag for flag in flags if flag not in {"noCudaGraph", "noDataTransfers"}]
        # Only the first unknown flag is reported.
        assert 'unknown flag "--last"' in trtexec(first, *flags, "last", status=2).stderr


def test_the_help_lists_no_flag_that_is_untested(trtexec):
    listed = set(re.findall(r"--(\w+)", trtexec("help").stdout)) - {"name"}
    assert listed <= {name_of(flag) for flag in [*(WORKING + NOTED).split(), *INCOMPLETE]}


def test_a_password_is_not_echoed(trtexec):
    result = trtexec("remoteAutoTuningConfig=user:hunter2", status=2)
    assert "hunter2" not in result.stdout + result.stderr
