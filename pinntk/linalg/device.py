"""Where the algebra on kernel matrices runs: beside them.

On a GPU matrices stay JAX arrays, and only vectors come to the host. On a CPU they are NumPy's,
which shares JAX's memory and compiles nothing. A TPU lacks the float64 that the algebra needs, so
there they come to the host too.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from pinntk.util.precision import full_precision_products

Matrix = np.ndarray | jax.Array
"""It may be float64 in a float32 job, so only `algebra` should compute with it."""


def on_device() -> bool:
    return jax.default_backend() == "gpu"


def kept(matrix: Any) -> Matrix:
    """`matrix`, where its algebra will run."""
    if not on_device():
        return np.asarray(matrix)
    with jax.enable_x64(True):
        return jax.device_put(matrix if isinstance(matrix, jax.Array) else np.asarray(matrix))


def algebra(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives `function` NumPy as its first argument, or on a GPU compiles it with JAX's.

    Arguments that are given by keyword are no arrays, and each value of them compiles anew.
    """

    @functools.cache
    def compiled(**constants: Any) -> Callable[..., Any]:
        bound = functools.partial(function, jnp, **constants)
        return jax.jit(
            functools.update_wrapper(lambda *arrays: bound(*arrays), function, updated=())
        )

    @functools.wraps(function)
    def run(*arrays: Any, **constants: Any) -> Any:
        if not on_device():
            arrays = tuple(np.asarray(a) if isinstance(a, jax.Array) else a for a in arrays)
            return function(np, *arrays, **constants)
        with jax.enable_x64(True), full_precision_products():
            return compiled(**constants)(*arrays)

    return run


def solvers(xp: ModuleType) -> Any:
    """The `scipy.linalg` that goes with this NumPy."""
    return scipy.linalg if xp is np else jax.scipy.linalg


def triangle(xp: ModuleType, tall: Any) -> Any:
    """The R of a QR factorisation. LAPACK's recursive routine is the quicker one by far."""
    if xp is not np:
        return xp.linalg.qr(tall, mode="r")
    factored = scipy.linalg.get_lapack_funcs("geqrt", [tall])
    return np.triu(factored(min(96, *tall.shape), tall, overwrite_a=True)[0][: tall.shape[1]])
