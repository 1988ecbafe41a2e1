"""Loggers, and reporting a failure as TensorRT does: a message, and then False or None."""

import enum
import functools
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .. import _native
from .._errors import Error

Method = TypeVar("Method", bound=Callable[..., Any])


class Severity(enum.IntEnum):
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = range(5)

    __str__ = enum.Enum.__str__


class ILogger:
    """A subclass defines `log`, which receives every message."""

    Severity = Severity
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: Any, msg: str) -> None:
        raise NotImplementedError("a subclass of ILogger must define log")

    def __enter__(self) -> "ILogger":
        return self

    def __exit__(self, *_: object) -> None:
        pass


class Logger(ILogger):
    """Prints the messages that are at least as severe as `min_severity`."""

    def __init__(self, min_severity: Any = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Any, msg: str) -> None:
        if severity <= self.min_severity:
            line = f"[{time.strftime('%m/%d/%Y-%H:%M:%S')}] [Taut] [{'FEWIV'[severity]}] {msg}"
            print(line, file=sys.stderr if severity <= Severity.WARNING else sys.stdout)


def expect_logger(logger: ILogger) -> ILogger:
    if not isinstance(logger, ILogger):
        raise TypeError(f"a logger must be an ILogger, not a {type(logger).__name__}")
    return logger


def forward_logs(logger: ILogger) -> None:
    for severity, message in _native.take_log_messages():
        logger.log(Severity(Severity.VERBOSE - severity), message)


def reporting(otherwise: Any) -> Callable[[Method], Method]:
    """For a method of an object that has a `_logger`. If Taut fails, it returns `otherwise`."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def reported(self: Any, *arguments: Any, **named: Any) -> Any:
            try:
                result = method(self, *arguments, **named)
            except Error as error:
                forward_logs(self._logger)
                self._logger.log(Severity.ERROR, f"{method.__qualname__}: {error}")
                return otherwise
            forward_logs(self._logger)
            return result

        return cast(Method, reported)

    return decorate
