"""Whole jobs on regions, against closed forms."""

import numpy as np
import pytest

import pinntk
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train

# Harmonic, and with a flux through the hole. The walls' data are worked out by hand.
ANNULUS = {
    "region": "rim - hole",
    "domain": {"x": [-2, 2], "y": [-2, 2]},
    "shapes": {
        "rim": {"ball": {"x": 0, "y": 0}, "radius": 2},
        "hole": {"ball": {"x": 0, "y": 0}, "radius": 1},
    },
    "exact": {"u": "log(x^2 + y^2)/2 + x"},
    "terms": {
        "pde": {"equation": "laplace(u) = 0", "points": 192},
        "outer": {"equation": "u = log(2) + x", "on": "rim", "points": 48},
        "inner": {"equation": "u = x", "on": "hole", "points": 32},
    },
}
WALLS = ["u = x", "dn(u) = -1 - x", "dn(u) + 2*u = x - 1", "nx*u_x + ny*u_y = -1 - x"]
KERNEL = {"kernel": {"lengthscale": 0.9}}
SMALL = {"network": {"depth": 2, "width": 12, "parameterization": "standard"}}


def radii(points):
    return np.linalg.norm(np.asarray(points), axis=1)


@pytest.mark.parametrize("wall", WALLS)
def test_laplace_on_an_annulus(wall):
    result = pinntk.solve(pinntk.load_study(ANNULUS | KERNEL, {"terms.inner.equation": wall}))
    assert result["error"]["relative_l2"] < 2e-3
    assert np.abs(radii(result.arrays["test_points"]) - 1.5).max() <= 0.5


def test_the_l_shape_with_its_singular_corner():
    """No smooth prior has the corner's r^(2/3), so that part is its mean."""
    study = {
        "region": "domain - notch",
        "domain": {"x": [-1, 1], "y": [-1, 1]},
        "shapes": {"notch": {"box": {"x": [0, 1], "y": [-1, 0]}}},
        # The angle is from the bisector, so that its cut lies in the notch.
        "define": {"singular": "(x^2 + y^2)^(1/3)*cos(2*atan2(-x - y, y - x)/3)"},
        "exact": {"u": "singular + x*y*(x^2 - y^2) + x*y"},
        "terms": {
            "pde": {"equation": "laplace(u) = 0", "points": 512},
            "corner": {"equation": "u = 0", "on": "notch", "points": 64},
            "far": {"equation": "u = exact(u)", "on": "domain", "points": 96},
        },
        "kernel": {"mean": "singular"},
    }
    result = pinntk.solve(study)
    x, y = result.arrays["test_points"].T
    assert not ((x > 0) & (y < 0)).any()
    assert result["error"]["relative_l2"] < 2e-3


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    training = {"steps": 400, "optimizer": "adam", "resample_every": 100, "batch": 32}
    study = pinntk.load_study(
        ANNULUS | SMALL | {"training": training}, {"terms.inner.equation": WALLS[2]}
    )
    pinntk.analyse(study, out=(out := tmp_path_factory.mktemp("annulus")))
    return pinntk.load(out)


def test_the_error_is_estimated_on_the_region(trained):
    true = trained["error"]["relative_l2"]
    assert trained["diagnosis"]["present_error"] == pytest.approx(true, rel=0.2)
    assert "unidentifiable" not in [finding["kind"] for finding in trained["findings"]]
    assert np.abs(radii(trained.arrays["held_out_residual"][:, :2]) - 1.5).max() < 0.5 + 1e-9


def test_a_stored_result_knows_its_region(trained):
    loops = trained.arrays["outline"]
    on_loops = radii(loops[~np.isnan(loops[:, 0])])
    np.testing.assert_allclose(np.abs(on_loops - 1.5), 0.5, atol=1e-3)
    legend = trained.figures()["points"].legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["pde", "outer", "inner"]
    with pytest.raises(pinntk.InputError, match="region"):
        trained.predict([[0.1, 0.2]])


@pytest.mark.parametrize("keys", [{"resample_every": 2}, {"adaptive": {"every": 2}}])
def test_new_points_stay_on_the_region(keys):
    experiment = Experiment(pinntk.load_study(ANNULUS | SMALL | {"training": {"steps": 5} | keys}))
    run = train(experiment)
    inside, outer, inner = (radii(term.points) for term in run.last.objective.terms)
    assert not np.isin(inside, radii(experiment.problem.terms[0].points)).all()
    assert np.abs(inside - 1.5).max() < 0.5
    np.testing.assert_allclose([*outer / 2, *inner], 1)


@pytest.mark.slow
def test_a_sweep_over_a_shape(tmp_path):
    terms = {"terms.inner.equation": "u = exact(u)", "training.optimizer": "gauss-newton"}
    study = pinntk.load_study(ANNULUS | SMALL, terms | {"training.steps": 60})
    table = pinntk.sweep(study, vary={"shapes.hole.radius": [0.7, 1.4]}, out=tmp_path)
    runs = [pinntk.load(folder) for folder in (tmp_path / "runs").iterdir()]
    assert len(runs) == len(table) == 2
    for run in runs:
        radius = run["study"]["shapes"]["hole"]["radius"]
        assert radius <= radii(run.arrays["test_points"]).min() < radius + 0.05
        assert run["error"]["relative_l2"] < 1e-2
