"""Token generation with a model of Llama-3.2-1B's sizes and seeded weights, in float16.

    python decode.py export FOLDER   Hugging Face's model as one ONNX step with its cache
    python decode.py peer            a plain PyTorch step, compiled and replayed as one CUDA graph
    python decode.py taut FOLDER [KEY=VALUE ...]   that step in a loop, with its caches in place

Each prints milliseconds a token, for every batch and past length in POINTS. The floor is the bytes
of the weights and the cache over the card's copy bandwidth.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn

LAYERS = int(os.environ.get("DECODE_LAYERS", "16"))
WIDTH, HEADS, KV_HEADS, HEAD, INNER = 2048, 32, 8, 64, 8192
VOCABULARY = int(os.environ.get("DECODE_VOCABULARY", "128256"))
POINTS = [(1, 128), (1, 4096), (16, 1024)]
CACHES = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("keys", "values")]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Step(nn.Module):
    def __init__(self) -> None:
        import transformers

        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=WIDTH,
            intermediate_size=INNER,
            num_hidden_layers=LAYERS,
            num_attention_heads=HEADS,
            num_key_value_heads=KV_HEADS,
            attn_implementation="eager",
        )
        with torch.device(DEVICE):
            self.model = transformers.LlamaForCausalLM(config).cpu()

    def forward(self, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        import transformers

        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        hidden = self.model.model(ids, past_key_values=cache)[0]
        token = self.model.lm_head(hidden[:, -1:]).argmax(-1)
        return token, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export(folder: str) -> None:
    Path(folder).mkdir(exist_ok=True)
    torch.onnx.export(
        Step().eval(),
        (torch.randint(1000, (2, 3)), *(torch.randn(2, KV_HEADS, 5, HEAD) for _ in CACHES)),
        f"{folder}/step.onnx",
        input_names=["ids", *CACHES],
        output_names=["next", *(f"next_{n}" for n in CACHES)],
        dynamic_axes={"ids": {0: "batch", 1: "new"}}
        | {name: {0: "batch", 2: "past"} for name in CACHES},
        dynamo=False,
    )


class PlainLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(WIDTH) for _ in range(2))
        self.qkv = nn.Linear(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD, False)
        self.out, self.down = nn.Linear(WIDTH, WIDTH, False), nn.Linear(INNER, WIDTH, False)
        self.gate_up = nn.Linear(WIDTH, 2 * INNER, False)

    def forward(
        self, x: torch.Tensor, turn: torch.Tensor, keys: torch.Tensor, values: torch.Tensor
    ) -> torch.Tensor:
        heads = self.qkv(self.norms[0](x)).view(len(x), -1, HEAD)
        qk = heads[:, : HEADS + KV_HEADS]
        qk = qk * turn[0] + qk.roll(HEAD // 2, -1) * turn[1]
        keys[:, :, -1], values[:, :, -1] = qk[:, HEADS:], heads[:, HEADS + KV_HEADS :]
        mixed = nn.functional.scaled_dot_product_attention(
            qk[:, :HEADS, None], keys, values, enable_gqa=True
        )
        x = x + self.out(mixed.flatten(1))
        gate, up = self.gate_up(self.norms[1](x)).chunk(2, -1)
        return x + self.down(nn.functional.silu(gate) * up)


@torch.no_grad()
def peer() -> None:
    """Its length is fixed, and its layers are compiled one at a time."""
    from peers import replay_ms

    with torch.device(DEVICE):
        layers = nn.ModuleList(PlainLayer() for _ in range(LAYERS)).half()
        table, norm, head = (
            nn.Embedding(VOCABULARY, WIDTH).half(),
            nn.RMSNorm(WIDTH).half(),
            nn.Linear(WIDTH, VOCABULARY, False).half(),
        )
        turn, big = torch.rand(2, HEAD).half(), torch.rand(1 << 29)
        bytes_a_ms = 2 * big.nbytes / replay_ms(big.neg)[0]
        weights = sum(p.nbytes for p in [*layers.parameters(), head.weight])
        run_layer = torch.compile(PlainLayer.forward, dynamic=False)
        for batch, past in POINTS:
            caches = [
                [torch.randn(batch, KV_HEADS, past + 1, HEAD).half() for _ in range(2)]
                for _ in layers
            ]
            ids = torch.randint(1000, (batch,))

            def step(
                ids: torch.Tensor = ids, caches: list[list[torch.Tensor]] = caches
            ) -> torch.Tensor:
                x = table(ids)
                for layer, cache in zip(layers, caches, strict=True):
                    x = run_layer(layer, x, turn, *cache)
                return head(norm(x)).argmax(-1)

            floor = (weights + 2 * LAYERS * caches[0][0].nbytes) / bytes_a_ms
            print(
                json.dumps(
                    {"batch": batch, "past": past, "peer_ms": replay_ms(step)[0], "floor_ms": floor}
                )
            )


def taut_loop(folder: str, *options: str) -> None:
    import taut

    more: dict[str, Any] = dict(option.split("=") for option in options)
    for batch, past in POINTS:
        cache = [(batch, KV_HEADS, length, HEAD) for length in (1, past, past + 256)]
        began = time.perf_counter()
        engine = taut.build(
            f"{folder}/step.onnx",
            precision="fp16",
            io_dtype="float16",
            shapes={"ids": (batch, 1), CACHES[0]: cache},
            states={f"next_{n}": n for n in CACHES},
            **more,
        )
        row = {
            "batch": batch,
            "past": past,
            "options": options,
            "build_s": round(time.perf_counter() - began, 1),
        }
        context = engine.create_context()
        storage = [
            torch.randn(batch, KV_HEADS, past + 256, HEAD, device=DEVICE).half() for _ in CACHES
        ]
        ids = [torch.ones(batch, 1, dtype=torch.int64, device=DEVICE) for _ in range(2)]
        for label in "first_sequence_ms", "second_sequence_ms", "third_sequence_ms":
            began = time.perf_counter()
            for token in range(64):
                context.bind("ids", ids[token % 2])
                context.bind("next", ids[1 - token % 2])
                for name, memory in zip(CACHES, storage, strict=True):
                    context.bind_state(name, memory, past + token)
                context.enqueue()
            context.synchronize()
            row[label] = round((time.perf_counter() - began) * 1e3 / 64, 3)
        print(json.dumps(row))


if __name__ == "__main__":
    {"export": export, "peer": peer, "taut": taut_loop}[sys.argv[1]](*sys.argv[2:])
