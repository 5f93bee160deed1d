"""Both engines against matrices computed in 1200-bit arithmetic."""

from pathlib import Path

import numpy as np
import pytest

import pinntk

FOLDER = Path(__file__).parents[1] / "reference"
NETWORKS = sorted(path.stem for path in FOLDER.glob("*.toml") if "matern" not in path.stem)
SLOW = {"beam_tanh", "elasticity_gelu"}
CASES = [(name, "taylor") for name in NETWORKS] + [
    pytest.param(name, "neural-tangents", marks=[pytest.mark.slow] * (name in SLOW))
    for name in NETWORKS
]


@pytest.mark.parametrize(("name", "engine"), [*CASES, ("helmholtz_matern", "auto")])
def test_reference_matrix(name, engine, error):
    matrix = pinntk.kernel_matrix(FOLDER / f"{name}.toml", engine=engine)
    reference = np.loadtxt(FOLDER / f"{name}.csv", delimiter=",")
    assert error(matrix, reference) < (1e-8 if "tanh" in name else 1e-10)
