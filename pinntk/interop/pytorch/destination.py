"""A PyTorch module as the place into which trained weights are written."""

import contextlib
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from pinntk.interop.destination import (
    STORED_WEIGHTS,
    Arrays,
    Destination,
    another_shape,
    require_finite,
)
from pinntk.networks.adapters.pytorch import as_array, in_pytorch_layout, trained
from pinntk.networks.adapters.torch_state import notes_on_mode
from pinntk.networks.embedding import Bounds
from pinntk.networks.model import Model, as_model

_log = logging.getLogger(__name__)
_STORED_NAME = re.compile(rf"{STORED_WEIGHTS}/weights/(\d+)(/kernel)?")


@dataclasses.dataclass(frozen=True)
class ModuleDestination(Destination):
    """A PyTorch module, whose parameters are changed in place."""

    module: Any

    def network(self, arrays: Arrays, bounds: Bounds, fields: int) -> Model:
        named = {name: p for name, p in self.module.named_parameters() if p.requires_grad}
        stored = _stored_in_order(arrays)
        _require_same_shapes(named, stored)
        rounded = list(map(rounded_like, named.values(), stored, named))
        # The module's present weights do not matter, and after a divergence they are not finite.
        with _holding(list(named.values()), rounded):
            return as_model(self.module, bounds, fields)

    def write(self, network: Model) -> Any:
        weights, values = trained(self.module), in_pytorch_layout(network.params)
        for number in used_weights(network):
            weights[number].detach().copy_(_tensor_like(weights[number], values[number]))
        for note in notes_on_mode(self.module):
            _log.warning("%s", note)
        return self.module


def used_weights(network: Model) -> set[int]:
    """The numbers of the `trained` parameters that a converted module depends on."""
    return network.as_given("nnx").program.used_weights()  # type: ignore[no-any-return]


def rounded_like(tensor: Any, values: Any, name: str) -> Any:
    """The `values` as a tensor of this one's type and device, in which they must be finite."""
    rounded = _tensor_like(tensor, values)
    require_finite(name, as_array(rounded), tensor.dtype)
    return rounded


def _tensor_like(tensor: Any, values: Any) -> Any:
    # The type comes first, since some devices have no float64.
    return torch.from_numpy(np.array(values, order="C")).to(tensor.dtype).to(tensor.device)


def _stored_in_order(arrays: Arrays) -> list[np.ndarray]:
    """A result's weights, shaped and ordered like the module's `trained` parameters."""
    found = {}
    for name, array in arrays.items():
        if match := _STORED_NAME.fullmatch(name):
            found[int(match[1])] = array.T if match[2] else array
        elif f"{name}/".startswith(f"{STORED_WEIGHTS}/"):
            raise another_shape("that was no PyTorch module")
    return [found[number] for number in sorted(found)]


def _require_same_shapes(named: dict[str, Any], stored: list[np.ndarray]) -> None:
    for name, array in itertools.zip_longest(named, stored):
        if name is None:
            raise another_shape(
                f"it trains {len(named)} tensors, and the result has a further one of shape "
                f"{array.shape}"
            )
        shape = tuple(named[name].shape)
        if array is None or array.shape != shape:
            theirs = "absent" if array is None else f"of shape {array.shape}"
            raise another_shape(f"{name} is {theirs} as stored, and of shape {shape} here")


@contextlib.contextmanager
def _holding(weights: list[Any], values: list[Any]) -> Iterator[None]:
    """Lets the `weights` show other `values` for a while. Their own memory is not written."""
    before = [weight.data for weight in weights]
    try:
        for weight, value in zip(weights, values, strict=True):
            weight.data = value
        yield
    finally:
        for weight, data in zip(weights, before, strict=True):
            weight.data = data
