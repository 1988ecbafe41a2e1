"""Ranks sentences by their similarity to a question, with all-MiniLM-L6-v2 running on Taut.

python samples/similarity.py ["QUESTION" "SENTENCE" ...]
"""

import statistics
import sys
import timeit

import numpy as np
import taut
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
LONGEST = 256  # tokens, as the model was trained
TEXTS = [
    "How can I make my neural network run faster?",
    "The bakery on the corner sells out of bread by noon.",
    "Fusing kernels and lowering precision cuts a model's inference time.",
    "A cheetah can run faster than any other land animal.",
    "Deep learning models are trained with gradient descent.",
    "It rained for the whole of our week in Lisbon.",
]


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


def main(texts: list[str]) -> None:
    inputs = tokenize(texts)
    batch, length = inputs["input_ids"].shape
    sizes = [(1, 1), (batch, length), (max(batch, 32), LONGEST)]
    device = taut.query_device()
    engine = taut.build(
        hf_hub_download(MODEL, "onnx/model.onnx"),
        precision="fp32" if device.device == "cpu" else "fp16",
        shapes=dict.fromkeys(inputs, sizes),
    )

    vectors = embed(engine(inputs)["last_hidden_state"], inputs["attention_mask"])
    print(f"\n{texts[0]}")
    for score, text in sorted(zip(vectors[1:] @ vectors[0], texts[1:], strict=True), reverse=True):
        print(f"  {score:5.2f}  {text}")
    seconds = statistics.median(timeit.repeat(lambda: engine(inputs), number=1, repeat=30))
    setting = f"in {engine.plan.precision} on {device.name}, from the host and back"
    print(f"\n{batch} sentences in {1e3 * seconds:.3g} ms, {setting}")


if __name__ == "__main__":
    main(sys.argv[1:] or TEXTS)
