"""Leaves the global random states of NumPy and Python as the user's program has them."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np


@contextlib.contextmanager
def kept_random_states() -> Iterator[None]:
    """Afterwards, undoes any draws from the global generators."""
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
