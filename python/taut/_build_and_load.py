"""`taut.build` and `taut.load`: from a model or a plan's file to an engine, in one call."""

from typing import Any, Unpack

from ._builder import Builder
from ._engine import Engine
from ._errors import Error
from ._network import Model
from ._options import BuildOptions
from ._paths import Path
from ._plan import Plan
from ._pytorch import from_torch, is_torch_model, varying_axes


def build(
    model: Model | Any,
    example_inputs: Any = None,
    *,
    device: object = "auto",
    weight_budget: int | str | None = None,
    **options: Unpack[BuildOptions],
) -> Engine:
    """Builds a plan, and loads it. The model is an ONNX file, an `onnx.ModelProto`, a `Network`, or
    a PyTorch module with example inputs, whose axes are dynamic where `shapes` lets them vary."""
    if is_torch_model(model):
        model = from_torch(model, example_inputs, dynamic_axes=varying_axes(options))
    elif example_inputs is not None:
        raise Error("only a PyTorch module takes example inputs; name a device as device=...")
    return Engine(Builder(device).build(model, **options), device, weight_budget=weight_budget)


def load(path: Path, device: object = "auto", *, weight_budget: int | str | None = None) -> Engine:
    """Loads a plan that was saved."""
    return Engine(Plan.load(path), device, weight_budget=weight_budget)
