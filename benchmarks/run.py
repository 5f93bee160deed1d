"""Time pinntk beside its baselines: `python benchmarks/run.py [ROW ...]`.

Every contestant runs in a process of its own, so that its compilation is cold and its peak memory
is its own. The exit status is 1 if any fails, or if any two answers disagree.
"""

import argparse
import concurrent.futures
import dataclasses
import functools
import importlib.metadata
import multiprocessing
import platform
import resource
import statistics
import sys
import time
from typing import Any

import adam
import commands
import newton
import numpy as np
import separable
import sweep


@dataclasses.dataclass(frozen=True)
class Entry:
    """A function of `contestants` with its options. Pairs give the value on (CPU, accelerator)."""

    name: str
    options: dict[str, Any]
    dimension: int = 2
    fewer: tuple[int, int] | None = None  # points for a slow baseline, whose time is scaled up
    points: int | None = None  # in place of --points
    once: bool = False  # for work so slow that its compilation does not count


@dataclasses.dataclass(frozen=True)
class Row:
    ours: Entry
    baseline: Entry
    tolerance: float | None = 1e-9  # None where the two compute different things
    typical: bool = False  # compare the median entry, for a baseline that is wrong on the diagonal


def _finite(width: int) -> Row:
    baseline = Entry("jacobian_contraction", {"width": width, "tile": (250, 500)})
    return Row(Entry("finite", {"width": width}), baseline)


def _step(by: str) -> Entry:
    return Entry("training_step", {"width": 128, "by": by})


ERF = Entry("taylor", {"activation": "erf"})
SPECTRUM = Entry("low_rank_spectrum", {}, points=10_000)
ROWS = {
    "erf": Row(
        ERF,
        Entry("nested_jvp", {"activation": "erf", "tile": (50, 1000)}),
    ),
    "finite": _finite(256),
    "diagonal": Row(
        Entry("finite", {"width": 256, "part": "diagonal"}),
        Entry("gradient_norms", {"width": 256, "tile": (20, 500)}),
    ),
    "dimension": Row(
        dataclasses.replace(ERF, dimension=50),
        dataclasses.replace(ERF, dimension=3),
        tolerance=None,
    ),
    "tanh": Row(
        Entry("taylor", {"activation": "tanh"}),
        Entry("nested_jvp", {"activation": "tanh", "tile": (10, 100)}, fewer=(40, 400)),
        tolerance=1e-2,
        typical=True,
    ),
    "tanh-erf": Row(Entry("taylor", {"activation": "tanh"}), ERF, tolerance=None),
    "hessian": Row(ERF, Entry("nested_hessian", {"tile": (50, 500)}, fewer=(200, 2000))),
    "finite-32": _finite(32),
    "finite-64": _finite(64),
    "spectrum": Row(SPECTRUM, Entry("dense_spectrum", {}, points=10_000, once=True), 1e-8),
    "scale": Row(dataclasses.replace(SPECTRUM, points=100_000), SPECTRUM, tolerance=None),
    "step": Row(_step("pinntk"), _step("hessian")),
    "step-folx": Row(_step("pinntk"), _step("folx")),
}
SCRIPTS = {"sweep": functools.partial(sweep.main, []), "newton": newton.main}
SCRIPTS |= {"separable": separable.main}
SCRIPTS |= {name: functools.partial(commands.main, [name]) for name in commands.ROWS}
SCRIPTS |= {"adam": functools.partial(adam.main, [])}
NAMES = (*ROWS, *SCRIPTS)
DEFAULT = ("erf", "finite", "diagonal", "dimension")


def measure(entry: Entry, points: int, repeats: int) -> dict[str, Any]:
    """Runs in a fresh process. Compile time is the first call less a warm one."""
    import contestants
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_compilation_cache", False)
    device = jax.local_devices()[0]
    side = int(device.platform != "cpu")
    options = {k: v[side] if isinstance(v, tuple) else v for k, v in entry.options.items()}
    points = entry.points or points
    count = min(points, entry.fewer[side]) if entry.fewer else points
    x = np.random.default_rng(0).uniform(0, 1, (count, entry.dimension))
    work = getattr(contestants, entry.name)(jax.numpy.asarray(x), **options)

    def peak() -> int:
        if side:
            return device.memory_stats()["peak_bytes_in_use"]
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    before, times = peak(), []
    # Quick work is repeated until it has filled a second.
    while len(times) <= repeats or (sum(times[1:]) < 1 and len(times) < 100):
        start = time.perf_counter()
        answer = jax.block_until_ready(work())
        times.append(time.perf_counter() - start)
        if entry.once:
            times.append(times[0])
            break
    warm, tile = statistics.median(times[1:]), options.get("tile", 0)
    return {
        "compile": times[0] - warm,
        "warm": warm * points * (points + tile) / (count * (count + tile)),
        "memory": max(peak() - before, 1),
        "total": peak(),
        "answer": contestants.as_array(answer),
        "note": f"scaled from {count} points" if count < points else "",
        "device": device.device_kind,
    }


