"""`diagnose` and `cure` on 24 PINNs as their authors have them, in PyTorch and in DeepXDE.

    uv run python experiments/own_pinns.py [STAGE] [NAME ...]

The stages are adam, lbfgs, kernel, diagnose and cure, and each has its own folder under --out.
The last four start from the weights that adam stores. With no stage, whatever is missing is run.
The stage report only prints what is stored. It needs PyTorch, DeepXDE and Linux.
"""

import argparse
import fcntl
import functools
import json
import math
import os
import time
from pathlib import Path
from typing import Any

import cases
import numpy as np
import own_models
import pandas as pd
import torch
from own_models import Model

SECONDS = 120  # The time that L-BFGS and the cure each have, on one core.
KERNEL_TOLERANCE = 1e-10


def adam_weights(name: str, out: Path) -> Path:
    return out / "adam" / f"{name}.pt"


def after_adam(name: str, out: Path, small: bool = False) -> Model:
    """The model, rebuilt and given the weights that the stage adam stored."""
    model = own_models.build(name, small)
    model.load(adam_weights(name, out))
    return model


def adam(name: str, out: Path) -> cases.Row:
    """Trains the model as its author would, and stores its weights and unknowns."""
    model = own_models.build(name)
    began = time.process_time()
    model.train()
    seconds = time.process_time() - began
    model.save(adam_weights(name, out))
    return {
        "dtype": str(model.dtype).removeprefix("torch."),
        "steps": model.steps,
        "seconds": seconds,
        "loss": model.loss().item(),
        "error": model.error(),
        "unknowns": model.unknown_values(),
    }


def lbfgs(name: str, out: Path) -> cases.Row:
    """Goes on with PyTorch's L-BFGS, on the author's own loss and points."""
    model = after_adam(name, out)
    began = time.process_time()
    ending = minimise(model, deadline=began + SECONDS)
    return {
        "seconds": time.process_time() - began,
        "ending": ending,
        "loss": model.loss().item(),
        "error": model.error(),
        "unknowns": model.unknown_values(),
    }


def minimise(model: Model, deadline: float) -> str:
    """Runs L-BFGS until the processor time `deadline`, and says why it ended.

    A stall restarts it with an empty history. It ends early if that restart does not lower the
    loss, or if the loss is not finite. The model keeps the last weights that lowered the loss.
    """
    trained = model.trained()

    def start() -> torch.optim.LBFGS:
        return torch.optim.LBFGS(
            trained,
            max_iter=50,  # The clock and the loss are read after this many iterations.
            max_eval=250,
            tolerance_grad=0,
            tolerance_change=0,
            history_size=100,
            line_search_fn="strong_wolfe",
        )

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        loss = model.loss()
        loss.backward()
        return loss

    optimizer, restarted = start(), False
    lowest = model.loss().item()
    while time.process_time() < deadline:
        before = [tensor.detach().clone() for tensor in trained]
        optimizer.step(closure)
        loss = model.loss().item()
        if loss < lowest:
            lowest, restarted = loss, False
            continue
        with torch.no_grad():
            for tensor, kept in zip(trained, before, strict=True):
                tensor.copy_(kept)
        if not math.isfinite(loss):
            return "not finite"
        if restarted:
            return "stalled"
        optimizer, restarted = start(), True
    return "time"


def kernel(name: str, out: Path) -> cases.Row:
    """Compares pinntk's kernel with PyTorch's, in float64 and at few points.

    Absolute values are compared, since a periodic pair leaves the sign of its row open.
    """
    import pinntk

    model = after_adam(name, out, small=True)
    theirs = np.abs(model.kernel())
    try:
        result = pinntk.diagnose(*model.arguments())
    except pinntk.InputError as refusal:
        return {"refused": str(refusal)}
    ours = np.abs(result.arrays["kernel_finite"])
    return {"refused": None, "rows": len(theirs), "gap": np.abs(ours - theirs).max() / theirs.max()}


def diagnose(name: str, out: Path) -> cases.Row:
    """Sets pinntk's estimate of the error after Adam beside the true error."""
    import pinntk

    model = after_adam(name, out)
    began = time.monotonic()
    try:
        result = pinntk.diagnose(*model.arguments())
    except pinntk.InputError as refusal:
        return {"refused": str(refusal)}
    seconds = time.monotonic() - began
    return {"refused": None, "seconds": seconds, "error": model.error()} | judgement(result)


def cure(name: str, out: Path) -> cases.Row:
    """Cures the model on one core, and measures the weights that are handed back in PyTorch."""
    pin_to_free_core(out)
    import pinntk  # JAX counts its cores when it is imported.

    model = after_adam(name, out)
    began = time.monotonic()
    try:
        result = pinntk.cure(*model.arguments(), minutes=SECONDS / 60)
    except pinntk.InputError as refusal:
        return {"refused": str(refusal)}
    result.load_into(model.owned)
    seconds = time.monotonic() - began
    trials = [
        {key: trial.get(key) for key in ("reason", "seconds", "estimated_error")}
        for trial in result["cure"]["trials"]
    ]
    return {
        "refused": None,
        "seconds": seconds,
        "error": model.error(),
        **judgement(result),
        "unknowns": model.unknown_values(),
        "trials": trials,
    }


