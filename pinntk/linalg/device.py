"""Dense linear algebra that runs where the kernel matrices are, on a GPU or on the host.

On a GPU large matrices stay JAX arrays, and only vectors come to the host. Small ones are NumPy's,
since compiling for a GPU takes longer than all their algebra. On a CPU all are NumPy's, which
shares JAX's memory. A TPU lacks the float64 that the algebra needs, so there they come to the host.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from pinntk.util.precision import full_precision_products

Matrix = np.ndarray | jax.Array
"""A matrix where its algebra runs. It may be float64 in a float32 job, so use it in `algebra`."""


# The host diagonalises a matrix of this size in the second that a GPU needs to compile a program.
_fewest_entries = contextvars.ContextVar("fewest_entries", default=2048**2)


@contextlib.contextmanager
def on_device_from(entries: int) -> Iterator[None]:
    """Within a block, let a GPU take the algebra on as few as so many `entries`."""
    token = _fewest_entries.set(min(entries, _fewest_entries.get()))
    try:
        yield
    finally:
        _fewest_entries.reset(token)


def on_device(arrays: Any) -> bool:
    """Whether the algebra on a tree of `arrays` runs on a GPU. It depends on their sizes alone."""
    if jax.default_backend() != "gpu":
        return False
    return sum(map(np.size, jax.tree.leaves(arrays))) >= _fewest_entries.get()


def kept(matrix: Any) -> Matrix:
    """Move `matrix` to where its algebra will run: a GPU, or else the host."""
    if not on_device(matrix):
        return np.asarray(matrix)
    with jax.enable_x64(True):
        return jax.device_put(matrix if isinstance(matrix, jax.Array) else np.asarray(matrix))


def algebra(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `function(xp, ...)` to run with NumPy as `xp`, or on a GPU compiled with JAX's.

    Arguments that are given by keyword must not be arrays, and each value of them compiles anew.
    """

    @functools.cache
    def compiled(**constants: Any) -> Callable[..., Any]:
        bound = functools.partial(function, jnp, **constants)
        return jax.jit(
            functools.update_wrapper(lambda *arrays: bound(*arrays), function, updated=())
        )

    @functools.wraps(function)
    def run(*arrays: Any, **constants: Any) -> Any:
        if not on_device(arrays):
            return function(np, *map(_hosted, arrays), **constants)
        with jax.enable_x64(True), full_precision_products():
            return compiled(**constants)(*arrays)

    return run


def _hosted(given: Any) -> Any:
    if isinstance(given, list):
        return [_hosted(part) for part in given]
    return np.asarray(given) if isinstance(given, jax.Array) else given


def solvers(xp: ModuleType) -> Any:
    """The `scipy.linalg` module that goes with `xp`, which is NumPy or `jax.numpy`."""
    return scipy.linalg if xp is np else jax.scipy.linalg


def triangle(xp: ModuleType, tall: Any) -> Any:
    """The R of a tall matrix's QR factorisation. On the host it may overwrite the matrix."""
    if xp is not np:
        return xp.linalg.qr(tall, mode="r")
    factored = scipy.linalg.get_lapack_funcs("geqrt", [tall])  # recursive, and far the quickest
    return np.triu(factored(min(96, *tall.shape), tall, overwrite_a=True)[0][: tall.shape[1]])
