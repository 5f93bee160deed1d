"""The precision and the memory budget under which a job runs."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import psutil

from pinntk.errors import InputError
from pinntk.util import budgets, host
from pinntk.util.budgets import Share, size_text

_budget: contextvars.ContextVar[int | None] = contextvars.ContextVar("budget", default=None)
_stated = contextvars.ContextVar("stated", default=False)
_repeated = contextvars.ContextVar("repeated", default=False)


@contextlib.contextmanager
def computing(precision: str | None = None, memory: int | str | None = None) -> Iterator[None]:
    """Run in `precision` (float64, or float32 on a TPU), with `memory` (bytes, "2GB") for arrays.

    JAX's settings are restored on the way out.
    """
    precision = precision or ("float32" if jax.default_backend() == "tpu" else "float64")
    if precision not in ("float32", "float64"):
        raise InputError(f"precision: expected float32 or float64, not {precision!r}")
    if precision == "float64" and jax.default_backend() == "tpu":
        raise InputError(
            "precision: a TPU has no true float64; use float32, or set JAX_PLATFORMS=cpu"
        )
    token = _budget.set(budgets.size(memory or memory_budget()))
    stated = _stated.set(bool(memory) or _stated.get())
    try:
        with jax.enable_x64(precision == "float64"), full_precision_products():
            yield
    finally:
        _budget.reset(token)
        _stated.reset(stated)


@contextlib.contextmanager
def full_precision_products() -> Iterator[None]:
    """Without this, GPUs and TPUs multiply float32 matrices with about three digits."""
    with jax.default_matmul_precision("highest"):
        yield


@contextlib.contextmanager
def repeating(many: bool) -> Iterator[None]:
    """For the work of one of `many` runs of a shape, where a program of its own pays."""
    token = _repeated.set(many)
    try:
        yield
    finally:
        _repeated.reset(token)


def is_repeated() -> bool:
    return _repeated.get()


def float_type() -> jax.numpy.dtype:
    """The floating-point type that JAX computes in at the moment."""
    return jax.numpy.result_type(float)


def placed(array: Any) -> jax.Array:
    """A copy on the device, in the precision in force. `jnp.asarray` compiles for each shape."""
    return array if isinstance(array, jax.Array) else jax.device_put(np.array(array))


def all_placed(tree: Any) -> Any:
    """The same for a tree of NumPy arrays. A compiled call moves many leaves far more quickly."""
    return _unchanged(tree) if is_repeated() else jax.device_put(tree)


_unchanged = jax.jit(lambda tree: tree)


def memory_budget() -> int:
    """Bytes for a job's arrays: as given, or half of what the host and the device each allow."""
    if budget := _budget.get():
        return budget
    limit = host.memory_limit()
    return min(limit // 2, (_device_memory() or limit) // 2, budgets.spare(limit))


def device_budget() -> int:
    """Bytes for tiles and batches: half of an accelerator's own memory, unless less was given."""
    if not (own := _device_memory()):
        return memory_budget()
    return min(own // 2, memory_budget()) if _stated.get() else own // 2


def _device_memory() -> int | None:
    return None if on_cpu() else (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def require_memory(needed: float, work: str, remedy: str) -> None:
    """Refuse `work` before it starts if its estimate exceeds the budget."""
    budget = memory_budget()
    if needed <= budget:
        return
    allowed, advice = float(budget), "--memory"
    if isinstance(budget, Share):
        needed, allowed = budget.whole(needed), budget.whole(budget + 1)
        advice = f"{budget.option} to {budgets.rounded_up(needed)}"
    raise InputError(
        f"{work} needs about {size_text(needed)}, and the memory budget is {size_text(allowed)}; "
        f"{remedy}, or raise {advice}"
    )


def forget_compiled_code(share: object) -> None:
    """If the process has a budget, and what earlier work compiled leaves too little of it."""
    if isinstance(share, Share) and psutil.Process().memory_info().rss > share.idle:
        jax.clear_caches()


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def is_traced(tree: object) -> bool:
    """Whether any array in `tree` belongs to a running `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
