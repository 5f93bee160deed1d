"""Lowers every jitted program of pinntk for CUDA and for TPU: `python tests/lowering.py`.

Tiny jobs run on a CPU that passes for each, and every program that they call goes through
`jax.export`. It fails if one cannot be lowered, if a job fails, or if a `jit` in the source was
never reached, which then needs a job here.
"""

import ast
import collections
import functools
import os
import sys
import tempfile
import traceback
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"

import jax

SOURCE = Path(__file__).resolve().parents[1] / "pinntk"
JIT, LOWERED, FAULTS, PLATFORMS = jax.jit, collections.defaultdict(set), [], []


class Watched:
    """In place of a jitted function. Each is lowered once for each kind of its arguments."""

    def __init__(self, function, place, **options):
        self.jitted, self.place, self.seen = JIT(function, **options), place, set()
        self.portable = JIT(function, **options | {"compiler_options": None})
        functools.update_wrapper(self, function, updated=())

    def __get__(self, owner, _=None):
        return self if owner is None else functools.partial(self, owner)

    def __getattr__(self, name):
        call = getattr(self.jitted, name)
        return functools.partial(self._used, call) if name == "lower" else call

    def __call__(self, *arguments, **named):
        return self._used(self.jitted, *arguments, **named)

    def _used(self, call, *arguments, **named):
        leaves, structure = jax.tree.flatten((arguments, named))
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
        for platform in PLATFORMS:
            key = platform, structure, jax.config.jax_enable_x64
            if key not in self.seen and not (traced and platform in LOWERED[self.place]):
                self.seen.add(key)
                self._lower(platform, structure.unflatten(map(_abstract, leaves)))
        return call(*arguments, **named)

    def _lower(self, platform, given):
        try:
            jax.export.export(self.portable, platforms=[platform])(*given[0], **given[1])
            LOWERED[self.place].add(platform)
        except Exception:
            FAULTS.append(f"{self.place} for {platform}:\n{traceback.format_exc(-2)}")


def _abstract(leaf):
    traced = isinstance(leaf, jax.core.Tracer)
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if traced else leaf


def _jit(function, **options):
    frame = sys._getframe(1)
    if frame.f_code.co_filename.endswith("linalg/device.py"):  # an `algebra` counts for itself
        code = function.__wrapped__.__code__
        return Watched(function, (code.co_filename, code.co_firstlineno), **options)
    if frame.f_code.co_filename.endswith("rough.py"):  # the same program, with other options
        return JIT(function, **options)
    if not frame.f_code.co_filename.startswith(str(SOURCE)):
        return JIT(function, **options)
    return Watched(function, (frame.f_code.co_filename, frame.f_lineno), **options)


def places():
    """Of each `jax.jit` and `@algebra` in the source: its file, and the lines that may name it."""
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            jit = isinstance(node, ast.Attribute) and ast.unparse(node) == "jax.jit"
            if jit and path.name not in ("device.py", "rough.py"):
                yield (str(path), node.lineno), {"cuda", "tpu"}
            for mark in getattr(node, "decorator_list", ()):
                if ast.unparse(mark) == "algebra":
                    yield (str(path), mark.lineno), {"cuda"}


def main():
    jax.jit = _jit
    import lowering_jobs
    import pretending

    os.chdir(tempfile.mkdtemp())
    for backend, platforms, jobs in (
        ("gpu", ["cuda"], lowering_jobs.ALL),
        ("tpu", ["tpu"], lowering_jobs.ALL),
        ("cpu", ["cuda", "tpu"], lowering_jobs.ON_A_CPU),
    ):
        PLATFORMS[:] = platforms
        jax.clear_caches()
        with pretending.accelerator(backend):
            for job in jobs:
                print(f"{backend}: {job.__name__}", flush=True)
                job()
    for place, wanted in places():
        if missing := wanted - LOWERED[place]:
            FAULTS.append(f"{place[0]}:{place[1]} was not lowered for {' or '.join(missing)}")
    print("\n".join(FAULTS) or f"All {len(list(places()))} jitted functions were lowered.")
    return bool(FAULTS)


if __name__ == "__main__":
    sys.exit(main())
