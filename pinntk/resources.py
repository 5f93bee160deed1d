"""The precision and the memory budget under which a job runs."""

import contextlib
import contextvars
import os
from collections.abc import Iterator

import jax
import pydantic

from pinntk.errors import InputError

_budget: contextvars.ContextVar[int | None] = contextvars.ContextVar("budget", default=None)


@contextlib.contextmanager
def computing(precision: str | None = None, memory: int | str | None = None) -> Iterator[None]:
    """Run in `precision` (float64, or float32 on a TPU) and within `memory` (bytes, or "2GB").

    JAX's settings are restored on the way out.
    """
    precision = precision or ("float32" if jax.default_backend() == "tpu" else "float64")
    if precision not in ("float32", "float64"):
        raise InputError(f"precision: expected float32 or float64, not {precision!r}")
    try:
        budget = pydantic.TypeAdapter(pydantic.ByteSize).validate_python(memory or memory_budget())
    except pydantic.ValidationError:
        raise InputError(f"memory: expected a size such as 4GB or 500MB, not {memory!r}") from None
    token = _budget.set(int(budget))
    try:
        with jax.enable_x64(precision == "float64"), full_precision_products():
            yield
    finally:
        _budget.reset(token)


@contextlib.contextmanager
def full_precision_products() -> Iterator[None]:
    """Without this, GPUs and TPUs multiply float32 matrices with about three digits."""
    with jax.default_matmul_precision("highest"):
        yield


def float_type() -> jax.numpy.dtype:
    """The floating-point type that JAX computes in at the moment."""
    return jax.numpy.result_type(float)


def memory_budget() -> int:
    """Bytes that a job may use: as given, or half of what the host and the device each have."""
    if budget := _budget.get():
        return budget
    host = 8 * 2**30
    if hasattr(os, "sysconf"):
        host = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    device = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", host)
    return min(host, device) // 2


def require_memory(needed: float, work: str, remedy: str) -> None:
    """Refuse `work` before it starts if its estimate exceeds the budget."""
    if needed > memory_budget():
        raise InputError(
            f"{work} needs about {size_text(needed)}, and the memory budget is "
            f"{size_text(memory_budget())}; {remedy}, or raise --memory"
        )


def size_text(size: float) -> str:
    return pydantic.ByteSize(size).human_readable(decimal=True, separator=" ")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def is_traced(tree: object) -> bool:
    """Whether any array in `tree` belongs to a running `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
