"""Time whole commands beside those of a release: `python benchmarks/commands.py [ROW ...]`.

The release is taken from git, and runs on the same libraries. The two take turns, and the median
counts. The exit status is 1 if their errors or their findings differ.
"""

import argparse
import io
import json
import math
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

RELEASE = "a485845"
HERE = Path(__file__).resolve().parent
POISSON = str(HERE / "poisson.toml")
COMMAND = "from pinntk.cli import main; main()"
# Prints the seconds that the study's own training took, without a pilot of another optimiser.
ADAM = """
import sys, time
from pinntk import cli
from pinntk.cli.options import Shared

read = Shared._common

def read_and_clock(*arguments):  # by then the command has made its settings for JAX
    from pinntk.training import trainer
    train = trainer.train_together

    def timed(*arguments):
        start, runs = time.perf_counter(), train(*arguments)
        print("training", time.perf_counter() - start, file=sys.stderr)
        return runs

    trainer.train_together = timed
    return read(*arguments)

Shared._common = read_and_clock
cli.main()
"""
SWEEP = """
import json, sys, time, tomllib
sys.path.append(sys.argv[1])
import pinntk, sweep
try:
    from pinntk.sweeps import batches
except ImportError:  # the release
    from pinntk.studies.sweeps import batches

train, trained = batches._train, []

def timed(*arguments):
    seconds, runs = sweep.timed(train, *arguments)
    trained.append(seconds)
    return runs

study = tomllib.loads(sweep.STUDY)
pinntk.sweep(study, seeds=16)
batches._train = timed
seconds, table = sweep.timed(pinntk.sweep, study, sweep.VARY, seeds=sweep.SEEDS)
print(json.dumps([seconds, sum(trained), list(table["relative_l2_error"])]))
"""


def python(source: Path, cache: Path, code: str, *arguments: object) -> tuple[float, Any, str]:
    """Seconds, the JSON that is printed, and standard error."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(source), "JAX_COMPILATION_CACHE_DIR": str(cache)},
        cwd=cache.parent,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, json.loads(done.stdout), done.stderr


def show(label: str, ours: list[float], released: list[float]) -> None:
    now, then = statistics.median(ours), statistics.median(released)
    print(f"  {label:8} {now:6.1f} s, and {then:6.1f} s in {RELEASE}: {then / now:.2f}×")


def analyses(sources: list[Path], study: str, turns: int, labels: tuple[str, ...]) -> bool:
    times: dict[str, list[list[float]]] = {label: [[], []] for label in labels}
    found = {}
    for _ in range(turns):
        for side, source in enumerate(sources):
            with tempfile.TemporaryDirectory() as folder:
                for label in labels:
                    options = "analyse", study, "--json", "--out", label
                    seconds, found[side], _ = python(
                        source, Path(folder, "cache"), COMMAND, *options
                    )
                    times[label][side].append(seconds)
    for label in labels:
        show(label, *times[label])
    errors, estimates, findings = zip(*map(_answers, found.values()), strict=True)
    return (
        math.isclose(*errors, rel_tol=1e-6)
        and math.isclose(*estimates, rel_tol=1e-3)
        and (findings[0] == findings[1])
    )


def _answers(summary: dict[str, Any]) -> tuple[float, float, list[str]]:
    kinds = sorted(finding["kind"] for finding in summary["findings"])
    return summary["error"]["relative_l2"], summary["diagnosis"]["estimated_error"], kinds


def long_training(sources: list[Path], turns: int) -> bool:
    changes = "--set=training.optimizer=adam", "--set=training.steps=10000"
    with tempfile.TemporaryDirectory() as folder:
        arguments = ADAM, "analyse", POISSON, "--json", *changes
        whole, _, log = python(sources[0], Path(folder, "cache"), *arguments)
    training = float(log.split("training ")[1].split()[0])
    print(f"  {whole:.1f} s, of which {training:.1f} s are training", end="")
    print(f": the rest adds {whole / training - 1:.0%}")
    return True


def warm_sweeps(sources: list[Path], turns: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        found = [[python(s, cache, SWEEP, HERE)[1] for s in sources] for _ in range(turns)]
    ours, released = zip(*found, strict=True)
    show("warm", [one[0] for one in ours], [one[0] for one in released])
    shares = (statistics.median(one[1] / one[0] for one in side) for side in (ours, released))
    print("  training is {:.0%} of it, and was {:.0%}".format(*shares))
    pairs = zip(ours[0][2], released[0][2], strict=True)
    # A run that bounces at the edge of stability magnifies round-off, so the median is compared.
    return statistics.median(abs(now / then - 1) for now, then in pairs) < 1e-12


ROWS = {
    "schroedinger": lambda sources, n: analyses(sources, "schroedinger", n, ("cold", "cached")),
    "poisson": lambda sources, n: analyses(sources, POISSON, n, ("cold",)),
    "poisson-adam": long_training,
    "warm-sweep": warm_sweeps,
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--turns", type=int, default=1)
    given, agree = parser.parse_args(arguments), True
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    archive = subprocess.check_output(["git", "archive", RELEASE, "pinntk"], cwd=HERE.parent)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        sources = [HERE.parent, Path(folder)]
        subprocess.run([sys.executable, "-m", "compileall", "-q", *(s / "pinntk" for s in sources)])
        for name in given.rows or ROWS:
            print(f"\n{name}", flush=True)
            if not ROWS[name](sources, given.turns):
                agree = False
                print("  answers DISAGREE")
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
