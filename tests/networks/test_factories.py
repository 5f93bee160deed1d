"""A function that makes a model must be callable as pinntk calls it, and must return one."""

import functools

import numpy as np
import pytest
from flax import linen, nnx

from pinntk.errors import InputError
from pinntk.networks.model import ignores_seed, made


def line(params, x):
    return params[0] + params[1] * x[0]


def forgetful():
    np.ones(2)


class Layer(nnx.Module):
    def __init__(self, width, seed=0):
        self.made_with = width, seed


@pytest.mark.parametrize(
    ("factory", "cause"),
    [
        (forgetful, "forgetful returned None"),
        (functools.partial(forgetful), "forgetful returned None"),
        (lambda: np.ones(2), "returned a ndarray, not a Flax"),
        (lambda: line, "returned a function"),
        (lambda: (np.ones(2), line), "returned a tuple"),
        (line, r"line needs the argument\(s\) params, x"),
        (lambda seed, *, path: None, r"needs the argument\(s\) path\."),
        (Layer, r"Layer needs the argument\(s\) width\."),
        (linen.Dense, r"Dense needs the argument\(s\) features\."),
        (functools.partial(linen.Dense(3)), "names a Dense itself"),
    ],
)
def test_a_factory_that_gives_no_model_is_refused_by_name(factory, cause):
    with pytest.raises(InputError, match=cause):
        made(factory, 0)


def test_a_factory_gets_the_seed_only_if_it_asks():
    assert made(lambda seed: (line, seed), 4) == (line, 4)
    assert made(lambda width=3: (line, width), 4) == (line, 3)
    assert made(functools.partial(Layer, 7), 4).made_with == (7, 4)
    assert not ignores_seed(functools.partial(Layer, 7))
    assert made(None, 4) is None
