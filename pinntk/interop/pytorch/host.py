"""Runs a user's PyTorch function in float64 on the processor, whatever its own tensors are.

Its constants may be in float32, or on a device that has no float64, as Apple's `mps` is. No tensor
of the user's is changed: each call is given a copy, or another tensor in its place.
"""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import torch

from pinntk.errors import InputError
from pinntk.networks.adapters.torch_calls import CONSTANT, name_of

_DESCRIPTIONS = {"device", "dtype", "shape", "size", "ndim", "dim", "numel", "hash", "len"}
_CASTS = {"cuda", "to", "float", "half", "type", "type_as"}
_PROPERTIES = {"requires_grad", "is_leaf", "is_cuda", "is_floating_point"}
_ALIASES = {"detach", "data", "clone"}  # which give the same numbers without using them

_one_at_a_time = threading.RLock()  # since JAX calls back from several threads


class Host(torch.overrides.TorchFunctionMode):
    """A PyTorch mode that moves every call to the processor. Its tables are by a tensor's `id`.

    Args:
        forbidden: the tensors that may not be used, each with the message that refuses it.
        replaced: the tensors to use in place of others.
        widens: whether all numbers become float64. Code that is written for float64 needs no help.
    """

    def __init__(
        self, forbidden: Mapping[int, str], replaced: Mapping[int, Any], widens: bool = True
    ) -> None:
        super().__init__()
        self._forbidden, self._replaced, self._widens = dict(forbidden), dict(replaced), widens
        self._held: list[Any] = []  # so that no id is used again
        self.is_paused = False
        self.trainable: dict[int, torch.Tensor] = {}  # the leaves with a gradient that were used

    @staticmethod
    def alone() -> contextlib.AbstractContextManager[Any]:
        """A context in which no other thread runs a user's code."""
        return _one_at_a_time

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """The context in which the user's function is called."""
        with self.alone(), torch.device("cpu"), torch.enable_grad(), self:
            yield

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """A context in which calls are made as they are written."""
        before, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = before

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.is_paused:
            return func(*args, **kwargs)
        name, _ = name_of(func)
        if name in _DESCRIPTIONS:
            return func(*args, **kwargs)
        given = [a for a in jax.tree.leaves((args, kwargs)) if isinstance(a, torch.Tensor)]
        used = given[:1] if name in _CASTS else [] if name in CONSTANT else given
        if refusals := [self._forbidden[id(a)] for a in used if id(a) in self._forbidden]:
            if name not in _ALIASES | _PROPERTIES:
                raise InputError(refusals[0])
            found = func(*args, **kwargs)
            if name in _ALIASES:
                self._held.append(found)
                self._forbidden[id(found)] = refusals[0]
            return found
        self.trainable |= {id(a): a for a in used if a.requires_grad and a.is_leaf}
        if not all(self._is_ready(a) and id(a) not in self._replaced for a in given):
            args, kwargs = jax.tree.map(self._argument, (args, kwargs))
        if name == "set" and func.__self__.__name__ == "requires_grad":  # a copy is no leaf
            return args[0].requires_grad_(args[1]) if args[1] or args[0].is_leaf else None
        if name in _CASTS:
            return self._cast(func, name, args, kwargs)
        if kwargs.get("device") is not None:
            kwargs = kwargs | {"device": "cpu"}
        return self._moved(func(*args, **kwargs))

    def _cast(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        """A change of the type or the device, which keeps float64 and the processor."""
        if name == "cuda":
            return args[0]
        if name == "to":
            args = ["cpu" if isinstance(a, str | torch.device) else a for a in args]
            kwargs = kwargs | ({"device": "cpu"} if "device" in kwargs else {})
        found = func(*args, **kwargs)
        is_float = isinstance(found, torch.Tensor) and found.is_floating_point()
        is_rounded = is_float and self._widens and args[0].is_floating_point()
        return args[0] if is_rounded else self._moved(found)

    def _argument(self, value: Any) -> Any:
        """What a call is given for `value`. A copy is kept, so that a gradient can refer to it."""
        if id(value) not in self._replaced and not self._is_ready(value):
            self._held.append(value)
            self._replaced[id(value)] = self._moved(value)
        return self._replaced.get(id(value), value)

    def _is_ready(self, value: Any) -> bool:
        if not isinstance(value, torch.Tensor):
            return True
        is_narrow = value.dtype != torch.float64 and value.is_floating_point()
        return value.is_cpu and not (is_narrow and self._widens)

    def _moved(self, value: Any) -> Any:
        if self._is_ready(value):
            return value
        value = value.cpu()
        return value.double() if self._widens and value.is_floating_point() else value
