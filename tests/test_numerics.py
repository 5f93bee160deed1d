"""Pinned numbers, first taken from the release of format 1."""

import json
from pathlib import Path

import numpy as np
import pytest

import pinntk
from pinntk.results.record import NUMERICS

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


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_are_those_of_this_revision(case):
    """If they have to change, raise NUMERICS and add the new ones under it."""
    pinned = json.loads(PINNED.read_text())[str(NUMERICS)]
    np.testing.assert_allclose(numbers(case), pinned[case], rtol=1e-7)
