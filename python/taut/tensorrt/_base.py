"""What all of the API's objects share."""

import re
from typing import TYPE_CHECKING, Any, Self

from ._enums import Choice

_HINTS = {
    r".*binding.*|execute|execute_async(_v2)?|build_(cuda_)?engine|max_(workspace|batch)_size": (
        "TensorRT 10 has removed it too"
    ),
    r".*[pP]lugin.*": "TensorRT's plugins must be ported to Taut's",
    r".*[dD]ebug.*": "mark the tensor as an output",
    r"[gs]et_shape_input": "an input that holds a shape is an ordinary one, in device memory",
}


def refusal(name: str, owner: str) -> AttributeError:
    """Programs probe for names with `hasattr`, so a name that Taut lacks must really be missing."""
    hints = (hint for pattern, hint in _HINTS.items() if re.fullmatch(pattern, name))
    hint = next(hints, "`python -m taut.tensorrt --coverage` lists what it has")
    return AttributeError(f"Taut's {owner} has no {name}; {hint}")


class Object:
    """A setting that Taut lacks is refused, where a plain object would take and ignore it."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise refusal(name, type(self).__name__)

        def __setattr__(self, name: str, value: Any) -> None:
            if not name.startswith("_") and not hasattr(type(self), name):
                raise refusal(name, type(self).__name__)
            super().__setattr__(name, value)

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class Flagged(Object):
    """It has a bit of `flags` for each member of an enumeration."""

    flags = 0

    def set_flag(self, flag: Choice) -> None:
        self.flags |= 1 << flag.value

    def clear_flag(self, flag: Choice) -> None:
        self.flags &= ~(1 << flag.value)

    def get_flag(self, flag: Choice) -> bool:
        return bool(self.flags >> flag.value & 1)
