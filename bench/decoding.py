"""GPT-2's greedy decoding: Taut with its caches in place, beside PyTorch's eager `generate`.

As a program, it exports the model into the folder that it is given.
"""

import statistics
import sys
import time
from pathlib import Path

import torch
import transformers
from common import Taut

LAYERS, HEADS, WIDTH = 12, 12, 64
PROMPT, NEW_TOKENS = 32, 128
CACHES = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("keys", "values")]


def make_model() -> torch.nn.Module:
    """With the usual, smaller weights, a random model only repeats one token."""
    torch.manual_seed(0)
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(initializer_range=0.06)).eval()


class Step(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = make_model()
        self.model.set_attn_implementation("eager")

    def forward(self, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        hidden = self.model.transformer(ids, past_key_values=cache)[0]
        token = self.model.lm_head(hidden[:, -1:]).argmax(-1)
        return token, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export(folder: Path) -> None:
    torch.onnx.export(
        Step().eval(),
        (torch.randint(1000, (1, 3)), *(torch.randn(1, HEADS, 5, WIDTH) for _ in CACHES)),
        folder / "gpt2-step.onnx",
        input_names=["ids", *CACHES],
        output_names=["next", *(f"next_{name}" for name in CACHES)],
        dynamic_axes={"ids": {1: "new"}} | {name: {2: "past"} for name in CACHES},
        dynamo=False,
    )


def build(taut: Taut, folder: Path, options: list[str]) -> Path:
    """One profile is for prompts, and one for single tokens."""

    def cache(*lengths: int) -> str:
        return "..".join(f"1x{HEADS}x{length}x{WIDTH}" for length in lengths)

    plan = taut.scratch / "gpt2.taut"
    shapes = [
        f"ids=1x1..1x{PROMPT}..1x512@0",
        f"{CACHES[0]}={cache(0)}@0",
        "ids=1x1@1",
        f"{CACHES[0]}={cache(1, 128, 1023)}@1",
    ]
    states = [f"--state=next_{name}={name}" for name in CACHES]
    flags = [*options, *states, *(f"--shape={shape}" for shape in shapes)]
    taut.seconds("build", folder / "gpt2-step.onnx", "-o", plan, *flags)
    return plan


def time_generate(model: torch.nn.Module, prompt: torch.Tensor) -> float:
    times = []
    for _ in range(4):
        began = time.perf_counter()
        made = model.generate(prompt, do_sample=False, max_new_tokens=NEW_TOKENS, eos_token_id=None)
        assert len(made[0].tolist()) == PROMPT + NEW_TOKENS
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


@torch.no_grad()
def compare(taut: Taut, plan: Path) -> bool:
    """Rounding may swap two close tokens, so each is judged by its float32 logit."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = make_model().to(device)
    prompt = torch.randint(1000, 20000, (1, PROMPT), device=device)
    own = taut.measure("taut_decode", plan, NEW_TOKENS, *prompt[0].tolist())
    tokens = torch.tensor([own["tokens"]], device=device)
    logits = model(torch.cat([prompt, tokens], 1))[0][0, PROMPT - 1 : -1]
    behind = logits.max(1).values - logits.gather(1, tokens.T)[:, 0]
    peer = time_generate(model.half() if device == "cuda" else model, prompt)
    print(
        f"GPT-2, {NEW_TOKENS} tokens after {PROMPT}: generate {1e3 * peer:.1f} ms, "
        f"Taut {1e3 * own['seconds']:.1f} ms, ratio {peer / own['seconds']:.2f}; "
        f"{int((behind == 0).sum())} are float32's choice, {len(set(own['tokens']))} distinct, "
        f"and the worst is {float(behind.max()):.3f} behind in logits"
    )
    return bool(behind.max() < 0.05 * logits.std())


if __name__ == "__main__":
    export(Path(sys.argv[1]))
