"""The floating-point precision in which a job computes."""

import contextlib
from collections.abc import Iterator

import jax

from pinntk.errors import InputError
from pinntk.util.devices import started_backend
from pinntk.util.memory import budgeted


@contextlib.contextmanager
def computing(precision: str | None = None, memory: int | str | None = None) -> Iterator[None]:
    """Run a block in one precision and under one memory budget, and then restore JAX's settings.

    Args:
        precision: "float32" or "float64". The default is float64, or float32 on a TPU.
        memory: The budget for arrays, in bytes or as a text such as "2GB".
    """
    on_tpu = started_backend() == "tpu"
    precision = precision or ("float32" if on_tpu else "float64")
    if precision not in ("float32", "float64"):
        raise InputError(f"precision: expected float32 or float64, not {precision!r}")
    if precision == "float64" and on_tpu:
        raise InputError(
            "precision: a TPU has no true float64; use float32, or set JAX_PLATFORMS=cpu"
        )
    with budgeted(memory), jax.enable_x64(precision == "float64"), full_precision_products():
        yield


@contextlib.contextmanager
def full_precision_products() -> Iterator[None]:
    """Multiply matrices in full precision. By default, GPUs and TPUs keep about three digits."""
    with jax.default_matmul_precision("highest"):
        yield


def float_type() -> jax.numpy.dtype:
    """The floating-point type that JAX computes in at the moment."""
    return jax.numpy.result_type(float)
