"""Trained models in Triton, for 64 clients at once. Every answer is that of a direct run."""

from pathlib import Path

import numpy as np
import psutil
import pytest
import taut
from huggingface_hub import hf_hub_download
from resnet import resnet18
from tokenizers import Tokenizer
from triton_server import ON_DEMAND, full_batches, instances, parameters, running

TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"
CLIENTS = 64
TEXT = "the quick cheetah ran across a wide plain while rain fell on distant hills"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("triton"), ON_DEMAND) as server:
        yield server


def assert_direct(engine, requests, answers):
    """A batch may use other kernels than one request does, so they may round differently."""
    context = engine.create_context(threads=1)
    for request, answer in zip(requests, answers, strict=True):
        assert isinstance(answer, dict), answer
        direct = context.run(**request)
        assert answer.keys() == direct.keys()
        for name, values in direct.items():
            np.testing.assert_allclose(answer[name], values, rtol=1e-4, atol=1e-4, strict=True)


@pytest.fixture(scope="module")
def text_model():
    return Path(hf_hub_download(TEXT_MODEL, "onnx/model.onnx"))


def sentences(shapes):
    """A request for each number of sentences and of tokens."""
    tokenizer = Tokenizer.from_file(hf_hub_download(TEXT_MODEL, "tokenizer.json"))
    parts = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    random, words, requests = np.random.default_rng(0), TEXT.split(), []
    for rows, length in shapes:
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length)
        texts = [" ".join(random.choice(words, random.integers(3, length))) for _ in range(rows)]
        batch = tokenizer.encode_batch(texts)
        requests.append({k: np.array([getattr(x, v) for x in batch]) for k, v in parts.items()})
    return requests


def test_a_text_model_from_onnx_runs_full_batches(server, text_model, device):
    config = full_batches(16) + instances(device, 2) + parameters(effort="quick")
    name = server.load(text_model.read_bytes(), config, "model.onnx")
    engine = taut.build(text_model, device=device, effort="quick")
    for length in (12, 40):
        requests = sentences([(1, length)] * CLIENTS)
        assert_direct(engine, requests, server.infer_at_once(name, requests))
    assert server.runs(name) == {16: 8}

    requests[5]["input_ids"][0, 3] = 1_000_000
    answers = server.infer_at_once(name, requests)
    assert "out of range" in answers.pop(5)
    assert_direct(engine, requests[:5] + requests[6:], answers)


def test_a_text_plan_takes_requests_of_many_shapes(server, text_model, device):
    inputs = ("input_ids", "attention_mask", "token_type_ids")
    shapes = dict.fromkeys(inputs, ((1, 1), (8, 16), (32, 64)))
    engine = taut.build(text_model, device=device, effort="quick", shapes=shapes)
    name = server.load(engine.plan, instances(device, 2))
    config = server.client.get_model_config(name)
    assert (config["max_batch_size"], "dynamic_batching" in config) == (32, True)
    requests = sentences([(1 + i % 3, (8, 16, 23, 64)[i % 4]) for i in range(CLIENTS)])
    assert_direct(engine, requests, server.infer_at_once(name, requests))
    assert server.statistics(name)["inference_count"] == sum(1 + i % 3 for i in range(CLIENTS))


def test_a_vision_model_runs_full_batches(server, device):
    model = resnet18()
    name = server.load(model, full_batches(8) + instances(device, 2) + parameters(effort="quick"))
    tiles = np.random.default_rng(0).standard_normal((CLIENTS, 1, 3, 14, 14), np.float32)
    requests = [{"image": x.repeat(16, 2).repeat(16, 3)} for x in tiles]
    answers = server.infer_at_once(name, requests)
    engine = taut.build(model.SerializeToString(), device=device, effort="quick")
    assert_direct(engine, requests, answers)
    assert server.runs(name) == {8: 8}


def test_the_server_uses_only_loopback(server):
    sockets = psutil.Process(server.process.pid).net_connections("inet")
    assert {end.ip for x in sockets for end in (x.laddr, x.raddr) if end} == {"127.0.0.1"}
