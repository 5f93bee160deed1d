"""Time whole commands beside those of a release: `python benchmarks/commands.py [ROW ...]`.

The release is taken from git, and runs on the same libraries. The two take turns, and the median
counts. The exit status is 1 if their errors, rates or predicted losses differ.
"""

import argparse
import functools
import io
import json
import math
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

RELEASE = "274ef5e"
HERE = Path(__file__).resolve().parent
POISSON = str(HERE / "poisson.toml")
OPTION, FISHER = (shlex.quote(str(HERE / name)) for name in ("option.toml", "fisher.toml"))
POINTS = {
    "option.toml": {"pde": 300, "start": 40, "ends": 40},
    "poisson.toml": {"pde": 2000, "walls": 200},
}
COMMAND = "from pinntk.cli import main; main()"
PEAK = f"""
import atexit, resource, sys
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
atexit.register(lambda: print("peak", peak(), file=sys.stderr))
{COMMAND}
"""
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
# A sweep does other work while it trains. So its training is timed by doing it again, alone, and
# all the rest of the sweep's time counts as outside training. Each is the best of three.
SWEEP = """
import json, sys, time, tomllib
sys.path.append(sys.argv[1])
import pinntk, sweep
from pinntk.sweeps import batches

train, trained = batches._train, []

def noted(group, lanes):
    trained.append((list(group), lanes))
    return train(group, lanes)

def train_again():
    with batches.computing(), batches.repeating(True):
        while trained:
            train(*trained.pop(0))

def clocked(work):
    processor = time.process_time()
    seconds, answer = sweep.timed(work)
    return seconds, time.process_time() - processor, answer

study = tomllib.loads(sweep.STUDY)
pinntk.sweep(study, seeds=16)
batches._train = noted
times = []
for _ in range(3):
    *whole, table = clocked(lambda: pinntk.sweep(study, sweep.VARY, seeds=sweep.SEEDS))
    *training, _ = clocked(train_again)
    times.append([*whole, *training])
whole, whole_cpu, training, training_cpu = map(min, zip(*times))
seconds = {"warm": whole, "training": training, "outside it": whole - training}
seconds["its CPU time"] = whole_cpu - training_cpu
print(json.dumps([seconds, list(table["relative_l2_error"])]))
"""
# What no command can do without: JAX and its libraries, and then a study's training.
FLOORS = {
    "importing JAX, Flax and Optax": "import flax.nnx, optax; print(0)",
    "training option.toml as well": """
import sys
import pinntk
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.util.precision import computing
with computing():
    print(train(Experiment(pinntk.load_study(sys.argv[1]))).history[-1])
""",
}


def python(
    source: Path, cache: Path, code: str, *arguments: object, **variables: str
) -> tuple[float, Any, str]:
    """Seconds, the JSON that is printed, and standard error."""
    variables |= {"PYTHONPATH": str(source), "JAX_COMPILATION_CACHE_DIR": str(cache)}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | variables,
        cwd=cache.parent,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, json.loads(done.stdout), done.stderr


def show(label: str, ours: list[float], released: list[float]) -> None:
    now, then = statistics.median(ours), statistics.median(released)
    print(f"  {label:12} {now:6.2f} s, and {then:6.2f} s in {RELEASE}: {then / now:.2f}×")


def without_bytecode(folder: Path) -> dict[str, str]:
    """The variables under which only Python's own library has bytecode, which is in `folder`.

    That is how uv installed the release, wherever Python may not write bytecode itself.
    """
    library, prefix = Path(sysconfig.get_path("stdlib")), folder / "bytecode"
    others = r"site-packages|/tests?/"
    compiling = [sys.executable, "-X", f"pycache_prefix={prefix}", "-m", "compileall"]
    subprocess.run([*compiling, "-qq", "-j0", "-x", others, library])
    for packages in list(prefix.rglob("site-packages")):
        shutil.rmtree(packages)
    return {"PYTHONPYCACHEPREFIX": str(prefix), "PYTHONDONTWRITEBYTECODE": "1"}


def compiled_anew(source: Path, cache: Path, *arguments: object) -> int:
    """The number of programs that a command adds to the `cache`."""
    before = set(cache.glob("*-cache"))
    python(source, cache, COMMAND, *arguments)
    return len(set(cache.glob("*-cache")) - before)


def commands(sources: list[Path], turns: int, command: str, change: str) -> bool:
    """Times a command cold, then with the compilation cache, and the release without bytecode.

    It also counts what the present code compiles for another seed and the `change` of a number.
    """
    cold: list[list[float]] = [[], []]
    cached: list[list[float]] = [[], []]
    bare, found, options = [], {}, [*shlex.split(command), "--json", "--out"]
    for turn in range(turns):
        for side, source in enumerate(sources):
            with tempfile.TemporaryDirectory() as folder:
                for out, times in (("cold", cold), ("cached", cached)):
                    cache = Path(folder, "cache")
                    seconds, found[side], _ = python(source, cache, COMMAND, *options, out)
                    times[side].append(seconds)
                if side:
                    cache, variables = Path(folder, "other cache"), without_bytecode(Path(folder))
                    bare.append(python(source, cache, COMMAND, *options, "bare", **variables)[0])
                elif not turn:
                    count = compiled_anew(source, cache, *options, "other", "--seed=1", change)
                    print(f"  programs that are compiled anew for other numbers: {count}")
    show("cold", *cold)
    show("cached", *cached)
    show("as installed", cold[0], bare)
    ours, released = map(_answers, found.values())
    return all(math.isclose(*pair, rel_tol=1e-6) for pair in zip(ours, released, strict=True))


