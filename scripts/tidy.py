"""Runs clang-tidy on every C++ file of a Ninja build, except those that passed before unchanged.

python scripts/tidy.py BUILD_FOLDER
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "taut-tidy"
# Clang cannot read GCC's precompiled header, and without it a missing #include shows.
PRECOMPILED = re.compile(r" -include (\S+/cmake_pch\.hxx)")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def included_files(build: Path) -> dict[Path, list[Path]]:
    """For each source file, all that it was compiled from, as Ninja recorded it."""
    files = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        paths = [build / line.strip() for line in record.splitlines()[1:]]
        if paths:
            files[paths[0].resolve()] = paths
    return files


def written_source(build: Path, source: Path) -> Path | None:
    """The file itself, the first one that a unity file includes, or None for a generated one."""
    if build not in source.parents:
        return source
    included = re.search(r'^#include "(/.+\.cpp)"', source.read_text(), re.MULTILINE)
    return Path(included[1]) if included else None


def settings_file(source: Path) -> Path:
    return next(path for folder in source.parents if (path := folder / ".clang-tidy").exists())


def main(build: Path) -> int:
    setting = output_of("clang-tidy", "--version") + digest_of(ROOT / ".clang-tidy")
    includes = included_files(build)
    database = build / "tidy"
    PASSED.mkdir(parents=True, exist_ok=True)

    def check(entry: dict[str, str]) -> bool:
        source = Path(entry["file"]).resolve()
        written = written_source(build, source)
        if written is None:
            return True
        files = includes[source]
        if precompiled := PRECOMPILED.search(entry["command"]):
            files = files + includes[Path(precompiled[1] + ".cxx").resolve()]
        parts = [setting, entry["command"].replace(str(ROOT), ""), *map(digest_of, files)]
        mark = PASSED / hashlib.sha256("\n".join(parts).encode()).hexdigest()
        if mark.exists():
            return True
        settings = f"--config-file={settings_file(written)}"
        command = [
            "clang-tidy",
            "--quiet",
            settings,
            f"-p={database}",
            "--extra-arg=-w",
            str(source),
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            mark.touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    commands = (build / "compile_commands.json").read_text()
    entries = json.loads(commands)
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(PRECOMPILED.sub("", commands))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, entries)).count(False)
    print(f"clang-tidy: {len(entries)} translation units, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
