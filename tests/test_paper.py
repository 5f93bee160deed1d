"""The paper's results, against the authors' files where they are present, and quoted figures."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

import pinntk

ROOT = Path(__file__).parents[1]
AUTHORS = ROOT.parent / "shared" / "reference" / "moser"
MATRICES = [(n, length) for n in ("schroedinger", "diffusion", "helmholtz") for length in (0.1, 1)]
needs_authors = pytest.mark.skipif(not AUTHORS.is_dir(), reason="the authors' files are absent")


def experiment(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "experiments")
        return importlib.import_module(name)


paper = experiment("paper")


@pytest.mark.parametrize(("name", "length"), MATRICES)
def test_the_quoted_figures_and_round_off_in_both_precisions(name, length):
    quoted, kernel = paper.QUOTED[name, length], paper.base_kernel(length)
    assert paper.matrix(name, kernel)[20, 70] == pytest.approx(quoted.entry, rel=1e-11)
    for precision, tolerance in (("float64", 1e-12), ("float32", 1e-5)):
        spectrum = paper.Spectrum.of(paper.matrix(name, kernel, precision))
        assert spectrum.eigenvalues.dtype == precision
        assert spectrum.eigenvalues[0] == pytest.approx(quoted.largest, rel=tolerance)
        assert -len(paper.POINTS) < spectrum.lowest < 0


@needs_authors
@pytest.mark.parametrize(("name", "length"), MATRICES)
def test_the_authors_matrices(name, length):
    expected = np.load(AUTHORS / f"{name}_l{length}.npz")["K"]
    found = paper.matrix(name, paper.base_kernel(length))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


@pytest.fixture(scope="module")
def bessel_mean():
    variance, length = paper.BESSEL_HYPERPARAMETERS
    posterior, x = paper.bessel_posterior(paper.base_kernel(length, variance)), paper.BESSEL_POINTS
    both = pinntk.concatenate([paper.values(x), pinntk.functionals(pinntk.bessel(1), x)])
    return np.reshape(posterior.mean(both), (2, -1)).T


def test_the_quoted_bessel_mean(bessel_mean):
    for row, value in paper.BESSEL_MEAN.items():
        assert bessel_mean[row, 0] == pytest.approx(value, abs=1e-7)


@needs_authors
def test_the_authors_bessel_mean(bessel_mean):
    expected = np.load(AUTHORS / "bessel_posterior_mean.npz")["mean"]
    np.testing.assert_allclose(bessel_mean, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "smallest"),
    [("schroedinger", "5.8e-287"), ("diffusion", "1.8e-291"), ("helmholtz", "2.6e-288")],
)
def test_the_matrices_are_positive_definite(name, smallest):
    proof = pinntk.prove(paper.base_kernel(1), paper.rows(name))
    assert proof["status"] == "positive-definite"
    assert proof["eigenvalues"][0] == pytest.approx(paper.QUOTED[name, 1].largest, rel=1e-12)
    # The smallest eigenvalue depends on how the coefficients round, unless they are whole numbers.
    unrounded = experiment("figure2_proven").unrounded_log10_eigenvalues(name)
    assert f"{10 ** unrounded[-1]:.1e}" == smallest
    kept = len(unrounded) if name == "schroedinger" else 10
    np.testing.assert_allclose(proof["log10_eigenvalues"][:kept], unrounded[:kept], atol=1e-8)


def test_a_figure_is_drawn_without_the_authors_files(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["figure2.py", "--out", str(tmp_path / "figure.png")])
    experiment("figure2").main()
    assert "159.1765684 (159.1765684)" in capsys.readouterr().out
    assert (tmp_path / "figure.png").stat().st_size
