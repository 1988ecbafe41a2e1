"""A mixture-of-experts layer that computes only the chosen experts, beside one that computes all.

    python bench/experts.py [--bin FOLDER]

Both models have a router and SwiGLU experts, by default of gpt-oss-20b's widths, and read the same
weights. The first is com.microsoft's MoE. The second is two large matmuls, with the experts that a
token has not chosen weighted by zero: the fastest way to compute them all. Its mask is a comparison
with the least chosen logit, a form that Taut leaves as it is.

"Experts read" is how many the tokens choose between them. While memory is the limit, no kernel can
take less than that share of the time.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx.parser
from common import DEFAULT_BIN, Taut, print_heading, print_row
from numpy.typing import NDArray

import onnx

Array: TypeAlias = NDArray[np.float16]
Weights = dict[str, Array]
MOST_ERROR = 5e-3
CHECKED_TOKENS = 16

CHOSEN = """
    logits = MatMul(x, router)
    output = com.microsoft.MoE<k={k}, activation_type="swiglu", swiglu_fusion=2,
        normalize_routing_weights=1>(x, logits, fc1, "", fc2)
"""
ALL = """
    logits = MatMul(x, router)
    k = Constant<value_ints=[{k}]>()
    best, unused = TopK(logits, k)
    last = Constant<value_ints=[-1]>()
    least = ReduceMin(best, last)
    is_left_out = Less(logits, least)
    lowest = Constant<value_float=-60000.0>()
    hidden = CastLike(lowest, logits)
    kept = Where(is_left_out, hidden, logits)
    scores = Softmax(kept)
    both = Gemm<transB=1>(x, wide_fc1)
    by_expert = Constant<value_ints=[-1, {experts}, {twice_inner}]>()
    parts = Reshape(both, by_expert)
    gate, up = Split<axis=2, num_outputs=2>(parts)
    share = Sigmoid(gate)
    silu = Mul(gate, share)
    gated = Mul(silu, up)
    column = Unsqueeze(scores, last)
    weighted = Mul(gated, column)
    rows = Flatten(weighted)
    output = MatMul(rows, tall_fc2)
