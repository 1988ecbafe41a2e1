"""The options of a build."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypedDict

from . import _native
from ._errors import Error, choose
from ._paths import Path, encoded
from ._progress import Progress
from ._types import as_shape, type_name

Precision = Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp8"]
Profile = Mapping[str, Sequence[int] | Sequence[Sequence[int]]]


@dataclass(frozen=True)
class Calibration:
    """Where an int8 or fp8 plan learns the ranges of its activations.

    A batch maps names to arrays, or has them in the inputs' order, or is the only input. `cache` is
    a file, which is written if there are batches and read if not. `max_error` keeps the most
    sensitive layers in 16 bits, as few as hold each output's relative error under it.
    """

    batches: Iterable[Any] | None = None
    _: KW_ONLY
    method: Literal["max", "percentile", "entropy"] = "max"
    percentile: float = 99.99
    smoothing: bool = True
    cache: Path | None = None
    max_error: float | None = None


class BuildOptions(TypedDict, total=False):
    """The keywords of a build. Those with no note are as in `taut::BuilderConfig`."""

    precision: Precision
    io_dtype: Any
    """For every floating-point input and output."""
    shapes: Profile | None
    """For each input, its shape, or its least, optimum and largest shapes."""
    profiles: Sequence[Profile]
    """Several of those."""
    timing_cache: Path | None
    """A folder, which is the command's unless it is given. None keeps nothing."""
    targets: Sequence[str]
    vendor_libraries: bool
    hopper_kernels: bool
    threads: int
    progress: bool | Callable[[Progress], bool | None]
    """True draws a bar in terminals and notebooks. A function may return False, to cancel."""
    precision_overrides: Mapping[str, Precision]
    calibration: Calibration | Iterable[Any] | None
    weight_dtype: Any
    """ "int8" or "int4"."""
    effort: Literal["quick", "normal", "thorough"]
    workspace_limit: int | None
    states: Mapping[str, str]
    """For each output that is to live in an input's memory, that input."""
    refittable: bool
    zero_padded_outputs: bool


_PLAIN = (
    "vendor_libraries",
    "hopper_kernels",
    "threads",
    "workspace_limit",
    "refittable",
    "zero_padded_outputs",
)


def _default_timing_cache() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "taut")


def _range(name: str, sizes: Any) -> _native.ShapeRange:
    what = f'the shape of "{name}"'
    is_range = isinstance(sizes, Sequence) and len(sizes) > 0 and isinstance(sizes[0], Iterable)
    shapes = [as_shape(shape, what) for shape in (sizes if is_range else [sizes] * 3)]
    if len(shapes) != 3:
        raise Error(f"{what} must be one shape, or three: the least, the optimum and the largest")
    return _native.ShapeRange(*shapes)


def profiles_of(options: BuildOptions) -> list[dict[str, _native.ShapeRange]]:
    shapes, profiles = options.get("shapes"), options.get("profiles", ())
    if shapes and profiles:
        raise Error("shapes is short for one profile, so it cannot go with profiles")
    given = [shapes] if shapes else profiles
    if not all(isinstance(profile, Mapping) for profile in given):
        raise Error("a profile maps the names of inputs to their shapes")
    return [{name: _range(name, sizes) for name, sizes in profile.items()} for profile in given]


def calibration_of(options: BuildOptions) -> Calibration:
    given = options.get("calibration")
    return given if isinstance(given, Calibration) else Calibration(given)


def _check_names(options: BuildOptions) -> None:
    known = BuildOptions.__optional_keys__
    for name in options.keys() - known:
        near = difflib.get_close_matches(name, known, 1)
        hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(sorted(known))}"
        raise TypeError(f"a build has no option {name!r}; {hint}")


def make_config(options: BuildOptions) -> _native.Config:
    """All but the callbacks."""
    _check_names(options)
    config = _native.Config()
    for name, value in options.items():
        try:
            if name in _PLAIN:
                setattr(config, name, value)
        except TypeError:
            raise TypeError(f"option {name} cannot be {value!r}") from None
    config.precision = choose(_native.Precision, options.get("precision", "fp32"), "precision")
    config.effort = choose(_native.Effort, options.get("effort", "normal"), "effort")
    config.profiles = profiles_of(options)
    targets = options.get("targets", ())
    config.targets = targets.split(",") if isinstance(targets, str) else list(targets)
    config.states = [_native.State(old, new) for new, old in options.get("states", {}).items()]
    config.precision_overrides = [
        _native.Override(nodes, choose(_native.Precision, precision, f"the precision of {nodes}"))
        for nodes, precision in options.get("precision_overrides", {}).items()
    ]
    if options.get("io_dtype") is not None:
        config.set_io_type(type_name(options["io_dtype"]))
    if options.get("weight_dtype") is not None:
        config.set_weight_type(type_name(options["weight_dtype"]))
    config.set_timing_cache(encoded(options.get("timing_cache", _default_timing_cache()) or ""))

    given, calibration = calibration_of(options), config.calibration
    calibration.method = choose(_native.CalibrationMethod, given.method, "the calibration method")
    calibration.percentile = given.percentile
    calibration.smoothing = given.smoothing
    calibration.max_error = given.max_error
    calibration.set_cache(encoded(given.cache or ""))
    return config
