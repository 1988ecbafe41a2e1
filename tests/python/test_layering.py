"""Each folder includes only those before it, as docs/architecture.md lists them."""

import re

ORDER = [
    "base", "shape", "ir", "reference", "loop", "plan", "runtime", "onnx", "mindspore", "passes",
    "codegen", "builder", "calibration", "backends", "api", "generation", "tensorrt", "tools",
]  # fmt: skip
BUILD_HALF = ("compile", "families", "device")


def includes(path):
    return re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.MULTILINE)


def test_folders_include_only_earlier_ones(root):
    files = [path for path in (root / "src").rglob("*") if path.suffix in (".h", ".cpp")]
    assert len(files) > 100
    for path in files:
        parts = path.relative_to(root / "src").parts
        runs_plans = parts[0] == "backends" and parts[2] not in BUILD_HALF
        last = ORDER.index("runtime" if runs_plans else parts[0])
        for name in includes(path):
            if name.startswith("backends/"):
                assert name.split("/")[:2] == list(parts[:2]), (path, name)
                assert not (runs_plans and name.split("/")[2] in BUILD_HALF), (path, name)
            elif name.split("/")[0] in ORDER:
                assert ORDER.index(name.split("/")[0]) <= last, (path, name)


def test_kernel_families_stay_in_their_folders(root):
    """Shared code knows no family, and device code includes only device code."""
    cuda = root / "src/backends/cuda"
    families = [folder for folder in (cuda / "families").iterdir() if folder.is_dir()]
    assert len(families) > 5
    assert all(list(folder.glob("*_test.cpp")) for folder in families)
    for path in (cuda / "compile").iterdir():
        named = {name for name in includes(path) if "/families/" in name}
        assert named <= {"backends/cuda/families/family.h"}, path
    for path in cuda.rglob("*.cuh"):
        allowed = ("backends/cuda/device/", f"{path.parent.relative_to(root / 'src')}/")
        for name in includes(path):
            assert name.startswith(allowed), (path, name)
            assert name.endswith((".cuh", "config.h")), (path, name)


def test_public_headers_need_only_the_standard_library(root):
    names = [name for path in (root / "include/taut").iterdir() for name in includes(path)]
    assert names
    assert all(
        name.startswith("taut/") or re.fullmatch(r"[a-z_]+|std(int|def)\.h", name) for name in names
    )