def isolated(entry: Entry, points: int, repeats: int) -> dict[str, Any]:
    # A spawned child would inherit our peak memory, which grows with the answers that we hold.
    context = multiprocessing.get_context("forkserver")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(measure, entry, points, repeats).result()


def disagreement(ours: np.ndarray, baseline: np.ndarray, typical: bool) -> float:
    """Relative to the diagonal for a matrix, and to the largest entry otherwise."""
    ours = ours[tuple(map(slice, baseline.shape))]
    baseline = baseline[tuple(map(slice, ours.shape))]
    scale = np.sqrt(np.outer(*[np.diag(ours)] * 2)) if ours.ndim == 2 else np.abs(ours).max()
    errors = np.abs(ours - baseline) / scale
    return float(np.median(errors) if typical else errors.max())


def report(name: str, row: Row, ours: dict[str, Any], baseline: dict[str, Any]) -> bool:
    """Print one row, and return whether its answers agree."""
    print(f"\n{name}, on {ours['device']}")
    for entry, found in ((row.ours, ours), (row.baseline, baseline)):
        label = f"{entry.name} {entry.options.get('by', '')} {entry.dimension}-D"
        print(
            f"  {label:30} compile {found['compile']:6.2f} s   warm {found['warm']:9.4f} s   "
            f"peak +{found['memory'] / 1e6:5.0f} MB, to {found['total'] / 1e6:5.0f}   "
            f"{found['note']}"
        )
    for key in ("compile", "warm", "memory"):
        print(f"  {key}: {baseline[key] / ours[key]:.3g}×")
    if row.tolerance is None:
        return True
    error = disagreement(ours["answer"], baseline["answer"], row.typical)
    agree = error <= row.tolerance
    print(f"  answers {'agree' if agree else 'DISAGREE'}: {error:.1e} (allowed {row.tolerance:g})")
    return agree


def machine() -> str:
    from pinntk.util.devices import processor
    from pinntk.util.threads import cores

    packages = ("jax", "jaxlib", "flax", "neural-tangents")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    return f"{processor()}, {cores()} cores; Python {platform.python_version()}, {versions}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", help=f"all, or any of {', '.join(NAMES)} (default: {', '.join(DEFAULT)})"
    )
    parser.add_argument(
        "--points", type=int, default=2000, help="a multiple of 1,000, or 250 or 500"
    )
    parser.add_argument("--repeats", type=int, default=1, help="least number of warm calls")
    given = parser.parse_args()
    names = NAMES if given.rows == ["all"] else given.rows or DEFAULT
    if unknown := set(names) - set(NAMES):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    if (
        given.repeats < 1
        or given.points < 1
        or (given.points % 1000 and given.points not in (250, 500))
    ):
        parser.error("--repeats must be positive, and --points a multiple of 1,000, or 250 or 500")
    print(f"{machine()}\n{given.points} points, depth 4, float64; ratios are baseline / pinntk")
    measured: dict[str, dict[str, Any]] = {}

    def run(entry: Entry) -> dict[str, Any]:
        """A contestant in two rows is measured once."""
        if repr(entry) not in measured:
            measured[repr(entry)] = isolated(entry, given.points, given.repeats)
        return measured[repr(entry)]

    failed = False
    for name in names:
        try:
            if row := ROWS.get(name):
                failed |= not report(name, row, run(row.ours), run(row.baseline))
            else:
                failed |= bool(SCRIPTS[name]())
        except Exception as error:  # such as running out of memory; the other rows still count
            print(f"\n{name} FAILED: {type(error).__name__}: {error}")
            failed = True
        sys.stdout.flush()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
