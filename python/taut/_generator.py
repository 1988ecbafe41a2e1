"""Generating tokens with a language model."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypedDict, Unpack

from . import _native
from ._arrays import as_arrays
from ._builder import run_build
from ._devices import device_name
from ._errors import Error
from ._logging import forwarding_logs
from ._options import BuildOptions
from ._paths import Path, encoded

_NAMES = ("tokens", "mask", "positions", "logits")


class GenerateOptions(TypedDict, total=False):
    """The keywords of a generation, as in `taut::GenerateOptions`."""

    max_new_tokens: int | None
    temperature: float
    top_k: int
    top_p: float
    seed: int | None
    stop_tokens: Iterable[int] | None
    inputs: Mapping[str, Any]


def _as_tokens(tokens: Any, what: str) -> list[int]:
    try:
        if not isinstance(tokens, str | bytes):
            return [operator.index(token) for token in tokens]
    except TypeError:
        pass
    raise Error(f"{what} must be a list of token ids, such as a tokenizer's encode(text).ids")


def _assign(target: object, name: str, value: object) -> None:
    try:
        setattr(target, name, value)
    except TypeError:
        raise TypeError(f"option {name} cannot be {value!r}") from None


def _native_options(options: GenerateOptions) -> _native.GenerateOptions:
    native, known = _native.GenerateOptions(), GenerateOptions.__optional_keys__
    for name, value in options.items():
        if name not in known:
            raise TypeError(
                f"generate has no option {name!r}; there are {', '.join(sorted(known))}"
            )
        if name not in ("stop_tokens", "inputs"):
            _assign(native, name, value)
    if (stop_tokens := options.get("stop_tokens")) is not None:
        native.set_stop_tokens(_as_tokens(stop_tokens, "stop_tokens"))
    native.set_inputs(as_arrays(options.get("inputs", {}), {}, "input"))
    return native


class Generator:
    """A language model that is built for generating tokens. Any number of threads may use it."""

    __module__ = "taut"

    def __init__(
        self,
        path: Path,
        *,
        device: object = "auto",
        max_batch: int = 1,
        max_length: int | None = None,
        names: Mapping[str, str] | None = None,
        **options: Unpack[BuildOptions],
    ) -> None:
        """`path` is a folder that Optimum or onnxruntime-genai has exported, or a decoder's ONNX
        file. `names` may name its "tokens", "mask", "positions" and "logits"."""
        if options.get("calibration") is not None:
            raise Error("a generator takes no calibration data; quantize only its weights")
        self.device = device_name(device)
        config = _native.GeneratorConfig()
        _assign(config, "max_batch", max_batch)
        _assign(config, "max_length", max_length)
        for role, name in (names or {}).items():
            if role not in _NAMES:
                raise Error(f"names has no {role!r}; there are {', '.join(_NAMES)}")
            _assign(config.names, role, name)
        self._native = run_build(
            lambda build: _native.make_generator(encoded(path), config, build, self.device), options
        )

    @property
    def max_length(self) -> int:
        return self._native.max_length()

    def generate(self, prompt: Iterable[int], **options: Unpack[GenerateOptions]) -> Iterator[int]:
        """Yields the new tokens as they come. The last is a stop token, if there was one."""
        steps = self._start([prompt], options)
        return (tokens[0] for tokens in steps)

    def generate_batch(
        self, prompts: Iterable[Iterable[int]], **options: Unpack[GenerateOptions]
    ) -> Iterator[list[int | None]]:
        """Yields the next token of each sequence, or None for one that has ended."""
        steps = self._start(prompts, options)
        return ([token if token >= 0 else None for token in tokens] for tokens in steps)

    def _start(self, prompts: Iterable[Any], options: GenerateOptions) -> Iterator[list[int]]:
        lists = [_as_tokens(prompt, "a prompt") for prompt in prompts]
        with forwarding_logs():
            return iter(self._native.start(lists, _native_options(options)).next, None)


def generate(
    model: Generator | Path, prompt: Iterable[int], **options: Unpack[GenerateOptions]
) -> Iterator[int]:
    """`Generator.generate`. A path is built anew by each call, with the default options."""
    generator = model if isinstance(model, Generator) else Generator(model)
    return generator.generate(prompt, **options)
