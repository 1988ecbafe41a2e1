"""Trained models, as Optimum and onnxruntime-genai export them, against `transformers`."""

import sys

import pytest
import taut
import torch
import transformers
from programs import call
from scipy.io import wavfile
from scipy.signal import resample_poly

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = ["The capital of France is", "Once upon a time, in a village by the sea, there lived", "Hi"]
NEW = 40


@pytest.fixture(scope="module")
def export(request, tmp_path_factory):
    """Optimum needs an older `transformers`, and so an environment of its own."""
    models = request.config.getoption("--model-folder") or tmp_path_factory.mktemp("models")
    environment = models / "optimum"

    def folder_of(name, exporter="optimum"):
        folder = models / f"{name.rpartition('/')[2]}-{exporter}"
        if folder.exists():
            return folder
        unfinished = folder.with_name(f"{folder.name}-unfinished")
        if exporter == "genai":
            options = ["-p", "fp32", "-e", "cpu", "--extra_options", "hf_token=false"]
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
            call(*builder, "-m", name, "-o", unfinished, "-c", models / "genai", *options)
        else:
            if not environment.exists():
                call(sys.executable, "-m", "venv", environment)
            packages = ["optimum-onnx[onnxruntime]==0.1.0", "torch==2.11.0", "sentencepiece"]
            call(environment / "bin/pip", "install", "--quiet", *packages)
            call(environment / "bin/optimum-cli", "export", "onnx", "-m", name, unfinished)
        return unfinished.rename(folder)

    return folder_of


@pytest.mark.parametrize(
    ("name", "exporter"),
    [
        ("openai-community/gpt2", "optimum"),
        (SMOL, "optimum"),
        (SMOL, "genai"),
        ("google-t5/t5-small", "optimum"),
    ],
)
def test_the_greedy_tokens_are_the_same(name, exporter, device, export):
    has_encoder = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(name, dtype=torch.float32)
    task = "translate English to German: " if has_encoder else ""
    prompts = transformers.AutoTokenizer.from_pretrained(name)([task + t for t in TEXTS]).input_ids
    want = [
        model.generate(torch.tensor([prompt]), max_new_tokens=NEW, do_sample=False)[
            0, 1 if has_encoder else len(prompt) :
        ].tolist()
        for prompt in prompts
    ]

    single = taut.Generator(export(name, exporter), device=device)
    assert [list(single.generate(prompt, max_new_tokens=NEW)) for prompt in prompts] == want
    batched = taut.Generator(export(name, exporter), device=device, max_batch=3, max_length=128)
    steps = batched.generate_batch(prompts, max_new_tokens=NEW)
    assert [[t for t in own if t is not None] for own in zip(*steps, strict=True)] == want


def test_whisper_hears_what_transformers_hears(device, export, speech):
    name = "openai/whisper-tiny"
    processor = transformers.WhisperProcessor.from_pretrained(name)
    features = processor(speech, sampling_rate=16000, return_tensors="pt").input_features
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    want = model.generate(features, language="en", task="transcribe")[0].tolist()

    processor.tokenizer.set_prefix_tokens(language="en", task="transcribe")
    generator = taut.Generator(export(name), device=device)
    got = generator.generate(processor.tokenizer.prefix_tokens, inputs={"input_features": features})
    assert list(got) == [*want, processor.tokenizer.eos_token_id]
    assert "lighthouse" in processor.decode(want)


@pytest.fixture
def speech(tmp_path):
    """A sentence that eSpeak NG says, at 16 kHz."""
    path = tmp_path / "speech.wav"
    call(
        "espeak-ng", "-s", "140", "-w", path, "The old man walked to the lighthouse every morning."
    )
    rate, samples = wavfile.read(path)
    return resample_poly(samples / 32768, 16000, rate)
