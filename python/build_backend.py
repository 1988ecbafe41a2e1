"""What pip calls to build the package: scikit-build-core, and the headers of the optional parts.

NVIDIA's are a gigabyte, so they are fetched only for a machine that has a GPU and no toolkit, or
with `--config-settings cmake.define.TAUT_CUDA=ON`. ONNX Runtime's come from conda-forge.
"""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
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

Settings = dict[str, str | list[str]]
OFF = ("OFF", "FALSE", "0")

# The compiler that `make` uses, and not Python's own, so that the two share what ccache keeps.
os.environ.setdefault("CXX", "c++")


def _requirements(name: str) -> list[str]:
    lines = Path(f"requirements/{name}.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def _choice(settings: Settings | None, option: str) -> str:
    return str((settings or {}).get(f"cmake.define.{option}", "")).upper()


def _cuda_requirements(settings: Settings | None) -> list[str]:
    choice = _choice(settings, "TAUT_CUDA")
    if choice in OFF:
        return []
    if subprocess.run(["scripts/has-toolkit"], check=False).returncode == 0:
        return _requirements("headers")
    if choice or os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg"):
        return _requirements("headers") + _requirements("cuda")
    return []


def _lacks_onnxruntime(settings: Settings | None) -> bool:
    return not (
        _choice(settings, "TAUT_ONNXRUNTIME") in OFF
        or _choice(settings, "TAUT_ONNXRUNTIME_INCLUDE")
        or Path(".venv/onnxruntime/include").exists()
    )


async def _fetch_onnxruntime(folder: Path) -> None:
    import rattler
    from rattler.package_streaming import download_and_extract

    # The headers are the same on every platform.
    found = await rattler.Gateway().query(
        ["conda-forge"], ["linux-64"], _requirements("onnxruntime"), recursive=False
    )
    package = [record for records in found for record in records][-1]
    shutil.rmtree(folder, ignore_errors=True)
    await download_and_extract(rattler.Client(), package.url, folder, package.sha256)


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    needed = build.get_requires_for_build_wheel(config_settings)
    conda_client = ["py-rattler>=0.30,<0.31"] if _lacks_onnxruntime(config_settings) else []
    return needed + _cuda_requirements(config_settings) + conda_client


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    if _lacks_onnxruntime(config_settings):
        try:
            asyncio.run(_fetch_onnxruntime(Path("build-wheel/onnxruntime").resolve()))
        except Exception as error:  # the rest of Taut is of use without the provider
            print(f"warning: cannot fetch ONNX Runtime's headers: {error}", file=sys.stderr)
    return build.build_wheel(wheel_directory, config_settings, metadata_directory)
