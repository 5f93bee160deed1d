"""The paper's set-ups, and a few figures quoted from its authors' data (github.com/moserjo/PSD)."""

import argparse
import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.special
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table

from pinntk.gp.gaussian_process import GaussianProcess
from pinntk.kernels.base import Kernel
from pinntk.kernels.classical import SquaredExponential
from pinntk.operators import named
from pinntk.operators.functionals import Functionals, concatenate
from pinntk.operators.functions import Operator, functionals
from pinntk.util.precision import computing

POINTS = np.linspace(0, 1, 100)
PRECISIONS = ("float32", "float64")


@dataclasses.dataclass(frozen=True)
class Case:
    title: str
    symbol: str
    coefficient: Callable
    operator: Callable[[Callable], Operator]


CASES = {
    "schroedinger": Case(
        "Schrödinger: −u″ + V u",
        "V",
        lambda x: jnp.where((x > 0.35) & (x < 0.65), -1.0, 0.0),
        named.schroedinger,
    ),
    "diffusion": Case("Diffusion: −(κ u′)′", "κ", lambda x: 1 + x**2, named.diffusion),
    "helmholtz": Case(
        "Helmholtz: −u″ − u / c²", "c", lambda x: 1.5 + jnp.tanh(5 * (x - 0.75)), named.helmholtz
    ),
}


@dataclasses.dataclass(frozen=True)
class Quoted:
    """From one of the authors' float64 matrices; u is the unit round-off."""

    largest: float
    lowest: float  # eigenvalue, in units of u · largest
    above: int  # eigenvalues above u · largest
    entry: float  # K[20, 70]


QUOTED = {
    ("schroedinger", 0.1): Quoted(11111.330440721747, -2.01, 26, -161.9576380946),
    ("schroedinger", 1): Quoted(159.17656843227292, -1.90, 17, 1.3508537089968164),
    ("diffusion", 0.1): Quoted(25336.472649184372, -1.84, 24, -249.83043541272352),
    ("diffusion", 1): Quoted(557.4756638718845, -2.30, 16, 3.540146300224797),
    ("helmholtz", 0.1): Quoted(10250.291991272063, -2.55, 25, -141.93284176943305),
    ("helmholtz", 1): Quoted(460.9738669991631, -2.35, 18, 0.46983940609608493),
}

BESSEL_POINTS = np.linspace(0, 5, 100)
BESSEL_NOISE = 1e-3  # a standard deviation
BESSEL_HYPERPARAMETERS = 0.77165356, 8.32513158  # A and l, recovered from the authors' mean
BESSEL_MEAN = {0: -0.00011536618177387936, 33: 0.5755493813055637, 66: 0.20688209759100573}
BESSEL_ERROR = 1.15e-4


def base_kernel(l: float, variance: float = 1.0) -> SquaredExponential:  # noqa: E741
    """The paper's A exp(−r² / 2l), whose l is the square of a length scale."""
    return SquaredExponential(variance, math.sqrt(l))


@functools.cache
def rows(name: str, precision: str = "float64") -> Functionals:
    with computing(precision):
        return functionals(CASES[name].operator(CASES[name].coefficient), POINTS)


def matrix(name: str, kernel: Kernel, precision: str = "float64") -> np.ndarray:
    with computing(precision):
        return np.asarray(kernel.matrix(rows(name, precision)))


@dataclasses.dataclass(frozen=True)
class Spectrum:
    """Eigenvalues, descending, of a matrix that was built and solved in one precision."""

    eigenvalues: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Spectrum":
        # NumPy would solve a float32 matrix in double precision.
        return cls(scipy.linalg.eigvalsh(matrix, driver="evd")[::-1])

    @property
    def floor(self) -> float:
        """The paper's: u · λmax."""
        return float(np.finfo(self.eigenvalues.dtype).eps / 2 * self.eigenvalues[0])

    @property
    def lowest(self) -> float:
        return float(self.eigenvalues[-1]) / self.floor

    @property
    def above(self) -> int:
        return int(np.sum(self.eigenvalues > self.floor))


def values(points: np.ndarray) -> Functionals:
    return functionals(lambda u, x: u(x), points)


def bessel_posterior(kernel: Kernel) -> GaussianProcess:
    """Given J₁ at both ends and L u = 0 at 20 points."""
    ends = np.array([0.0, 5.0])
    data = concatenate([values(ends), functionals(named.bessel(1), np.linspace(0, 5, 20))])
    targets = np.append(scipy.special.j1(ends), np.zeros(20))
    return GaussianProcess(kernel).condition(data, targets, BESSEL_NOISE)


def arguments(description: str | None, name: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("authors", nargs="?", type=Path, help="the authors' files, to compare with")
    parser.add_argument("--out", type=Path, default=Path("pinntk-out") / f"{name}.png")
    given = parser.parse_args()
    if given.authors and not (given.authors / "bessel_posterior_mean.npz").is_file():
        parser.error(f"{given.authors} does not hold the authors' files; see docs/paper.md")
    return given


def show(title: str, header: list[str], lines: list[list[str]]) -> None:
    table = Table(*header, title=title, box=box.SIMPLE_HEAD)
    for line in lines:
        table.add_row(*line)
    Console(width=140).print(table)


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
    print(f"Wrote {path}")


def compare(lengths: list[float], authors: Path | None) -> None:
    """Print the spectra's figures, with the authors' in brackets where they are known."""
    lines = []
    for name in CASES:
        for length in lengths:
            double = matrix(name, base_kernel(length))
            ours = Spectrum.of(double)
            single = Spectrum.of(matrix(name, base_kernel(length), "float32"))
            cells = [f"{ours.eigenvalues[0]:.10g}", f"{ours.lowest:.2f}", str(ours.above)]
            difference = ""
            if quoted := QUOTED.get((name, length)):
                theirs = [f"{quoted.largest:.10g}", f"{quoted.lowest:.2f}", quoted.above]
                cells = [f"{a} ({b})" for a, b in zip(cells, theirs, strict=True)]
                if authors:
                    reference = np.load(authors / f"{name}_l{length:g}.npz")["K"]
                    difference = f"{np.abs(double - reference).max() / np.abs(reference).max():.1e}"
            lines.append(
                [name, f"{length:g}", *cells, f"{single.lowest:.2f}", str(single.above), difference]
            )
    header = ["", "l", "λmax", "λmin / uλmax", "above uλmax", "float32: λmin"]
    header += ["above", "K vs theirs"]
    show("Ours (the authors')", header, lines)