def _answers(summary: dict[str, Any]) -> list[float]:
    if summary["job"] == "compare":
        return [row["held_out_loss"] for row in summary["table"]]
    spectra = [summary["spectra"][name] for name in ("infinite", "finite")]
    largest = [one["rates"][0] for one in spectra if one]  # a nonlinear study has only the second
    return [summary["error"]["relative_l2"], *largest]


def long_training(sources: list[Path], turns: int) -> bool:
    changes = "--set=training.optimizer=adam", "--set=training.steps=10000"
    with tempfile.TemporaryDirectory() as folder:
        arguments = ADAM, "analyse", POISSON, "--json", *changes
        whole, _, log = python(sources[0], Path(folder, "cache"), *arguments)
    training = float(log.split("training ")[1].split()[0])
    print(f"  {whole:.1f} s, of which {training:.1f} s are training", end="")
    print(f": the rest adds {whole / training - 1:.0%}")
    return True


def deepxde(sources: list[Path], turns: int) -> bool:
    script = "import runpy, sys; sys.path.append(sys.argv.pop()); "
    script += "runpy.run_module('diagnosis', run_name='__main__')"
    with tempfile.TemporaryDirectory() as folder:

        def run(source: Path, **variables: str) -> Any:
            cache = Path(tempfile.mkdtemp(dir=folder), "cache")
            weights = Path(folder, "weights.pt")
            variables["DDE_BACKEND"] = "pytorch"
            return python(source, cache, script, weights, HERE, **variables)[1]

        ours, released = zip(*([run(s) for s in sources] for _ in range(turns)), strict=True)
        bare = [run(sources[1], **without_bytecode(Path(folder))) for _ in range(turns)]
    for label in ours[0][0]:
        show(label, [one[0][label] for one in ours], [one[0][label] for one in released])
    show("as installed", *([one[0]["first call"] for one in side] for side in (ours, bare)))
    return math.isclose(ours[0][1], released[0][1], rel_tol=1e-2)


def more_points(sources: list[Path], turns: int) -> bool:
    """The time and the memory of the present code, for the usual points and ten times as many."""
    for study, counts in POINTS.items():
        for factor in (1, 10):
            changes = [f"--set=terms.{name}.points={factor * n}" for name, n in counts.items()]
            with tempfile.TemporaryDirectory() as folder:
                arguments = PEAK, "analyse", HERE / study, "--json", *changes
                seconds, _, log = python(sources[0], Path(folder, "cache"), *arguments)
            megabytes = int(log.split("peak ")[1].split()[0]) / 1000
            rows = factor * sum(counts.values())
            print(f"  {study:12} {rows:6,} rows: {seconds:5.0f} s, {megabytes:5.0f} MB", flush=True)
    return True


def floors(sources: list[Path], turns: int) -> bool:
    for label, code in FLOORS.items():
        with tempfile.TemporaryDirectory() as folder:
            caches = [Path(folder, f"cache {turn}") for turn in range(turns)]
            times = [python(sources[0], cache, code, HERE / "option.toml")[0] for cache in caches]
        print(f"  {label:30} {statistics.median(times):5.1f} s")
    return True


def warm_sweeps(sources: list[Path], turns: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        found = [[python(s, cache, SWEEP, HERE)[1] for s in sources] for _ in range(turns)]
    ours, released = zip(*found, strict=True)
    for label in ours[0][0]:
        show(label, [one[0][label] for one in ours], [one[0][label] for one in released])
    pairs = zip(ours[0][1], released[0][1], strict=True)
    # A run that bounces at the edge of stability magnifies round-off, so the median is compared.
    return statistics.median(abs(now / then - 1) for now, then in pairs) < 1e-12


COMMANDS = {
    "schroedinger": "analyse schroedinger",
    "option": f"analyse {OPTION}",
    "fisher": f"analyse {FISHER}",
    "poisson": f"analyse {shlex.quote(POISSON)}",
    "examples": (
        "compare schroedinger diffusion wave --seeds=1 --set=network.width=64 "
        "--set=network.depth=1 --set=terms.pde.points=64 --vary=network.activation=erf,sin "
        "--vary=network.fourier_scales=[],[1]"
    ),
    "activations": (
        f"compare {OPTION} --set=terms.pde.points=100 --vary=network.activation=tanh,erf,sin "
        "--vary=network.width=32,64"
    ),
    "depths": (
        f"compare {OPTION} --set=terms.pde.points=64 --set=training.optimizer=gd --seeds=2 "
        "--vary=network.activation=erf,tanh --vary=network.depth=1,2,4"
    ),
    "scales": (
        "compare diffusion wave --set=terms.pde.points=48 --set=network.width=32 --seeds=2 "
        "--vary=network.w_std=1,1.5,2 --vary=network.b_std=0.1,1"
    ),
}
CHANGES = dict.fromkeys(["option", "fisher", "activations", "depths"], "--set=define.k=5")
CHANGES["scales"] = "--set=terms.pde.weight=3"
ROWS: dict[str, Callable[[list[Path], int], bool]] = {
    **{
        name: functools.partial(
            commands, command=words, change=CHANGES.get(name, "--set=network.w_std=1.4")
        )
        for name, words in COMMANDS.items()
    },
    "deepxde": deepxde,
    "floor": floors,
    "points": more_points,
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
