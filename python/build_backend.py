"""What pip calls to build the package: scikit-build-core, and NVIDIA's headers where they help.

Those are a gigabyte, so they are fetched only for a machine that has a GPU and no toolkit, or with
`--config-settings cmake.define.TAUT_CUDA=ON`.
"""

import os
import subprocess
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

# The compiler that `make` uses, and not Python's own, so that the two share what ccache keeps.
os.environ.setdefault("CXX", "c++")


def _requirements(name: str) -> list[str]:
    lines = Path(f"requirements/{name}.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def get_requires_for_build_wheel(
    config_settings: dict[str, str | list[str]] | None = None,
) -> list[str]:
    needed = build.get_requires_for_build_wheel(config_settings)
    choice = str((config_settings or {}).get("cmake.define.TAUT_CUDA", "")).upper()
    if choice in ("OFF", "FALSE", "0"):
        return needed
    if subprocess.run(["scripts/has-toolkit"], check=False).returncode == 0:
        return needed + _requirements("headers")
    if choice or os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg"):
        return needed + _requirements("headers") + _requirements("cuda")
    return needed
