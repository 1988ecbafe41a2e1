"""`taut serve`, in a process of its own."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil

BUILD = Path(__file__).resolve().parents[2] / "build"


class Server:
    def __init__(self, process, port):
        self.process, self.address = psutil.Process(process.pid), f"127.0.0.1:{port}"

    def replicas(self):
        found = []
        for child in self.process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                title = "".join(child.cmdline()[:1])  # one that is dying has none
                found += [child] if re.search("ServeReplica.*:replica", title) else []
        return found

    def metric(self, name):
        text = urllib.request.urlopen(f"http://{self.address}/metrics").read().decode()
        return float(re.search(rf"^{re.escape(name)} (\S+)", text, re.M)[1])


@contextlib.contextmanager
def serving(plan, *flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {**os.environ, "TAUT_PYTHON": sys.executable, "PYTHONPATH": str(BUILD / "python")}
    command = [BUILD / "bin/taut", "serve", plan, f"--port={port}", "--device=cpu", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert any(line.startswith("serving http://127.0.0.1:") for line in process.stdout)
            yield Server(process, port)
        finally:
            process.terminate()
            process.communicate(timeout=90)
        assert process.returncode == 0
