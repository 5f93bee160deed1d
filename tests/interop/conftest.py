import pytest


@pytest.fixture
def deepxde_in_float64():
    dde = pytest.importorskip("deepxde")
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(0)
    yield
    dde.config.set_default_float("float32")
