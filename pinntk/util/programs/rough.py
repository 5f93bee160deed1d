"""Compiling with little optimisation, for a program that runs too briefly to repay more."""

import functools
from typing import Any

import jax


@functools.cache
def roughly(program: Any, static: tuple[str, ...] = ()) -> Any:
    """A jitted `program`, with the `static` arguments of these names, that compiles roughly.

    Only an outermost `jit` can take options, so do not call the result inside another.
    """
    return jax.jit(program.__wrapped__, static_argnames=static, compiler_options=_options())


def _options() -> dict[str, Any]:
    if jax.default_backend() == "gpu":
        return {"xla_gpu_autotune_level": 0}  # times no candidates for each product and sum
    if jax.default_backend() != "cpu":
        return {}
    options: dict[str, Any] = {"xla_backend_optimization_level": 0}
    if jax.__version_info__ < (0, 11):  # later versions lack these older and quicker emitters
        options["xla_cpu_use_fusion_emitters"] = False
    return options
