"""The waves in a network's residual, coordinate by coordinate, from its spectrum along lines."""

from collections.abc import Callable

import numpy as np

from pinntk.error.approximation import Approximation
from pinntk.errors import InputError
from pinntk.problem.problem import Problem
from pinntk.problem.terms import LossTerm

_LINES, _SAMPLES = 6, 256  # for each term and coordinate
_FEWEST_CYCLES = 3  # that a plain network is slow to learn
_STRONG = 0.4  # the share of the power along the lines that one wave must hold
_FAINT = 0.1  # the share of the strongest wave's power, under which a faster one does not count
_SPREAD = 0.15  # the share of a line that waves must fill, which a spike or a front does not
_FLAT = 1e-4  # the variation of a line, over its size, under which it may be round-off


def residual_waves(problem: Problem, network: Approximation | None = None) -> dict[str, int]:
    """The cycles across the domain of the fastest strong wave along each coordinate that has one.

    Without a `network` the fields are zero, which leaves the waves of the sources and conditions.
    """
    return _by_coordinate(_strong_wave, problem, network)


def fastest_waves(problem: Problem, network: Approximation | None = None) -> dict[str, int]:
    """The cycles across the domain of the finest scale along each coordinate that has waves.

    No one wave need be strong, so this also measures a sum of many scales, or a chirp. The sources
    and conditions decide where they have waves. Elsewhere the residual of the `network` does,
    which shows the waves of a coefficient too.
    """
    stated = _by_coordinate(_fastest_wave, problem, None)
    return (_by_coordinate(_fastest_wave, problem, network) if network else {}) | stated


def _by_coordinate(
    cycles_of: Callable[[np.ndarray], int], problem: Problem, network: Approximation | None
) -> dict[str, int]:
    """The most cycles that `cycles_of` finds in any equation's lines along each coordinate."""
    found = dict[str, int]()
    for name, stated in problem.stated.items():
        if stated.has_own_points or stated.periodic:
            continue
        points, normals, _ = problem.placed(name, stated)
        axes = np.flatnonzero(np.ptp(points, axis=0) > 0).tolist()
        if not axes or len(points) < _LINES:
            continue
        try:
            term = _on_lines(problem, name, points, normals, axes)
        except InputError:  # a line may cross a hole, where a formula need not be finite
            continue
        rows = (
            network.residuals([term])[0] if network else term.linearise(None, problem.unknowns)[1]
        )
        rows = np.nan_to_num(rows)
        by_axis = rows.reshape(-1, len(axes), _LINES, _SAMPLES).swapaxes(0, 1)
        for axis, by_equation in zip(axes, by_axis, strict=True):
            coordinate = problem.box.names[axis]
            if cycles := max(map(cycles_of, by_equation)):
                found[coordinate] = max(cycles, found.get(coordinate, 0))
    return found


def _on_lines(
    problem: Problem,
    name: str,
    points: np.ndarray,
    normals: np.ndarray | None,
    axes: list[int],
) -> LossTerm:
    """A term on lines across the domain, along each of `axes` through some of its `points`."""
    box = problem.box
    chosen = np.linspace(0, len(points) - 1, _LINES).astype(int)
    through = np.tile(np.repeat(chosen, _SAMPLES), len(axes))
    lines = points[through].reshape(len(axes), _LINES, _SAMPLES, -1)
    shares = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    for line, axis in zip(lines, axes, strict=True):
        line[:, :, axis] = box.low[axis] + shares * (box.high - box.low)[axis]
    normals = None if normals is None else normals[through]
    return problem.term_at(name, lines.reshape(len(through), -1), normals, {})


def _strong_wave(lines: np.ndarray) -> int:
    """The cycles of the wave that dominates these lines of samples, or 0 if none does."""
    power = _power(lines)
    peak = int(power.argmax())
    is_strong = power[peak - 1 : peak + 2].sum() > _STRONG * power.sum()
    return peak if peak >= _FEWEST_CYCLES and is_strong else 0


def _fastest_wave(lines: np.ndarray) -> int:
    """The cycles of the fastest wave in these lines that is not faint, or 0 if they have none."""
    lines = lines / (np.abs(lines).max() or 1)
    squares = ((lines - lines.mean(axis=1, keepdims=True)) ** 2).mean(axis=0)
    if squares.mean() < _FLAT**2 or squares.mean() ** 2 < _SPREAD * (squares**2).mean():
        return 0
    power = _power(lines)
    # The window spreads a wave over one more cycle.
    cycles = int(np.flatnonzero(power >= _FAINT * power.max())[-1]) - 1
    return cycles if cycles >= _FEWEST_CYCLES else 0


def _power(lines: np.ndarray) -> np.ndarray:
    """The power of these lines of samples at each number of cycles, under a Hann window."""
    windowed = (lines - lines.mean(axis=1, keepdims=True)) * np.hanning(_SAMPLES)
    return (np.abs(np.fft.rfft(windowed)) ** 2).sum(axis=0)
