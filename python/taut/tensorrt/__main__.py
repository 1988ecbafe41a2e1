"""Runs a Python program with Taut in the place of TensorRT.

usage: python -m taut.tensorrt SCRIPT [ARGUMENT ...]    SCRIPT may be a command, such as yolo
       python -m taut.tensorrt -m MODULE [ARGUMENT ...]
       python -m taut.tensorrt --coverage               lists what Taut has of TensorRT's API
"""

import os
import shutil
import sys
from pathlib import Path

from ._coverage import describe_coverage


def _command(arguments: list[str]) -> list[str]:
    first = arguments[0]
    if first.startswith("-") or os.path.exists(first):
        return [sys.executable, *arguments]
    folders = [str(Path(sys.executable).parent), *os.get_exec_path()]
    program = shutil.which(first, path=os.pathsep.join(folders))
    if program is None:
        print(f"error: there is no script or command {first!r}", file=sys.stderr)
        sys.exit(2)
    return [program, *arguments[1:]]


def main(arguments: list[str]) -> None:
    if arguments in ([], ["-h"], ["--help"]):
        print(__doc__, end="")
    elif arguments == ["--coverage"]:
        print(describe_coverage(), end="")
    else:
        folders = [str(Path(__file__).with_name("_path")), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        command = _command(arguments)
        os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
