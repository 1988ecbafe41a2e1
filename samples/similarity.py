"""Ranks sentences by their similarity to a question, with all-MiniLM-L6-v2 running on Taut.

python samples/similarity.py ["QUESTION" "SENTENCE" ...]
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
BUILD = Path(__file__).resolve().parent.parent / "build"
LONGEST = 256  # tokens, as the model was trained
TEXTS = [
    "How can I make my neural network run faster?",
    "The bakery on the corner sells out of bread by noon.",
    "Fusing kernels and lowering precision cuts a model's inference time.",
    "A cheetah can run faster than any other land animal.",
    "Deep learning models are trained with gradient descent.",
    "It rained for the whole of our week in Lisbon.",
]


def taut(*arguments: str | Path) -> None:
    print("$ taut", *arguments, flush=True)
    result = subprocess.run(
        [BUILD / "bin/taut", *arguments], stdout=subprocess.DEVNULL, check=False
    )
    if result.returncode != 0:
        sys.exit(result.returncode)


def tokenize(texts: list[str]) -> dict[str, np.ndarray]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(LONGEST)
    encodings = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings]),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings]),
    }


def embed(states: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The mean of each sentence's token states, as a unit vector."""
    sums = (states * mask[..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def has_gpu() -> bool:
    listing = subprocess.run(
        [BUILD / "bin/taut", "devices"], capture_output=True, text=True, check=True
    )
    return any(line.startswith("cuda:") for line in listing.stdout.splitlines())


def main(texts: list[str]) -> None:
    folder = BUILD / "demo"
    folder.mkdir(exist_ok=True)
    plan, tokens, states, timing = (
        folder / name for name in ("minilm.taut", "tokens.npz", "states.npz", "timing.json")
    )
    inputs = tokenize(texts)
    np.savez(tokens, allow_pickle=False, **inputs)

    batch, length = inputs["input_ids"].shape
    sizes = f"1x1..{batch}x{length}..{max(batch, 32)}x{LONGEST}"
    shapes = [f"--shape={name}={sizes}" for name in inputs]
    precision = "fp16" if has_gpu() else "fp32"
    taut(
        "build",
        hf_hub_download(MODEL, "onnx/model.onnx"),
        "-o",
        plan,
        "--precision",
        precision,
        *shapes,
    )
    taut("bench", plan, "--inputs", tokens, "--outputs", states, "--json", timing)

    vectors = embed(np.load(states)["last_hidden_state"], inputs["attention_mask"])
    print(f"\n{texts[0]}")
    for score, text in sorted(zip(vectors[1:] @ vectors[0], texts[1:], strict=True), reverse=True):
        print(f"  {score:5.2f}  {text}")
    figures = json.loads(timing.read_text())
    setting = f"in {precision} on {figures['device_name']}"
    print(f"\n{batch} sentences in {figures['median_ms']:.3g} ms, {setting}")


if __name__ == "__main__":
    main(sys.argv[1:] or TEXTS)
