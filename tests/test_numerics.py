"""Pinned losses, ranges, verdicts and causes, whose fingerprint keeps stale runs out of a sweep.

If they have to change, run this file to store them anew, copy the fingerprint that it prints into
`pinntk/results/record.py`, and raise `NUMERICS` there.
"""

import dataclasses
import hashlib
import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.error.thresholds import THRESHOLDS
from pinntk.results.record import FINGERPRINT
from pinntk.study import digest

STUDY = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(3*x)"},
    "terms": {
        "pde": {"equation": "-u_xx = 9*sin(3*x)", "points": 6},
        "ends": {"equation": "u = exact(u)", "on": "boundary", "weight": 3},
    },
    "network": {"depth": 1, "width": 8, "activation": "erf"},
    "training": {"steps": 60, "checkpoints": 3, "weight_every": 7},
}
CASES = {
    "gd": {},
    "gd-trace": {"weighting": "trace", "decay": 0.1},
    "adam": {"optimizer": "adam"},
    "adam-moving": {"optimizer": "adam", "weighting": "gradient-norm", "resample_every": 11},
    "lbfgs": {"optimizer": "lbfgs", "steps": 12, "weighting": "mean-diagonal"},
    "gauss-newton": {"optimizer": "gauss-newton", "steps": 12, "resample_every": 5},
}
POISSON = {"pde": "-u_xx = 9*sin(3*x)", "ends": "u = sin(3*x)"}
# The equations inside and at the ends, the target, and the sine and the offset that are judged.
JUDGED = {
    "near": (POISSON, 0.1, [1.01, 3, 0]),
    "at the target": (POISSON, 0.1, [1.1, 3, 0]),
    "shifted": (POISSON, 0.01, [1, 3, 0.3]),
    "kinked": (POISSON | {"pde": "-u_xx = 9*sin(3*x) + sign(x - 0.4)"}, 0.01, [1, 3, 0]),
    "nonlinear": (POISSON | {"pde": "u^3 - u_xx = 9*sin(3*x) + sin(3*x)^3"}, 0.1, [0.7, 3, 0]),
    "contradictory": (POISSON | {"ends": "dn(u) = 0"}, 0.1, [1, 3, 0]),
    "homogeneous": ({"pde": "u_xx + 9*u = 0", "ends": "u = 0"}, 0.1, [0.01, 3, 0]),
}
PINNED = Path(__file__).parent / "reference/pinned.json"


def numbers(case):
    study = STUDY | {"training": STUDY["training"] | CASES[case]}
    result = pinntk.sweep(study, diagnose=case == "adam").result(0)
    training, score = result["training"], pinntk.compare(study, seeds=1)["held_out_loss"][0]
    found = [score, result["distance"], result["error"]["relative_l2"], training["drift"][-1]]
    for key in ("loss", "predicted_loss", "weight_factors"):
        found += [curve[-1] for curve in training[key].values()]
    found += [*result.arrays["loss_history"][::6], sum(result["held_out_loss"].values())]
    return [*found, result["diagnosis"]["estimated_error"]] if result["diagnosis"] else found


def sine(p, x):
    return p[0] * jnp.sin(p[1] * x) + p[2]


def judgement(case):
    equations, target, params = JUDGED[case]
    terms = {n: term | {"equation": equations[n]} for n, term in STUDY["terms"].items()}
    study = {"domain": STUDY["domain"], "terms": terms, "target": target}
    result = pinntk.diagnose(study, (sine, np.array(params, float)))
    said = result["diagnosis"]
    words = [said["verdict"], said["method"], *(one["cause"] for one in result["findings"])]
    return {"words": words, "range": said["error_range"]}


def fingerprint():
    """Of the thresholds too, since no few cases could depend on all of them."""
    content = [json.loads(PINNED.read_text()), dataclasses.asdict(THRESHOLDS)]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]


@pytest.mark.parametrize("case", CASES)
def test_training_gives_the_pinned_numbers(case):
    pinned = json.loads(PINNED.read_text())["training"][case]
    np.testing.assert_allclose(numbers(case), pinned, rtol=1e-7)


@pytest.mark.parametrize("case", JUDGED)
def test_a_model_gets_the_pinned_verdict_range_and_causes(case):
    found, pinned = judgement(case), json.loads(PINNED.read_text())["judged"][case]
    assert found["words"] == pinned["words"]
    ends = (np.array(one["range"], float) for one in (found, pinned))  # an open end is NaN
    np.testing.assert_allclose(*ends, rtol=1e-3)


def test_other_pinned_numbers_give_a_sweeps_runs_other_keys(monkeypatch):
    assert fingerprint() == FINGERPRINT
    study = pinntk.load_study(STUDY)
    before = digest.stated(study)
    monkeypatch.setattr(digest, "FINGERPRINT", "another")
    assert digest.stated(study) != before


if __name__ == "__main__":
    trained, judged = {c: numbers(c) for c in CASES}, {c: judgement(c) for c in JUDGED}
    PINNED.write_text(json.dumps({"training": trained, "judged": judged}, indent=1) + "\n")
    print(f'FINGERPRINT = "{fingerprint()}"')
