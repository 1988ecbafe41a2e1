"""Costs grow as the job does: ten times the size takes at most 25 times the CPU time."""

import time

import numpy as np
import pytest
import taut
from small import model

RANDOM = np.random.default_rng(0)
WIDTH = 256


def rows(count):
    return RANDOM.standard_normal((count, WIDTH), np.float32)


def suppression(corners, sizes, scores):
    text = """g (float[1, n, 4] boxes, float[1, 1, n] scores) => (int64[m, 3] y)
        <int64[1] most = {100000}, float[1] overlap = {0.5}>
        { y = NonMaxSuppression(boxes, scores, most, overlap) }"""
    boxes = np.concatenate([corners, corners + sizes], axis=1)
    return text, {"boxes": np.float32([boxes]), "scores": np.float32([[scores]])}


def scattered_boxes(count):
    """Nearly all survive, so comparing each with all the survivors would be quadratic."""
    corners, sizes = RANDOM.uniform(0, 640, (count, 2)), RANDOM.uniform(10, 60, (count, 2))
    return suppression(corners, sizes, RANDOM.random(count))


def overlapping_row(count):
    """Whether a box survives follows from the one before it."""
    place = np.arange(count)
    return suppression(np.stack([place / 4, 0 * place], axis=1), 1, -place)


def loop(count, start, carried, step, end):
    text = f"""g (float[n, {WIDTH}] x, int64 trips) => (float[?, ?] y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64 last = {{-1}}, bool yes = {{1}}> {{
        {start}
        all = Loop<body = b(int64 i, bool go, {carried} old) => (bool on, {carried} new) {{
            on = Identity(go)  at = Unsqueeze(i, zero)  row = Gather(x, at)  {step}
        }}>(trips, yes, first)
        y = {end}(all) }}"""
    return text, {"x": rows(count), "trips": np.array(count)}


def appended_to_sequence(count):
    step = "new = SequenceInsert(old, row)"
    return loop(count, "first = SequenceEmpty()", "seq(float)", step, "ConcatFromSequence<axis=1>")


def appended_after_reading(count):
    step = "before = SequenceAt(old, last)  sum = Add(before, row)  new = SequenceInsert(old, sum)"
    start = "top = Gather(x, zero)  first = SequenceConstruct(top)"
    return loop(count, start, "seq(float)", step, "ConcatFromSequence<axis=0>")


def appended_to_tensor(count):
    step = "new = Concat<axis=0>(old, row)"
    return loop(count, "first = Gather(x, zero)", "float[?, ?]", step, "Identity")


def scattered_in_loop(count):
    step = "index = Unsqueeze(at, one)  new = ScatterND(old, index, row)"
    return loop(count, "first = Neg(x)", "float[?, ?]", step, "Identity")


def split_into_sequence(count):
    text = f"""g (float[n, {WIDTH}] x) => (float[?, ?] y)
        {{ parts = SplitToSequence(x)  y = ConcatFromSequence<axis=1>(parts) }}"""
    return text, {"x": rows(count)}


def split_unevenly(count):
    text = """g (float[m, n] x, int64[k] widths) => (float[?, ?] y)
        { parts = SplitToSequence<axis=1>(x, widths)  y = ConcatFromSequence<axis=1>(parts) }"""
    widths = 1 + np.arange(count) % 3
    return text, {"x": rows(widths.sum()).T.copy(), "widths": widths}


def split_into_outputs(count):
    names = [f"row{i}" for i in range(count)]
    text = f"""g (float[{count}, {WIDTH}] x) => (float[?, ?] y) {{
        {", ".join(names)} = Split<num_outputs={count}>(x)
        y = Concat<axis=0>({", ".join(reversed(names))}) }}"""
    return text, {"x": rows(count)}


def least_seconds(work, times):
    def seconds():
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(seconds() for _ in range(times))


def costs(text, inputs):
    """Of a build and of a run."""
    network = model(text)
    engines = []
    build = least_seconds(
        lambda: engines.append(taut.build(network, device="cpu", effort="quick", threads=1)), 2
    )
    context = engines[0].create_context(threads=1)
    return np.array([build, least_seconds(lambda: context(**inputs), 10)])


@pytest.mark.parametrize(
    ("job", "size"),
    [
        (scattered_boxes, 4000),
        (overlapping_row, 500),
        (appended_to_sequence, 600),
        (appended_after_reading, 600),
        (appended_to_tensor, 600),
        (scattered_in_loop, 600),
        (split_into_sequence, 300),
        (split_unevenly, 300),
        (split_into_outputs, 300),
    ],
)
def test_ten_times_the_job_takes_at_most_25_times_as_long(job, size):
    small, large = costs(*job(size // 10)), costs(*job(size))
    assert all(large <= 25 * small), f"a build and a run take {large} s, against {small} s"
