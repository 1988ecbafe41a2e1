"""Mixtures of experts as PyTorch exports them: only the chosen ones are computed, with the same
results."""

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional

HIDDEN, INNER, EXPERTS = 32, 48, 5
SIZES = {
    "vocab_size": 64,
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_experts_per_tok": 2,
    "use_cache": False,
}
CONFIGS = {
    "mixtral": lambda: transformers.MixtralConfig(num_local_experts=EXPERTS, **SIZES),
    "gpt-oss": lambda: transformers.GptOssConfig(num_local_experts=EXPERTS, head_dim=16, **SIZES),
    "llama4": lambda: transformers.Llama4TextConfig(
        num_local_experts=EXPERTS, head_dim=16, intermediate_size_mlp=INNER, **SIZES
    ),
}


class Decoder(nn.Module):
    def __init__(self, name):
        super().__init__()
        how = {} if name == "llama4" else {"experts_implementation": "batched_mm"}
        self.model = transformers.AutoModel.from_config(CONFIGS[name](), **how)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=0.2)

    def forward(self, x):
        if self.model.config.model_type != "llama4_text":
            return self.model(inputs_embeds=x).last_hidden_state
        for layer in self.model.layers:  # its attention's complex numbers do not export
            x = layer.feed_forward(x)[0].view_as(x).tanh()
        return x


class Mixture(nn.Module):
    """The ways in which people write one. Each is a method."""

    def __init__(self, form):
        super().__init__()
        self.form = form
        self.router = nn.Linear(HIDDEN, EXPERTS)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(HIDDEN, INNER), nn.GELU(), nn.Linear(INNER, HIDDEN))
            for _ in range(EXPERTS)
        )
        self.up = nn.Parameter(torch.randn(EXPERTS, 2 * INNER, HIDDEN) / 6)
        self.bias = nn.Parameter(torch.randn(EXPERTS, 2 * INNER))
        self.down = nn.Parameter(torch.randn(EXPERTS, HIDDEN, INNER) / 6)

    def forward(self, x):
        if self.form == "masked_softmax":
            return self.masked_softmax(x)
        rows = x.reshape(-1, HIDDEN)
        weights, chosen = self.router(rows).softmax(-1).topk(2)
        return getattr(self, self.form)(rows, weights, chosen).reshape(x.shape)

    @staticmethod
    def gate(both):
        return functional.silu(both[..., ::2]) * both[..., 1::2].clamp(-1, 1)

    @staticmethod
    def scores(weights, chosen):
        return weights.new_zeros(weights.shape[0], EXPERTS).scatter(1, chosen, weights)

    def gathered_einsum(self, x, weights, chosen):
        inner = self.gate(torch.einsum("mk,mtnk->mtn", x, self.up[chosen]))
        y = torch.einsum("mtk,mtnk->mtn", inner, self.down[chosen])
        return torch.einsum("mtn,mt->mn", y, weights)

    def dense_bmm(self, x, weights, chosen):
        repeated = x.repeat(EXPERTS, 1).view(EXPERTS, -1, HIDDEN)
        inner = self.gate(torch.bmm(repeated, self.up.transpose(1, 2)) + self.bias[:, None])
        return (
            torch.bmm(inner, self.down.transpose(1, 2)) * self.scores(weights, chosen).T[..., None]
        ).sum(0)

    def dense_einsum(self, x, weights, chosen):
        scores = (functional.one_hot(chosen, EXPERTS) * weights[..., None]).sum(1)
        inner = self.gate(torch.einsum("mk,enk->men", x, self.up))
        return torch.einsum("me,men->mn", scores, torch.einsum("mek,enk->men", inner, self.down))

    def one_wide_layer(self, x, weights, chosen):
        inner = self.gate(functional.linear(x, self.up.flatten(0, 1)).view(-1, EXPERTS, 2 * INNER))
        weighted = inner * self.scores(weights, chosen)[..., None]
        return weighted.flatten(1) @ self.down.transpose(1, 2).flatten(0, 1)

    def masked_softmax(self, x):
        logits = self.router(x)
        best, chosen = logits.topk(2)
        scores = torch.full_like(logits, -torch.inf).scatter(-1, chosen, best).softmax(-1)
        stacked = torch.stack([expert(x) for expert in self.experts], -1)
        return (stacked * scores[..., None, :]).sum(-1)

    def dense_loop(self, x, weights, chosen):
        total = x
        for number, expert in enumerate(self.experts):
            total = total + expert(x) * (weights * (chosen == number)).sum(1, keepdim=True)
        return total

    def index_add_loop(self, x, weights, chosen):
        """As in `transformers` 4."""
        total = torch.zeros_like(x)
        masks = functional.one_hot(chosen, EXPERTS).permute(2, 1, 0)
        for number, expert in enumerate(self.experts):
            choice, token = torch.where(masks[number])
            rows = x[None, token].reshape(-1, HIDDEN)
            total.index_add_(0, token, expert(rows) * weights[token, choice, None])
        return total


def check(taut, device, module, dynamo, matmuls, dynamic=True):
    x = torch.randn(3, 7, HIDDEN)
    free = {0: "batch", 1: "length"}
    shapes = {"dynamic_shapes": (free,)} if dynamo else {"dynamic_axes": {"x": free}}
    names = {"input_names": ["x"], "output_names": ["y"]}
    path = taut.folder / "model.onnx"
    torch.onnx.export(
        module.eval(), (x,), path, dynamo=dynamo, **names, **(shapes if dynamic else {})
    )
    ranges = [f"--shape=x=1x1x{HIDDEN}..3x7x{HIDDEN}..4x50x{HIDDEN}"] if dynamic else []
    taut("build", path, "-o", "plan", f"--device={device}", "--effort=quick", *ranges)
    graph = taut("inspect", "plan", "--graph").stdout
    assert graph.count(" = grouped_matmul ") == matmuls
    assert "read_sizes" not in graph
    for given in [x, torch.randn(1, 1, HIDDEN), torch.randn(4, 50, HIDDEN)] if dynamic else [x]:
        got = taut.run("plan", {"x": given.numpy()}, f"--device={device}")["y"]
        np.testing.assert_allclose(got, module(given).detach(), 1e-4, 1e-4)


@pytest.mark.parametrize("name", CONFIGS)
def test_decoders_of_transformers(taut, device, name):
    torch.manual_seed(0)
    check(taut, device, Decoder(name), dynamo=True, matmuls=4)


DENSE = ["dense_bmm", "dense_einsum", "one_wide_layer", "masked_softmax", "dense_loop"]


@pytest.mark.parametrize("dynamic", [True, False])
@pytest.mark.parametrize(
    ("form", "dynamo"),
    [(form, dynamo) for form in ["gathered_einsum", *DENSE, "index_add_loop"] for dynamo in (0, 1)],
)
def test_each_way_of_writing_it(taut, device, form, dynamo, dynamic):
    torch.manual_seed(0)
    check(taut, device, Mixture(form), bool(dynamo), matmuls=2, dynamic=dynamic)
