"""The `taut` command, which is a program in the package."""

import os
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited
    os.environ.setdefault("TAUT_PYTHON", sys.executable)
    os.execv(os.path.join(os.path.dirname(__file__), "bin/taut"), sys.argv)


if __name__ == "__main__":
    main()
