"""A transformer block whose heads and hidden units are shared out among ranks.

mpirun -n 2 python samples/tensor_parallel.py

Each rank holds its columns of a pair's first matrix and its rows of the second, so an all-reduce
after each pair is all that they exchange. Rank 0 checks the result against the whole block's.
"""

import sys

import numpy as np
import taut

WIDTH, HEADS, HIDDEN = 256, 8, 1024
Weights = dict[str, np.ndarray]


def make_weights() -> Weights:
    random = np.random.default_rng(0)  # the same on every rank
    shapes = dict.fromkeys(("query", "key", "value", "out"), (WIDTH, WIDTH))
    shapes |= {"up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
    weights = {}
    for name, (rows, columns) in shapes.items():
        weights[name] = random.normal(0, rows**-0.5, (rows, columns))
        weights[f"{name}.bias"] = random.normal(0, 0.1, columns)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def block(weights: Weights, rank: int, ranks: int) -> taut.Network:
    network = taut.Network()
    network.set_ranks(ranks)

    def add(x: taut.Value, y: taut.Value | np.ndarray) -> taut.Value:
        return network.add_element_wise(x, y, "add")

    def normalised(x: taut.Value) -> taut.Value:
        return network.add_layer_normalization(x, np.ones(WIDTH, np.float32))

    def by_columns(x: taut.Value, name: str) -> taut.Value:
        matrix, bias = (np.split(weights[key], ranks, -1)[rank] for key in (name, f"{name}.bias"))
        return add(network.add_matrix_multiply(x, matrix), bias)

    def by_rows(x: taut.Value, name: str) -> taut.Value:
        part = network.add_matrix_multiply(x, np.split(weights[name], ranks)[rank])
        return add(network.add_collective(part, "all_reduce"), weights[f"{name}.bias"])

    x = network.add_input("x", "float32", ["batch", "length", WIDTH])
    h = normalised(x)
    projections = [by_columns(h, name) for name in ("query", "key", "value")]
    heads = dict.fromkeys(("q_num_heads", "kv_num_heads"), HEADS // ranks)
    [attended] = network.add_operator("Attention", projections, {**heads, "is_causal": 1})
    x = add(x, by_rows(attended, "out"))
    h = network.add_activation(by_columns(normalised(x), "up"), "gelu")
    network.mark_output(add(x, by_rows(h, "down")), "y")
    return network


def main() -> None:
    world = taut.Communicator.world()
    if HEADS % world.size != 0:
        sys.exit(f"{world.size} ranks cannot share {HEADS} heads")
    weights = make_weights()
    x = np.random.default_rng(1).standard_normal((2, 48, WIDTH), np.float32)

    engine = taut.build(block(weights, world.rank, world.size), device=world.device, effort="quick")
    context = engine.create_context(threads=1)
    context.set_communicator(world)
    y = context.run(x)["y"]

    if world.rank == 0:
        whole = taut.build(block(weights, 0, 1), device=world.device, effort="quick")(x)["y"]
        error = np.linalg.norm(y - whole) / np.linalg.norm(whole)
        print(f"{world.size} ranks on {world.device} differ from one by {error:.1e}")


if __name__ == "__main__":
    main()
