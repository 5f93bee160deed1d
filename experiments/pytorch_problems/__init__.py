"""Twelve small PINNs in plain PyTorch, each in a different style that public code uses.

    problem = pytorch_problems.build("burgers")
    problem.loss().backward()
    pinntk.diagnose(pinntk.Residuals(**problem.statement()), problem.net)

Every problem has a solution in closed form. Nothing here imports pinntk.
"""

import sys

import torch

from . import evolution, ordinary, steady
from .problem import Problem

# Each problem's builder, and the precision in which its author works.
_BUILDERS = {
    ordinary.logistic: torch.float32,
    ordinary.oscillator: torch.float32,
    ordinary.limit_cycle: torch.float64,
    ordinary.beam: torch.float64,
    evolution.burgers: torch.float32,
    evolution.conductivity: torch.float32,
    evolution.fisher: torch.float32,
    evolution.schroedinger: torch.float32,
    evolution.wave: torch.float64,
    steady.hard_constraint: torch.float32,
    steady.disc: torch.float64,
    steady.stream_function: torch.float32,
}
PROBLEMS = {builder.__name__: builder for builder in _BUILDERS}


def build(name: str, dtype: torch.dtype | None = None, most: int = sys.maxsize) -> Problem:
    """The untrained problem, with the same weights and points at every call.

    `dtype` replaces the author's precision, and `most` limits the number of points in a term.
    PyTorch's default dtype and random state are left as they were.
    """
    builder = PROBLEMS[name]
    default = torch.get_default_dtype()
    torch.set_default_dtype(dtype or _BUILDERS[builder])
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return builder(most)
    finally:
        torch.set_default_dtype(default)
