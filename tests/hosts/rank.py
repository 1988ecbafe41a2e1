"""What each rank does in the tests of collectives: mpirun -n N python rank.py FUNCTION."""

import os
import signal
import sys
import time

import numpy as np
import pytest
import taut

REDUCTIONS = {"sum": np.sum, "mean": np.mean, "product": np.prod, "min": np.min, "max": np.max}
DEVICE = "cpu" if sys.argv[2] == "cpu" else None
world = taut.Communicator.world(DEVICE, timeout=float(os.environ.get("TIMEOUT", "60")))
RANK, RANKS = world.rank, world.size


def context_for(network, **options):
    engine = taut.build(network, device=world.device, effort="quick", timing_cache=None, **options)
    context = engine.create_context(threads=1)
    context.set_communicator(world)
    return context


def expected(kind, inputs, reduction="sum", axis=0, root=0):
    def part(x):
        return np.split(x, RANKS, axis)[RANK]

    if kind in ("all_reduce", "reduce", "reduce_scatter"):
        result = REDUCTIONS[reduction](inputs, 0)
        result = part(result) if kind == "reduce_scatter" else result
    elif kind in ("broadcast", "scatter"):
        result = part(inputs[root]) if kind == "scatter" else inputs[root]
    else:
        result = np.concatenate([part(x) if kind == "all_to_all" else x for x in inputs], axis)
    return np.zeros_like(result) if kind in ("reduce", "gather") and root != RANK else result


def every_collective():
    last = RANKS - 1
    cases = [("all_reduce", {"reduction": name}) for name in REDUCTIONS]
    cases += [("reduce", {"reduction": "max", "root": root}) for root in (0, last)]
    cases += [("broadcast", {"root": root}) for root in (0, last)]
    for axis in (0, 1, -1):
        cases += [(kind, {"axis": axis}) for kind in ("all_gather", "reduce_scatter", "all_to_all")]
        cases += [(kind, {"axis": axis, "root": last}) for kind in ("gather", "scatter")]

    for dtype in ("float32", "float16", "int64", "int16"):
        own = [x for x in cases if "float" in dtype or x[1].get("reduction") != "mean"]
        network = taut.Network()
        network.set_ranks(RANKS)
        x = network.add_input("x", dtype, ["n", 8, 12])
        for number, (kind, options) in enumerate(own):
            network.mark_output(network.add_collective(x, kind, **options), str(number))
        context = context_for(network)
        for rows in (4, 20, 4, 4, 0):
            inputs = np.random.default_rng(rows).integers(-5, 6, (RANKS, rows, 8, 12)).astype(dtype)
            outputs = context.run(inputs[RANK]).values()
            for got, (kind, options) in zip(outputs, own, strict=True):
                want = expected(kind, inputs, **options).astype(dtype)
                np.testing.assert_array_equal(got, want, f"{kind} {options}", strict=True)


def summing(ranks=RANKS):
    network = taut.Network()
    network.set_ranks(ranks)
    x = network.add_input("x", "float32", ["n"])
    network.mark_output(network.add_collective(x, "all_reduce"), "y")
    return network


def disagreement():
    context = context_for(summing())
    with pytest.raises(taut.Error, match="disagree") as caught:
        context.run(np.ones(3 + RANK))
    assert caught.value.code == "communication_failed"
    assert context.run([1, 2])["y"].tolist() == [RANKS, 2 * RANKS]


def wrong_size():
    with pytest.raises(taut.Error, match=f"has {RANKS} ranks .* the plan is for {RANKS + 1}"):
        context_for(summing(RANKS + 1))


def _lose_last_rank(how):
    context = context_for(summing())
    context.run([1])
    if RANK == RANKS - 1:
        how()
    begun = time.monotonic()
    with pytest.raises(taut.Error, match=r"has waited 3 s|MPI: ") as caught:
        context.run([1])
    assert caught.value.code == "communication_failed"
    with pytest.raises(taut.Error, match="has failed before"):
        context.run([1])
    assert time.monotonic() - begun < 5


def death():
    _lose_last_rank(lambda: os.kill(os.getpid(), signal.SIGKILL))


def stall():
    _lose_last_rank(lambda: (time.sleep(6), os._exit(0)))


globals()[sys.argv[1]]()
os.write(1, f"rank {RANK} passed\n".encode())
