"""Makes a user's module return stand-in fields for a while, however their code reaches it.

The code may take the module as an argument or from a closure, and call it or its `forward`. It may
also call an inner network directly, as a method `u(x, t)` beside `forward` often does.
"""

import contextlib
import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import torch

from pinntk.interop.pytorch.code import leaf
from pinntk.interop.pytorch.host import Host
from pinntk.interop.pytorch.stand_in import StandIn
from pinntk.networks.adapters.arguments import required
from pinntk.networks.adapters.pytorch import untouched


@dataclasses.dataclass(frozen=True)
class _Affine:
    """The map z ↦ z · matrix + shift, on rows z."""

    matrix: torch.Tensor
    shift: torch.Tensor

    @classmethod
    def through(cls, given: torch.Tensor, found: torch.Tensor) -> "_Affine | None":
        """The map that takes the rows `given` to the rows `found`, if they lie on one."""
        inputs, outputs = (a.detach().reshape(len(found), -1).numpy() for a in (given, found))
        matrix = np.linalg.lstsq(inputs - inputs.mean(0), outputs - outputs.mean(0))[0]
        matrix[np.abs(matrix) * inputs.std(0)[:, None] < 1e-12 * outputs.std(0)] = 0  # round-off
        shift = outputs.mean(0) - inputs.mean(0) @ matrix
        gaps = np.abs(inputs @ matrix + shift - outputs)
        is_exact = (gaps <= 1e-10 * np.abs(outputs).max(axis=0)).all()
        return cls(leaf(matrix, False), leaf(shift, False)) if is_exact else None

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.double() @ self.matrix + self.shift


@dataclasses.dataclass
class _Entry:
    """A layer whose call gives the fields.

    For an inner one, `to_points` gives the points from its inputs, which have `width` columns, and
    `to_outputs` gives its outputs from the fields. `results` has the form of each result so far.
    """

    layer: torch.nn.Module
    width: int
    to_points: _Affine | None = None
    to_outputs: _Affine | None = None
    results: dict[Any, Any] = dataclasses.field(default_factory=dict)


class ModuleStandIn:
    """The means to replace a `module`, whose forward pass uses these `weights`, by stand-ins.

    `low` and `high` are the corners of its domain.
    """

    def __init__(
        self, module: torch.nn.Module, weights: list[Any], low: np.ndarray, high: np.ndarray
    ) -> None:
        self.module, self.weights = module, weights
        self._entries = [_Entry(module, len(low)), *self._inner_networks(low, high)]

    @contextlib.contextmanager
    def giving(self, fields: StandIn, host: Host) -> Iterator[None]:
        """A context in which the module returns these `fields`."""
        with contextlib.ExitStack() as stack:
            with host.paused():
                for entry in self._entries:
                    stack.enter_context(self._replaced(entry, fields, host))
            yield

    @contextlib.contextmanager
    def _replaced(self, entry: _Entry, fields: StandIn, host: Host) -> Iterator[None]:
        original, attributes = entry.layer.forward, vars(entry.layer)

        def forward(*arguments: Any, **keywords: Any) -> Any:
            if host.is_paused:
                return original(*arguments, **keywords)
            if keywords:
                arguments = inspect.signature(original).bind(*arguments, **keywords).args
            # Through the host, which gives its own copy of a tensor from a closure.
            tensors = [a.view_as(a) for a in arguments if isinstance(a, torch.Tensor)]
            with host.paused():
                return _shaped(_outputs(entry, fields, tensors), self._form(entry, arguments))

        had_its_own, attributes["forward"] = "forward" in attributes, forward
        try:
            yield
        finally:
            attributes["forward"] = original
            if not had_its_own:
                del attributes["forward"]

    def _form(self, entry: _Entry, arguments: Any) -> Any:
        """The structure and the shapes of a layer's result, from one real call for such inputs."""
        key = tuple(a.shape if isinstance(a, torch.Tensor) else repr(a) for a in arguments)
        if key not in entry.results:
            like = {"dtype": self.weights[0].dtype, "device": self.weights[0].device}
            zeros = [
                torch.zeros(a.shape, **like, requires_grad=True).clone()
                if isinstance(a, torch.Tensor)
                else a
                for a in arguments
            ]
            with torch.device(like["device"]):
                parts, structure = jax.tree.flatten(entry.layer.forward(*zeros))
            entry.results[key] = structure, [part.shape for part in parts]
        return entry.results[key]

    def _inner_networks(self, low: np.ndarray, high: np.ndarray) -> list[_Entry]:
        """The layers that give some of the fields, but for the scales of inputs and outputs."""
        weights, calls = set(map(id, self.weights)), {}
        layers = [m for m in self.module.modules() if weights & set(map(id, m.parameters()))][1:]
        if not layers:
            return []
        x = leaf(np.random.default_rng(0).uniform(low, high, (4 * len(low) + 64, len(low))))
        apart = required(self.module.forward) == len(low) > 1

        def record(layer: Any, inputs: Any, outputs: Any) -> None:
            calls[layer] = None if layer in calls else (inputs, outputs)

        found = []
        # A module that cannot be called like this has none that could be recognised.
        with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
            for layer in layers:
                stack.enter_context(layer.register_forward_hook(record))
            with untouched(self.module), Host({}, {}).running():
                fields = _table(
                    self.module(*x.split(1, dim=1)) if apart else self.module(x), len(x)
                )
            for layer, call in calls.items():
                if call is not None and (entry := _entry_of(layer, *call, x, fields)):
                    found.append(entry)
        return found


def _entry_of(layer: Any, given: Any, found: Any, x: Any, fields: Any) -> _Entry | None:
    """The entry of a layer whose call took `given` to `found`, as the module took x to `fields`."""
    if any(part.numel() % len(x) for part in jax.tree.leaves((given, found))):
        return None
    inputs, outputs = _table(given, len(x)), _table(found, len(x))
    if not _Affine.through(x, inputs):
        return None
    maps = _Affine.through(inputs, x), _Affine.through(fields, outputs)
    return _Entry(layer, inputs.shape[1], *maps) if all(maps) else None


def _table(parts: Any, count: int) -> torch.Tensor:
    return torch.cat([part.reshape(count, -1) for part in jax.tree.leaves(parts)], dim=1)


def _outputs(entry: _Entry, fields: StandIn, tensors: list[torch.Tensor]) -> torch.Tensor:
    """A layer's outputs [points, outputs] for one tensor of inputs, or one for each column."""
    if len(tensors) == 1:
        inputs = tensors[0].reshape(-1, entry.width)
    else:
        inputs = torch.stack(torch.broadcast_tensors(*(one.reshape(-1) for one in tensors)), dim=1)
    if entry.to_points is None or entry.to_outputs is None:
        return fields(inputs)
    return entry.to_outputs(fields(entry.to_points(inputs)))


def _shaped(outputs: torch.Tensor, form: Any) -> Any:
    structure, shapes = form
    columns = outputs.split([shape.numel() // max(len(outputs), 1) for shape in shapes], dim=1)
    parts = [part.reshape(shape).clone() for part, shape in zip(columns, shapes, strict=True)]
    return jax.tree.unflatten(structure, parts)
