import os
import time

import pytest
from small_model import IS_SANITIZED, cap_address_space


@pytest.fixture
def refused(taut):
    """The message of a command that is refused within a second, in 4 GiB of address space. The
    time is the processor's, which a busy machine does not stretch."""

    def refusal(*arguments, seconds=1):
        before, begun = os.times(), time.monotonic()
        stderr = taut(*arguments, status=2, preexec_fn=cap_address_space, timeout=20).stderr
        spent = min(sum(os.times()[2:4]) - sum(before[2:4]), time.monotonic() - begun)
        assert IS_SANITIZED or spent < seconds
        return stderr[stderr.index("error: ") :]

    return refusal


@pytest.fixture
def model_refused(taut, refused):
    """The same, from `build` and `run` alike, of which the first leaves no plan."""

    def refusal(path, **options):
        message = refused("build", path, "-o", "plan", "--device=cpu", **options)
        assert refused("run", path, "--device=cpu", **options) == message
        assert not (taut.folder / "plan").exists()
        return message

    return refusal
