"""Compares torch.compile's results on Taut with PyTorch's own."""

import logging
from dataclasses import dataclass, field
from unittest import mock

import taut
import torch


@dataclass
class Record(logging.Handler):
    builds: int = 0
    left: list = field(default_factory=list)
    """Taut's notes on the nodes that it left to PyTorch."""

    __hash__ = object.__hash__

    def __post_init__(self):
        super().__init__()

    def emit(self, record):
        self.left += [record.getMessage()] if "PyTorch" in record.getMessage() else []

    def __enter__(self):
        torch._dynamo.reset()
        logger, build = logging.getLogger("taut"), taut.Builder.build
        logger.setLevel(logging.INFO)
        logger.addHandler(self)

        def counted(*arguments, **options):
            self.builds += 1
            return build(*arguments, **options)

        self.patch = mock.patch.object(taut.Builder, "build", counted)
        self.patch.start()
        return self

    def __exit__(self, *_):
        self.patch.stop()
        logging.getLogger("taut").removeHandler(self)
        logging.getLogger("taut").setLevel(logging.NOTSET)


def compiled(function, dynamic=None, **options):
    options = {"effort": "quick", **options}
    return torch.compile(function, backend=taut.torch_backend, dynamic=dynamic, options=options)


def check(function, *calls, tolerance=1e-5, **options):
    with Record() as record, torch.no_grad():
        ours = compiled(function, **options)
        for arguments in calls:
            want = function(*arguments)
            torch.testing.assert_close(ours(*arguments), want, rtol=tolerance, atol=tolerance)
    assert record.builds > 0
    return record