def judgement(result: Any) -> cases.Row:
    """The verdict of a result, with its estimate of the error and the range of that estimate."""
    said = result["diagnosis"]
    return {key: said[key] for key in ("verdict", "estimated_error", "error_range")}


def pin_to_free_core(out: Path) -> None:
    """Confines this process to a core that no other worker holds, by locking a file for it."""
    for core in sorted(os.sched_getaffinity(0)):
        lock = os.open(out / "cure" / f"core{core}.lock", os.O_CREAT | os.O_WRONLY, 0o644)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # It is held until the process ends.
        except BlockingIOError:
            os.close(lock)
            continue
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), {core})
        return
    raise RuntimeError("Every core is held by another cure. Use fewer --workers.")


STAGES = {stage.__name__: stage for stage in (adam, lbfgs, kernel, diagnose, cure)}


def measure(stage: str, out: Path, name: str) -> list[cases.Row]:
    torch.set_num_threads(1)
    return [STAGES[stage](name, out)]


def run(stage: str, names: list[str], options: argparse.Namespace) -> None:
    """Measures those cases of a stage that are not stored yet."""
    workers = options.workers
    if stage == "cure":
        workers = min(workers, len(os.sched_getaffinity(0)))
    own = argparse.Namespace(workers=workers, out=options.out / stage)
    cases.measured(functools.partial(measure, stage, options.out), names, own)


def stored(stage: str, names: list[str], out: Path) -> dict[str, cases.Row]:
    paths = {name: out / stage / f"{name}.json" for name in names}
    return {name: json.loads(path.read_text())[0] for name, path in paths.items() if path.exists()}


def case_table(rows: dict[str, dict[str, cases.Row]], names: list[str]) -> pd.DataFrame:
    """One line for each case, from the rows of each stage. What is not measured is NaN."""

    def column(stage: str, key: str) -> pd.Series:
        return pd.Series({name: row.get(key) for name, row in rows[stage].items()}, dtype=object)

    ranges = column("diagnose", "error_range").dropna()
    numbers = {
        "kernel_gap": column("kernel", "gap"),
        "adam": column("adam", "error"),
        "estimate": column("diagnose", "estimated_error"),
        "low": ranges.map(lambda ends: ends[0]),
        "high": ranges.map(lambda ends: math.inf if ends[1] is None else ends[1]),
        "lbfgs": column("lbfgs", "error"),
        "lbfgs_s": column("lbfgs", "seconds"),
        "cure": column("cure", "error"),
        "cure_estimate": column("cure", "estimated_error"),
        "cure_s": column("cure", "seconds"),
    }
    table = pd.DataFrame(numbers, index=names).astype(float)
    table.insert(0, "dtype", column("adam", "dtype"))
    table["verdict"] = column("diagnose", "verdict")
    table["cure_verdict"] = column("cure", "verdict")
    return table


def report(names: list[str], out: Path) -> None:
    """Prints the table of cases, the refusals and five summary figures."""
    rows = {stage: stored(stage, names, out) for stage in STAGES}
    table = case_table(rows, names)
    print(table.dropna(axis=1, how="all").to_string(float_format="{:.3g}".format, na_rep="-"))
    for stage, found in rows.items():
        for name, row in found.items():
            if row.get("refused"):
                print(f"{stage} refused {name}: {row['refused']}")

    diagnosed = len(rows["diagnose"])
    taken = sum(not row["refused"] for row in rows["diagnose"].values())
    print(f"\nTaken with no change to the functions: {taken} of {diagnosed}")

    gaps = table.kernel_gap.dropna()
    print(
        f"K within {KERNEL_TOLERANCE:g} of PyTorch's: {(gaps <= KERNEL_TOLERANCE).sum()}"
        f" of {len(rows['kernel'])}, and the largest gap is {gaps.max():.2g}"
    )

    holds = table.adam.between(table.low, table.high)
    bounded = np.isfinite(table.high)
    print(
        f"The range holds the true error: {(holds & bounded).sum()} of {diagnosed},"
        f" and {(holds & ~bounded).sum()} more whose range has no upper end"
    )

    for label, baseline in ("Adam", table.adam), ("L-BFGS", table.lbfgs):
        # A cure that hands back weights that are not finite counts as infinitely worse.
        cured = table.cure[table.cure_s.notna()].fillna(math.inf)
        gains = (baseline / cured).dropna()
        print(
            f"True error after the cure, against {label}: median {gains.median():.3g}× lower,"
            f" and worse in {(gains < 1).sum()} of {len(gains)}"
        )


def main() -> None:
    parser = cases.parser(__doc__, "own_pinns")
    parser.add_argument("names", nargs="*", metavar="STAGE or NAME")
    options = parser.parse_intermixed_args()
    names, stages = options.names, list(STAGES)
    if names and names[0] in (*STAGES, "report"):
        stage, *names = names
        stages = [] if stage == "report" else list(dict.fromkeys(["adam", stage]))
    if unknown := set(names) - set(own_models.NAMES):
        parser.error(f"no case is called {min(unknown)}; choose from {' '.join(own_models.NAMES)}")
    names = names or own_models.NAMES
    for stage in stages:
        run(stage, names, options)
    report(names, options.out)


if __name__ == "__main__":
    main()
