import numpy as np
import pytest
import taut.tensorrt as trt

Op, Kind = trt.ElementWiseOperation, trt.LoopOutput
X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(autouse=True, params=[1, 3], ids=["walk", "graph"])
def both_ways(program, request):
    program.repeats = request.param


def apply(program, op, a, b):
    return program.network.add_elementwise(a, b, op).get_output(0)


def test_a_counted_loop_iterates_and_stacks(program):
    loop, given = program.network.add_loop(), program.input(X)
    loop.add_trip_limit(program.input(np.array(4, np.int32)), trt.TripLimit.COUNT)
    column = loop.add_iterator(given, 1, reverse=True).get_output(0)
    total = loop.add_recurrence(program.constant(np.zeros(3, np.float32)))
    assert column.shape == (3,)
    more = apply(program, Op.SUM, total.get_output(0), column)
    total.set_input(1, more)
    padded = loop.add_loop_output(more, Kind.CONCATENATE, 1)
    padded.set_input(1, program.constant(6, np.int32))
    sums = X[:, ::-1].cumsum(1)
    program.check(
        (loop.add_loop_output(total.get_output(0), Kind.LAST_VALUE), X.sum(1)),
        (padded, np.pad(sums, [(0, 0), (0, 2)])),
        (loop.add_loop_output(more, Kind.REVERSE), sums.T[::-1]),
    )


@pytest.mark.parametrize(("start", "end"), [(3, 192), (500, 500)])
def test_a_while_loop_tests_before_each_trip(program, start, end):
    loop = program.network.add_loop()
    value = loop.add_recurrence(program.input(np.array(start, np.int32)))
    now = value.get_output(0)
    loop.add_trip_limit(
        apply(program, Op.LESS, now, program.constant(100, np.int32)), trt.TripLimit.WHILE
    )
    value.set_input(1, apply(program, Op.SUM, now, now))
    program.check((loop.add_loop_output(now, Kind.LAST_VALUE), end))


def test_a_conditional_inside_nested_loops(program):
    """Adds up the elements that are over 4, and subtracts the others."""
    network, given = program.network, program.input(X)
    rows, columns = network.add_loop(), network.add_loop()
    rows.add_trip_limit(program.constant(3, np.int32), trt.TripLimit.COUNT)
    columns.add_trip_limit(program.constant(4, np.int32), trt.TripLimit.COUNT)
    outer = rows.add_recurrence(program.constant(0, np.float32))
    inner = columns.add_recurrence(outer.get_output(0))
    element = columns.add_iterator(rows.add_iterator(given).get_output(0)).get_output(0)

    branch = network.add_if_conditional()
    branch.set_condition(apply(program, Op.GREATER, element, program.constant(4, np.float32)))
    a, b = (branch.add_input(x).get_output(0) for x in (inner.get_output(0), element))
    chosen = branch.add_output(apply(program, Op.SUM, a, b), apply(program, Op.SUB, a, b))

    inner.set_input(1, chosen.get_output(0))
    outer.set_input(1, columns.add_loop_output(inner.get_output(0), Kind.LAST_VALUE).get_output(0))
    result = rows.add_loop_output(outer.get_output(0), Kind.LAST_VALUE)
    program.check((result, np.where(X > 4, X, -X).sum()))


def test_a_tensor_inside_a_loop_cannot_be_an_output(program):
    loop = program.network.add_loop()
    loop.add_trip_limit(program.constant(3, np.int32), trt.TripLimit.COUNT)
    program.network.mark_output(loop.add_iterator(program.input(X)).get_output(0))
    assert "inside a loop" in program.refusal()
