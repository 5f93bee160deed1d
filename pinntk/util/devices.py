"""The device on which JAX computes, and how arrays get there."""

import contextlib
import contextvars
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

_repeated = contextvars.ContextVar("repeated", default=False)
_identity = jax.jit(lambda tree: tree)


def started_backend() -> str:
    """The name of JAX's back end, which is started without reserving most of a GPU's memory.

    A user's PyTorch may need that memory. JAX reads the setting once, and the user's own stands.
    """
    key = "XLA_PYTHON_CLIENT_PREALLOCATE"
    if key in os.environ:
        return jax.default_backend()
    os.environ[key] = "false"
    try:
        return jax.default_backend()
    finally:
        os.environ.pop(key, None)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def processor() -> str:
    """The model name of this machine's CPU, or else its architecture."""
    with contextlib.suppress(OSError):
        info = Path("/proc/cpuinfo").read_text(errors="replace")
        if name := re.search(r"model name\s*: (.*)", info):
            return name[1]
    return platform.machine()


def is_traced(tree: object) -> bool:
    """Whether any array in `tree` belongs to a running `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_tracing() -> bool:
    """Whether this runs inside a `jit`, even one whose arguments are all constants."""
    return is_traced(_probe())


@jax.jit
def _probe() -> jax.Array:
    return jax.numpy.zeros(())


def placed(array: Any) -> jax.Array:
    """An array on the device. Unlike `jnp.asarray`, this does not compile for each new shape."""
    return array if isinstance(array, jax.Array) else jax.device_put(np.array(array))


def all_placed(tree: Any) -> Any:
    """A tree of NumPy arrays on the device. A compiled call moves many leaves far more quickly."""
    return _identity(tree) if is_repeated() else jax.device_put(tree)


@contextlib.contextmanager
def repeating(many: bool) -> Iterator[None]:
    """Declare whether a block runs `many` times on equal shapes, so that compiling more pays."""
    token = _repeated.set(many)
    try:
        yield
    finally:
        _repeated.reset(token)


def is_repeated() -> bool:
    """Whether the present work is inside `repeating(True)`."""
    return _repeated.get()
