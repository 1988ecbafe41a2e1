"""Running other programs."""

import subprocess


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_project(source, tree):
    call("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={tree}")
    call("cmake", "--build", source / "build", "--parallel", "2")
