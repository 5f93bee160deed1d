"""The arrays that a report draws, so that it needs nothing but a stored result."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pinntk.error.approximation import Approximation
from pinntk.errors import InputError
from pinntk.forecast.linearisation import Linearisation
from pinntk.geometry.carved import Carved
from pinntk.geometry.outline import outline
from pinntk.linalg import matrices
from pinntk.linalg.low_rank import LowRank
from pinntk.networks.model import Model
from pinntk.operators import indices as multi
from pinntk.operators.pointwise import tabulate
from pinntk.problem.problem import Problem
from pinntk.problem.terms import blocks
from pinntk.study.experiment import Experiment
from pinntk.util.sampling import sample, spread_rows

_MOST_SAMPLED_ROWS = 400  # of one term
_MOST_DRAWN_POINTS = 5000
_MOST_COEFFICIENTS = 6
_MODES = 6

Arrays = dict[str, np.ndarray]


class ProblemParts(NamedTuple):
    """The keys of a record and the arrays that depend on its problem alone."""

    facts: dict[str, Any]
    arrays: Arrays


class _Coefficient(NamedTuple):
    label: str
    points: np.ndarray
    values: np.ndarray


def kernel_arrays(problem: Problem, kernels: Mapping[str, Linearisation]) -> Arrays:
    """Each K that was formed, and for each low-rank one its part on the `sampled_rows`."""
    arrays: Arrays = {}
    sampled, _ = spread_rows(blocks(problem.terms), _MOST_SAMPLED_ROWS)
    for name, kernel in kernels.items():
        matrix = kernel.gram.matrix
        if isinstance(matrix, LowRank):
            part = matrix.factor[:, sampled]
            arrays |= {"sampled_rows": sampled, f"sampled_kernel_{name}": part.T @ part}
        else:
            arrays[f"kernel_{name}"] = np.asarray(matrix)
    return arrays


def mode_arrays(kernels: Mapping[str, Linearisation]) -> Arrays:
    """The fastest few modes of each kernel."""
    return {f"modes_{name}": matrices.columns(k.modes.modes, _MODES) for name, k in kernels.items()}


def problem_parts(experiment: Experiment) -> ProblemParts:
    """What shows a problem: its region, its points, its coefficients and any exact solution."""
    problem, row_points = experiment.problem, []
    exact = problem.exact(experiment.test_points)
    for term in problem.terms:
        row_points.append(np.tile(np.asarray(term.points), (term.pointwise.equations, 1)))
    arrays = {"test_points": experiment.test_points, "row_points": np.concatenate(row_points)}
    drawn = (_definitions(problem) or _of_main_term(problem))[:_MOST_COEFFICIENTS]
    for number, (_, points, values) in enumerate(drawn):
        rows = sample(len(points), _MOST_DRAWN_POINTS)
        arrays[f"coefficient_{number}"] = np.column_stack([points, values])[rows]
    facts: dict[str, Any] = {"coefficients": [one.label for one in drawn]}
    facts["bounds"] = problem.box.bounds
    if isinstance(problem.region, Carved):
        facts["outline"], arrays["outline"] = _outline(problem.region)
    if exact is not None:
        arrays["solution_exact"] = exact
    return ProblemParts(facts, arrays)


def slices(problem: Problem) -> tuple[np.ndarray, dict[str, Any]] | None:
    """The points at which a solution is drawn in slices, and their description, if it needs any.

    They are grids over one or two `axes`, at several `places` `along` another coordinate. Any
    further coordinates are `fixed` at their middle.
    """
    names = list(problem.box.names)
    low, high = problem.region.bounds
    space = [names[axis] for axis in problem.box.space]
    others = [name for name in ("t", *problem.box.parameters) if name in names]
    axes = space[:2] or others[:1]
    along = next((name for name in [*others, *space] if name not in axes), None)
    if along is None:
        return None
    shares = {along: np.linspace(0, 1, 4) if along == "t" else np.array([0.25, 0.5, 0.75])}
    shares |= dict.fromkeys(axes, np.linspace(0, 1, 200 if len(axes) == 1 else 40))
    grids = dict(zip(shares, np.meshgrid(*shares.values(), indexing="ij"), strict=True))
    unit = np.column_stack([grids.get(name, 0 * grids[along] + 0.5).ravel() for name in names])
    points = low + unit * (high - low)
    fixed = {name: points[0, k] for k, name in enumerate(names) if name not in shares}
    places = np.unique(points[:, names.index(along)])
    return points, {"axes": axes, "along": along, "places": places, "fixed": fixed}


def plane(problem: Problem) -> np.ndarray | None:
    """A grid over two coordinates, for a problem that has too many to be shown as a projection.

    It lies in the section of the region's outline, or else at the middle of the other coordinates.
    """
    box, (low, high) = problem.box, problem.region.bounds
    if len(box.names) <= 3:
        return None
    axes = sorted(range(len(box.names)), key=lambda axis: box.names[axis] in box.parameters)[:2]
    through = (low + high) / 2
    if isinstance(problem.region, Carved):
        _, axes, through = outline(problem.region)
    lines = [np.linspace(low[axis], high[axis], 40) for axis in axes]
    grids = np.meshgrid(*lines, indexing="ij")
    points = np.tile(through, (grids[0].size, 1))
    points[:, axes] = np.column_stack([grid.ravel() for grid in grids])
    return points


def solution_at(
    points: np.ndarray, prefix: str, network: Approximation, copy: Model | None = None
) -> Arrays:
    """The `network` at `points`, with the exact solution and the distance from a refined `copy`.

    The names of the arrays start with `prefix`. Their values are NaN outside the region.
    """
    problem, arrays = network.problem, {}
    inside = problem.region.holds(points)

    def keep(name: str, values: np.ndarray) -> None:
        arrays[f"{prefix}_{name}"] = np.full((len(values), len(points)), np.nan)
        arrays[f"{prefix}_{name}"][:, inside] = values

    # A reference or an ansatz may be known at its own points only.
    with contextlib.suppress(InputError):
        values = network.values(network.model, points[inside])
        arrays[f"{prefix}_points"] = points
        keep("solution", values)
        if copy is not None:
            keep("estimated_error", values - network.values(copy, points[inside]))
        if (exact := problem.exact(points[inside])) is not None:
            keep("exact", network.reference.signed(exact, values))
    return arrays


def _outline(region: Carved) -> tuple[dict[str, Any], np.ndarray]:
    loops, axes, through = outline(region)
    names = region.box.names
    section = {names[axis]: float(through[axis]) for axis in region.axes if axis not in axes}
    return {"axes": [names[axis] for axis in axes], "section": section}, loops


def _definitions(problem: Problem) -> list[_Coefficient]:
    """The study's scalar definitions that vary in space or time."""
    scope, points = problem.scope, problem.test_points()
    coordinates = set(scope.coordinates.values())
    values = {name: scope.components(name) for name in problem.definitions}
    return [
        _Coefficient(name, points, tabulate(scope, parts, points))
        for name, parts in values.items()
        if len(parts) == 1 and set() < parts[0].free_symbols <= coordinates
    ]


def _of_main_term(problem: Problem) -> list[_Coefficient]:
    """The coefficients and right sides that vary within the term of highest order."""
    term = max(problem.terms, key=lambda t: (multi.order(t.pointwise.indices), len(t)))
    if not term.pointwise.linear or term.sums:
        return []
    coefficients, offsets = map(np.asarray, term.pointwise.data)
    columns = {}
    for equation in range(term.pointwise.equations):
        place = term.name + (f" {equation + 1}" if term.pointwise.equations > 1 else "")
        for field, k in np.ndindex(coefficients.shape[2:]):
            axes = "".join(problem.box.names[a] for a in multi.to_axes(term.pointwise.indices[k]))
            label = f"{place}: factor of {problem.fields[field]}{axes and '_'}{axes}"
            columns[label] = coefficients[:, equation, field, k]
        columns[f"{place}: right side"] = -offsets[:, equation]
    points = np.asarray(term.points)
    return [_Coefficient(label, points, v) for label, v in columns.items() if np.ptp(v) > 0]
