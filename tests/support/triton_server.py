"""A real `tritonserver` on loopback, with Taut's back end."""

import contextlib
import os
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tritonclient.http as http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import onnx

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / ".venv/triton/pytriton/tritonserver/bin/tritonserver"
ON_DEMAND = "--model-control-mode=explicit"
ONLY_HTTP = [f"--allow-{name}=false" for name in ("grpc", "metrics", "sagemaker", "vertex-ai")]


def graph(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {text}')


def parameters(**values):
    return "".join(
        f'parameters {{ key: "{name}" value {{ string_value: "{value}" }} }}\n'
        for name, value in values.items()
    )


def instances(device, count=1):
    kind = "KIND_CPU" if device == "cpu" else "KIND_GPU gpus: 0"
    return f"instance_group {{ count: {count} kind: {kind} }}\n"


def full_batches(rows):
    """The batcher waits until it has this many rows, so no batch depends on timing."""
    return (
        f"max_batch_size: {rows} dynamic_batching {{ max_queue_delay_microseconds: 100000000 }}\n"
    )


def write_model(folder, config, files):
    """Each file is an ONNX model, a plan or bytes."""
    (folder / "1").mkdir(parents=True)
    if config is not None:
        (folder / "config.pbtxt").write_text(config)
    for name, content in files.items():
        if isinstance(content, onnx.ModelProto):
            onnx.save(content, folder / "1" / name)
        elif isinstance(content, bytes):
            (folder / "1" / name).write_bytes(content)
        else:
            content.save(folder / "1" / name)


class Server:
    def __init__(self, folder, process, port):
        self.folder, self.process, self.address = folder, process, f"127.0.0.1:{port}"
        self.client = self.connect()
        self.count = 0

    def connect(self):
        return http.InferenceServerClient(self.address, network_timeout=300)

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def wait_until_up(self):
        deadline = time.monotonic() + 300
        while True:
            assert self.process.poll() is None, self.log()
            assert time.monotonic() < deadline, self.log()
            with contextlib.suppress(ConnectionError):
                return self.client.is_server_live()
            time.sleep(0.05)

    def load(self, content, config="", file=None, backend='backend: "taut"\n'):
        """Adds a model, and returns its name. `content` is one file, or several by name."""
        self.count += 1
        name = f"model{self.count}"
        if not isinstance(content, dict):
            usual = "model.onnx" if isinstance(content, onnx.ModelProto) else "model.taut"
            content = {file or usual: content}
        write_model(self.folder / "models" / name, backend + config, content)
        self.client.load_model(name)
        return name

    def infer(self, name, arrays, outputs=None, client=None):
        inputs = [
            http.InferInput(key, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
            for key, x in arrays.items()
        ]
        wanted = outputs and [http.InferRequestedOutput(key) for key in outputs]
        result = (client or self.client).infer(name, inputs, outputs=wanted)
        return {x["name"]: result.as_numpy(x["name"]) for x in result.get_response()["outputs"]}

    def infer_at_once(self, name, requests):
        """Each request has a client of its own. Returns its outputs, or its error's text."""
        start = threading.Barrier(len(requests))

        def send(arrays):
            with self.connect() as client:
                start.wait()
                try:
                    return self.infer(name, arrays, client=client)
                except InferenceServerException as error:
                    return str(error)

        with ThreadPoolExecutor(len(requests)) as pool:
            return list(pool.map(send, requests))

    def statistics(self, name):
        return self.client.get_inference_statistics(name)["model_stats"][0]

    def runs(self, name):
        """How many runs there were of each batch size."""
        sizes = self.statistics(name)["batch_stats"]
        return {entry["batch_size"]: entry["compute_infer"]["count"] for entry in sizes}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(folder, *flags, backends=ROOT / "build/lib"):
    """Serves `folder`/models. The server must exit cleanly at the end."""
    (folder / "models").mkdir(exist_ok=True)
    port = free_port()
    command = [PROGRAM, f"--model-repository={folder}/models", f"--backend-directory={backends}"]
    command += ["--http-address=127.0.0.1", f"--http-port={port}", *ONLY_HTTP, *flags]
    with (folder / "log").open("w") as log:
        environment = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
    try:
        server = Server(folder, process, port)
        server.wait_until_up()
        yield server
        server.client.close()
        process.terminate()
        assert process.wait(60) == 0, server.log()
    finally:
        process.kill()
        process.wait()