"""


def make_weights(experts: int, hidden: int, inner: int) -> Weights:
    def matrices(seed: int, *shape: int) -> Array:
        # Windows of one random sequence, since drawing every weight would take most of the run.
        count = shape[1] * shape[2]
        pool = np.random.default_rng(seed).standard_normal(count + 1009 * experts, np.float32)
        halves = (pool / shape[2] ** 0.5).astype(np.float16)
        return np.stack([halves[1009 * i :][:count].reshape(shape[1:]) for i in range(experts)])

    # Each logit is one of a token's elements, so that rounding cannot change the choice.
    return {
        "router": np.eye(hidden, experts, dtype=np.float16),
        "fc1": matrices(1, experts, 2 * inner, hidden),
        "fc2": matrices(2, experts, hidden, inner),
    }


def make_tokens(count: int, hidden: int, experts: int) -> Array:
    random = np.random.default_rng(count)
    x = random.standard_normal((count, hidden), np.float32).astype(np.float16)
    x[:, :experts] = random.permuted(np.tile(np.linspace(-2, 2, experts), (count, 1)), axis=1)
    return x


def write_model(path: Path, body: str, hidden: int, weights: Weights) -> Path:
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        experts (float16[tokens, {hidden}] x) => (float16[tokens, {hidden}] output) {{ {body} }}"""
    )
    for name, array in weights.items():
        location = f"{path.stem}.{name}"
        array.tofile(path.parent / location)
        tensor = model.graph.initializer.add(
            name=name,
            data_type=onnx.TensorProto.FLOAT16,
            dims=array.shape,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        tensor.external_data.add(key="location", value=location)
    path.write_bytes(model.SerializeToString())
    return path


def expected(x: Array, weights: Weights, k: int) -> NDArray[np.float32]:
    logits = x[:, : len(weights["fc1"])].astype(np.float32)
    scores = np.exp(logits) * (logits >= np.sort(logits)[:, -k, None])
    scores /= scores.sum(1, keepdims=True)

    def term(expert: int) -> NDArray[np.float32]:
        gate, up = np.split(x @ weights["fc1"][expert].astype(np.float32).T, 2, axis=1)
        y = (gate / (1 + np.exp(-gate)) * up) @ weights["fc2"][expert].astype(np.float32).T
        return np.asarray(scores[:, expert, None] * y, np.float32)

    with ThreadPoolExecutor() as pool:
        return np.sum(list(pool.map(term, range(scores.shape[1]))), axis=0)


def write_models(folder: Path, weights: Weights, k: int) -> list[Path]:
    experts, hidden, inner = weights["fc2"].shape
    sizes = {"k": k, "experts": experts, "twice_inner": 2 * inner}
    with ThreadPoolExecutor() as pool:
        written = pool.submit(
            write_model, folder / "chosen.onnx", CHOSEN.format(**sizes), hidden, weights
        )
        dense = {
            "router": weights["router"],
            "wide_fc1": weights["fc1"].reshape(-1, hidden),
            "tall_fc2": np.concatenate(
                list(pool.map(np.ascontiguousarray, weights["fc2"].swapaxes(1, 2)))
            ),
        }
        every = write_model(folder / "all.onnx", ALL.format(**sizes), hidden, dense)
        return [written.result(), every]


def build(taut: Taut, model: Path, given: argparse.Namespace) -> Path:
    """With a profile for each number of tokens."""
    plan = model.with_suffix(".taut")
    shapes = [f"--shape=x={count}x{given.hidden}@{i}" for i, count in enumerate(given.tokens)]
    options = [f"--device={given.device}", "--precision=fp16", "--no-timing-cache"]
    took = taut.seconds("build", model, "-o", plan, *options, *shapes)
    print(f"built {plan.name} in {took:.1f} s", file=sys.stderr)
    return plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bin", type=Path, default=DEFAULT_BIN)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--experts", type=int, default=16)
    parser.add_argument("-k", type=int, default=2, help="how many experts a token chooses")
    parser.add_argument("--hidden", type=int, default=2880)
    parser.add_argument("--inner", type=int, default=2880)
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 16, 4096])
    parser.add_argument("--profile", action="store_true", help="show each step's time too")
    given = parser.parse_args()

    weights = make_weights(given.experts, given.hidden, given.inner)
    inputs = [make_tokens(count, given.hidden, given.experts) for count in given.tokens]
    checked = [slice(None, None, max(count // CHECKED_TOKENS, 1)) for count in given.tokens]
    samples = [x[rows] for x, rows in zip(inputs, checked, strict=True)]
    ends = np.cumsum([len(sample) for sample in samples])
    errors, profiles = [], []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        reference = pool.submit(expected, np.concatenate(samples), weights, given.k)
        taut = Taut(given.bin, Path(folder))
        plans = [
            build(taut, model, given) for model in write_models(taut.scratch, weights, given.k)
        ]
        wanted = np.split(reference.result(), ends[:-1])
        print_heading(["Tokens", "Experts read", "Chosen, us", "All, us", "Ratio", "Error"])
        for x, rows, want in zip(inputs, checked, wanted, strict=True):
            data, outputs = taut.scratch / "x.npz", taut.scratch / "y.npz"
            np.savez(data, x=x)
            times = []
            for plan in plans:
                options = [f"--device={given.device}", "--duration=0.2", f"--outputs={outputs}"]
                options += ["--profile"] if given.profile else []
                figures = taut.bench(plan, f"--inputs={data}", *options)
                times.append(1e3 * figures["median_ms"])
                got = np.load(outputs)["output"][rows].astype(np.float32)
                errors.append(float(np.linalg.norm(got - want) / np.linalg.norm(want)))
                profiles.append((f"{plan.stem}, {len(x)} tokens", figures))
            read = len(np.unique(np.argsort(x[:, : given.experts])[:, -given.k :]))
            cells = [*(f"{time:.1f}" for time in times), f"{times[0] / times[1]:.3f}"]
            print_row([len(x), f"{read} of {given.experts}", *cells, f"{np.max(errors[-2:]):.1e}"])
    for title, figures in profiles if given.profile else []:
        print(f"\n{title}")
        for step in figures["steps"]:
            print(f"{1e3 * step['ms']:9.1f} us  {step['operations']}: {step['kernel']}")
    if not np.max(errors) < MOST_ERROR:
        sys.exit(f"error: the outputs' relative errors are {errors}")


if __name__ == "__main__":
    main()
