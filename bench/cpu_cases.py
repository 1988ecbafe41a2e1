"""The models of the CPU benchmark: some of the zoo's, and trained ones as they are published."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import finish, start_exports
from huggingface_hub import hf_hub_download

Inputs = dict[str, Any]
MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def sentences() -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 20000, (8, 64))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def phonemes() -> Inputs:
    """With no noise, so that all give the same sound."""
    ids = np.random.default_rng(0).integers(14, 60, (1, 100))
    return {"input": ids, "input_lengths": np.array([100]), "scales": np.array([0, 1, 0], "f4")}


def next_token() -> Inputs:
    """After 128 others."""
    random = np.random.default_rng(0)
    names = [f"past_key_values.{x}.{kind}" for x in range(30) for kind in ("key", "value")]
    return {
        "input_ids": np.array([[500]]),
        "attention_mask": np.ones((1, 129), np.int64),
    } | {name: random.standard_normal((1, 3, 128, 64), np.float32) for name in names}


PUBLISHED: dict[str, tuple[str, str, Callable[[], Inputs]]] = {
    "minilm-b8s64": (MINILM, "onnx/model.onnx", sentences),
    "minilm_quantized-b8s64": (MINILM, "onnx/model_quantized.onnx", sentences),
    "piper": (
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        phonemes,
    ),
}
INT4_DECODER = "smollm2_int4-token"
USUAL = [
    "bert_base-b1s128", "resnet50-b1", "minilm-b8s64", "efficientnet_b0-b1", "piper", "yolo11s-b1",
    "minilm_quantized-b8s64", "convnext_tiny-b1", "conformer-b1", "crnn-b4", "dlrm-b512",
    "segformer_b2-b1",
]  # fmt: skip


def export_int4_decoder(folder: Path) -> Path:
    """By onnxruntime-genai's model builder."""
    if not (folder / "model.onnx").exists():
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SMOLLM2]
        command += ["-o", str(folder), "-c", str(folder / "cache"), "-p", "int4", "-e", "cpu"]
        subprocess.run(
            [*command, "--extra_options", "hf_token=false"], check=True, stdout=sys.stderr
        )
    return folder / "model.onnx"


def prepare(case: str, folder: Path) -> tuple[Path, Inputs]:
    if case == INT4_DECODER:
        return export_int4_decoder(folder / case), next_token()
    if case in PUBLISHED:
        repository, name, make_inputs = PUBLISHED[case]
        return Path(hf_hub_download(repository, name)), make_inputs()
    finish(start_exports(folder, [case]))
    inputs = dict(np.load(folder / f"{case}.npz"))
    del inputs["output"]
    return folder / f"{case}.onnx", inputs
