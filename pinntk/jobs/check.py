"""The `check` job: whether this machine gives the stored results, and how fast it is.

The stored results are a CPU's in float64, and tests/jobs/test_check.py compares them with
independent ones. To store them anew, run this module.
"""

import functools
import importlib.metadata
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from pinntk.errors import cause_of
from pinntk.jobs.analyse import run_analysis
from pinntk.jobs.check_methods import METHODS
from pinntk.linalg.device import on_device_from
from pinntk.study.experiment import Experiment
from pinntk.study.load import load_study
from pinntk.study.runs import train
from pinntk.util import devices
from pinntk.util.precision import computing
from pinntk.util.programs.choice import compiling_all
from pinntk.util.progress import displayed_by, track

STORED = Path(__file__).with_name("check.json")
STRING = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(2*x)"},
    "terms": {
        "pde": {"equation": "-u_xx + x*u = exact(-u_xx + x*u)", "points": 6, "sampling": "grid"},
        "ends": {"equation": "u = exact(u)", "on": "boundary"},
    },
    "network": {"depth": 2, "width": 16},
    "training": {"optimizer": "adam", "steps": 100, "checkpoints": 2},
}
PLATE = {
    "domain": {"x": [0, 1], "y": [0, 1]},
    "terms": {"pde": {"equation": "-laplace(u) = 1", "points": 1024, "sampling": "grid"}},
    "network": {"depth": 4, "width": 50, "activation": "erf"},
    "training": {"optimizer": "adam", "steps": 50},
}
SHOWN = np.ix_(*[np.arange(0, 1024, 205)] * 2)  # of the plate's K
# The gap that is allowed in a matrix, relative to its diagonal, and in a list, to each value.
_ALLOWED = {2: {"float64": 1e-9, "float32": 1e-4}, 1: {"float64": 1e-6, "float32": 1e-2}}

Found = dict[str, Any]


def run_check() -> Found:
    """The outcome of `pinntk check` as JSON data, in each precision that the device has."""
    device = jax.local_devices()[0]
    stored = json.loads(STORED.read_bytes())
    precisions = ["float32"] if device.platform == "tpu" else ["float64", "float32"]
    found = {p: _judged(p, stored) for p in track(precisions, "Checks")}
    return {
        "format": 1,
        "job": "check",
        "device": devices.processor() if device.platform == "cpu" else device.device_kind,
        "platform": device.platform,
        "devices": jax.local_device_count(),
        "versions": {name: importlib.metadata.version(name) for name in ("pinntk", "jax")},
        "precisions": found,
        "passed": all(
            not one["failures"] and all(result["matches"] for result in one["results"].values())
            for one in found.values()
        ),
    }


def _judged(precision: str, stored: Found) -> Found:
    values, speeds, failures = _computed(precision)
    results = {}
    for name, expected in stored.items():
        expected = np.array(expected)
        scale = np.sqrt(np.outer(*[np.diag(expected)] * 2)) if expected.ndim == 2 else expected
        given = values.get(name, ())
        allowed = _ALLOWED[expected.ndim][precision]
        whole = np.shape(given) == expected.shape
        gap = float(np.abs((np.array(given, float) - expected) / scale).max()) if whole else np.nan
        results[name] = _result(gap, allowed)
    for name, method in METHODS.items():
        gap = _attempted(method.gap, precision, failures)
        results[name] = _result(np.nan if gap is None else gap, method.allowed[precision])
    return {"results": results, "speeds": speeds, "failures": failures}


def _result(gap: float, allowed: float) -> Found:
    return {"gap": gap if np.isfinite(gap) else None, "allowed": allowed, "matches": gap <= allowed}


def _attempted(work: Callable[[], Any], precision: str, failures: list[str]) -> Any:
    """The result of `work`, or None once the cause of its failure is among the `failures`."""
    # The problems are so small that the host would otherwise do much of the device's work.
    with computing(precision), displayed_by(None), compiling_all(), on_device_from(0):
        try:
            return work()
        except Exception as error:  # such as a library that the device lacks
            failures.append(cause_of(error))
            return None


def _computed(precision: str) -> tuple[Found, Found, list[str]]:
    values: Found = {}
    speeds: Found = {}
    failures: list[str] = []
    for work in (_analysis, functools.partial(_timed, speeds)):
        values |= _attempted(work, precision, failures) or {}
    return values, speeds, failures


def _analysis() -> Found:
    record = run_analysis(Experiment(load_study(STRING)))
    found = record.to_json()
    if not (found["diagnosis"] and found["forecast"]):
        raise RuntimeError(" ".join(record.notes))
    return {
        "infinite-width tanh kernel": record.arrays["kernel_infinite"],
        "finite-width tanh kernel": record.arrays["kernel_finite"],
        "rates of gradient descent": found["spectra"]["finite"]["rates"][:3],
        "rates of Adam": found["spectra"]["optimizer"]["rates"][:3],
        "loss under Adam": record.arrays["loss_history"][::20],
        "estimated error": [found["diagnosis"]["estimated_error"]],
    }


def _timed(speeds: Found) -> Found:
    def warm(name: str, work: Callable[[], Any], count: int = 1) -> Any:
        times = []
        for _ in range(2):
            start = time.perf_counter()
            answer = jax.block_until_ready(work())
            times.append(time.perf_counter() - start)
        speeds[f"{name}, 1,024 rows"] = min(times) / count
        return answer

    experiment = Experiment(load_study(PLATE))
    found = {}
    for name, kernel in (
        ("infinite", experiment.infinite_kernel()),
        ("finite", experiment.finite_kernel),
    ):
        matrix = warm(f"{name}-width K", functools.partial(kernel.matrix, experiment.rows))
        found[f"{name}-width erf kernel"] = np.asarray(matrix)[SHOWN]
    warm("Adam step", lambda: train(experiment).history, experiment.study.training.steps)
    newton = experiment.replace({"training.optimizer": "gauss-newton", "training.steps": 3})
    warm("Gauss–Newton step", lambda: train(newton).history, newton.study.training.steps)
    return found


if __name__ == "__main__":
    listed = {name: np.asarray(v).tolist() for name, v in _computed("float64")[0].items()}
    STORED.write_text(json.dumps(listed, indent=1) + "\n")
