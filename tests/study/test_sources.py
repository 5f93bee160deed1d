"""An object that is no study is refused with the call that takes it."""

import pytest
from flax import nnx

import pinntk

JOBS = ["analyse", "spectrum", "solve", "kernel_matrix", "compare", "sweep"]


@pytest.mark.parametrize("job", JOBS)
def test_residuals_and_other_objects(job):
    residuals = pinntk.Residuals({"fit": lambda a, x: a * x}, {"fit": [0.5]}, {"x": (0, 1)})
    with pytest.raises(pinntk.InputError, match=r"pinntk.diagnose\(residuals, model\).*cure"):
        getattr(pinntk, job)(residuals)
    for given in (nnx.Linear(1, 1, rngs=nnx.Rngs(0)), (abs, 1.0), None, 3):
        with pytest.raises(pinntk.InputError, match=r"pinntk.diagnose\(study, model\)"):
            getattr(pinntk, job)(given)


@pytest.mark.parametrize("job", JOBS)
def test_a_deepxde_model(job):
    model = pytest.importorskip("deepxde").Model(None, None)
    with pytest.raises(pinntk.InputError, match=r"pinntk.diagnose\(model\).*pinntk.cure\(model\)"):
        getattr(pinntk, job)(model)
