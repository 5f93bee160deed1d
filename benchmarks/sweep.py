"""Time a sweep of 64 small runs beside its baselines: `python benchmarks/sweep.py`.

The sweep and the separate commands each start with an empty compilation cache, and the commands
after the first use what it left. The exit status is 1 if any two answers disagree.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

STUDY = """
[domain]
x = [0, 1]

[define]
k = 1

[exact]
u = "sin(pi*x)"

[terms.pde]
equation = "-u_xx + k*u = exact(-u_xx + k*u)"
points = 32

[terms.ends]
equation = "u = 0"
on = "boundary"

[network]
depth = 2
width = 32

[training]
steps = 500
"""
VARY = {"define.k": [1, 2, 4, 8], "network.w_std": [1.0, 1.5]}
SEEDS = 8
RUNS = [
    (dict(zip(VARY, values, strict=True)), seed)
    for *values, seed in itertools.product(*VARY.values(), range(SEEDS))
]
TOLERANCE = 1e-8


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = work(*arguments, **options)
    return time.perf_counter() - start, answer


def command(cache: Path, *arguments: object) -> dict[str, Any]:
    start = [sys.executable, "-c", "from pinntk.cli import main; main()"]
    done = subprocess.run(
        [*start, *map(str, arguments), "--json"],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def chosen(count: int) -> list[int]:
    return [k * len(RUNS) // count + k % (len(RUNS) // count) for k in range(count)]


def commands(study: Path, count: int) -> tuple[float, float, float]:
    """Seconds for the sweep and for all the commands, and the largest gap between their errors."""
    folder = study.parent
    varied = [f"--vary={key}={','.join(map(str, values))}" for key, values in VARY.items()]
    options = *varied, "--seeds", SEEDS, "--out", folder / "sweep"
    together, swept = timed(command, folder / "sweep-cache", "sweep", study, *options)
    times, gaps = [], []
    for number in chosen(count):
        values, seed = RUNS[number]
        changes = [f"--set={key}={value}" for key, value in values.items()]
        options = *changes, "--seed", seed, "--out", folder / "single"
        seconds, single = timed(command, folder / "single-cache", "analyse", study, *options)
        times.append(seconds)
        ratio = swept["table"][number]["relative_l2_error"] / single["error"]["relative_l2"]
        gaps.append(abs(ratio - 1))
    return together, times[0] + (len(RUNS) - 1) * statistics.mean(times[1:]), max(gaps)


def loops(study: Path, count: int) -> tuple[float, float, float]:
    """Seconds, with all compiled, for the sweep, a loop of `analyse`, and one of single sweeps."""
    import pinntk

    def loop(job: Callable[..., Any], numbers: list[int]) -> float:
        job(study)
        runs = [RUNS[number] for number in numbers]
        times = [timed(job, study, overrides=values, seed=seed)[0] for values, seed in runs]
        return len(RUNS) * statistics.mean(times)

    pinntk.sweep(study, seeds=16)
    together = timed(pinntk.sweep, study, VARY, seeds=SEEDS)[0]
    return together, loop(pinntk.analyse, chosen(count)), loop(pinntk.sweep, chosen(16))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--commands",
        type=int,
        default=4,
        choices=(2, 4, 8, 16, 32, 64),
        help="how many separate analyses to time; the rest are scaled from them",
    )
    count = parser.parse_args(arguments).commands
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "small.toml")
        study.write_text(STUDY)
        cold, separate, gap = commands(study, count)
        warm, analysed, same_work = loops(study, count)
    print(f"\nsweep: {len(RUNS)} runs of 500 steps, 2×32 tanh, 34 rows")
    print(f"  one command       {cold:7.1f} s")
    print(f"  separate commands {separate:7.1f} s   {separate / cold:.3g}×, scaled from {count}")
    print(f"  warm sweep        {warm:7.1f} s")
    print(f"  warm loop         {analysed:7.1f} s   {analysed / warm:.3g}×, scaled from {count}")
    print(f"  without diagnosis {same_work:7.1f} s   {same_work / warm:.3g}×, scaled from 16")
    agree = gap <= TOLERANCE
    print(f"  answers {'agree' if agree else 'DISAGREE'}: {gap:.1e} (allowed {TOLERANCE:g})")
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
