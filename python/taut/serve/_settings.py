"""What a deployment is told."""

import dataclasses
import re
from typing import Any

from .._errors import Error


def _option(default: Any, meaning: str) -> Any:
    return dataclasses.field(default=default, metadata={"help": meaning})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `application` and `run`, which are the command's flags too."""

    name: str = _option("model", "The model's name in requests.")
    replicas: int = _option(1, "The processes that each hold the plan.")
    device: str = _option("auto", "cpu, cuda, or auto for GPUs if the cluster has any.")
    gpus: float = _option(1.0, "The share of a GPU that a replica takes.")
    threads: int = _option(0, "A replica's on the CPU. With 0, the replicas share out the cores.")
    max_batch: int = _option(1, "Joins requests up to so many rows, if rows are independent.")
    batch_wait_ms: float = _option(2.0, "How long a request may wait for others to join it.")
    max_request_mb: float = _option(64.0, "Larger requests are refused, with status 413.")
    max_queue: int = _option(256, "Requests past so many unanswered ones get status 503.")
    timeout: float = _option(60.0, "The seconds that a request may take, its upload included.")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]+", self.name):
            raise Error(f'the name "{self.name}" may have only letters, digits, ".", "_" and "-"')
        if self.device not in ("auto", "cpu", "cuda"):
            raise Error(f'the device is "{self.device}"; use auto, cpu or cuda')
        if not 0 < self.gpus <= 1:
            raise Error(f"gpus is {self.gpus}, but must be above 0 and at most 1")
        for name in ("replicas", "max_batch", "max_request_mb", "max_queue", "timeout"):
            if not getattr(self, name) > 0:
                raise Error(f"{name} is {getattr(self, name)}, but must be positive")
        for name in ("threads", "batch_wait_ms"):
            if not getattr(self, name) >= 0:
                raise Error(f"{name} is {getattr(self, name)}, but must not be negative")
