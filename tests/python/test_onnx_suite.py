"""ONNX's own node tests. Each gives the right answer, but for those that are listed as refused."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from node_suite import node_tests, write_case
from onnx_data import outcome

REFUSED = Path(__file__).with_name("refused_node_tests.txt")
# Their expected outputs come from one generator of random numbers.
RANDOM = re.compile(r"test_(bernoulli|training_dropout)")


def test_each_node_test_passes_unless_it_is_listed(taut, device):
    chosen = re.compile(os.environ.get("TAUT_NODE_FILTER", ""))
    cases = [x for x in node_tests() if chosen.search(x.name) and not RANDOM.match(x.name)]
    assert cases
    listed = {line for line in REFUSED.read_text().splitlines() if line and line[0] != "#"}

    def run(case):
        folder = write_case(case, taut.folder / "suite")
        return outcome(taut, folder, [f"--device={device}"], 1e-3, 1e-6 if case.atol else 0)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(run, cases))
    print(f"{outcomes.count('passed')} of {len(cases)} pass on {device}")
    surprises = [
        f"{case.name}: {found}"
        for case, found in zip(cases, outcomes, strict=True)
        if found != ("refused" if case.name in listed else "passed")
    ]
    assert not surprises, "\n".join(surprises)
