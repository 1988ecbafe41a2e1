"""Answers a message with SmolLM2 (Hugging Face, Apache 2.0), and prints the words as they come.

samples/run chat [MESSAGE]
"""

import subprocess
import sys
from pathlib import Path

import taut
from tokenizers.decoders import DecodeStream
from transformers import AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = Path(__file__).resolve().parent.parent / "build/samples/chat"


def export() -> None:
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    options = [
        "-m",
        MODEL,
        "-o",
        str(FOLDER),
        "-c",
        str(FOLDER / "cache"),
        "-p",
        "fp32",
        "-e",
        "cpu",
    ]
    subprocess.run(
        [*builder, *options, "--extra_options", "hf_token=false"], stdout=sys.stderr, check=True
    )


def main(message: str = "What is the capital of France?") -> None:
    if not (FOLDER / "tokenizer.json").exists():
        export()
    has_gpu = taut.query_device().device != "cpu"
    generator = taut.Generator(FOLDER, precision="fp16" if has_gpu else "fp32")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": message}], add_generation_prompt=True, return_dict=False
    )
    text = DecodeStream(skip_special_tokens=True)
    for token in generator.generate(prompt, max_new_tokens=200):
        print(text.step(tokenizer.backend_tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main(*sys.argv[1:2])
