"""The arrays that a report draws, so that it needs nothing but a stored result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.geometry.carved import Carved
from pinntk.geometry.outline import outline
from pinntk.linalg import matrices
from pinntk.linalg.low_rank import LowRank
from pinntk.operators import indices as multi
from pinntk.operators.pointwise import tabulate
from pinntk.problem.problem import Problem
from pinntk.problem.terms import blocks
from pinntk.results.record import Record
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import Examined
from pinntk.util.sampling import sample, spread_rows

_MOST_SAMPLED_ROWS = 400  # of one term
_MOST_DRAWN_POINTS = 5000
_MOST_COEFFICIENTS = 6
_MODES = 6


def kernel_arrays(problem: Problem, examined: Mapping[str, Examined]) -> dict[str, np.ndarray]:
    """Each K that was formed, and of any other its part on `sampled_rows`."""
    arrays, sampled = {}, spread_rows(blocks(problem.terms), _MOST_SAMPLED_ROWS)[0]
    for name, (gram, *_) in examined.items():
        if not isinstance(gram.matrix, LowRank):
            arrays[f"kernel_{name}"] = np.asarray(gram.matrix)
        else:
            part = gram.matrix.factor[:, sampled]
            arrays |= {"sampled_rows": sampled, f"sampled_kernel_{name}": part.T @ part}
    return arrays


def mode_arrays(examined: Mapping[str, Examined]) -> dict[str, np.ndarray]:
    return {f"modes_{n}": matrices.columns(f.dynamics.modes, _MODES) for n, f in examined.items()}


def with_problem(record: Record, experiment: Experiment, exact: np.ndarray | None) -> Record:
    """With the point of each row, the test points, the exact solution and the coefficients."""
    problem, arrays = experiment.problem, {"test_points": experiment.test_points}
    tiled = ((term, term.pointwise.equations) for term in problem.terms)
    arrays["row_points"] = np.concatenate(
        [np.tile(np.asarray(t.points)[: len(t) // n], (n, 1)) for t, n in tiled]
    )
    drawn = (_defined(problem) or _of_main_term(problem))[:_MOST_COEFFICIENTS]
    for number, (_, where, values) in enumerate(drawn):
        drawn_rows = sample(len(where), _MOST_DRAWN_POINTS)
        arrays[f"coefficient_{number}"] = np.column_stack([where, values])[drawn_rows]
    arrays |= {} if exact is None else {"solution_exact": exact}
    record = record.adding(
        arrays, coefficients=[one[0] for one in drawn], bounds=problem.box.bounds
    )
    return _with_outline(record, problem.region) if isinstance(problem.region, Carved) else record


def slices(problem: Problem) -> tuple[np.ndarray, dict[str, Any]] | None:
    """Grids over one or two `axes` at several `places` `along` another, with the rest `fixed`."""
    names, (low, high) = list(problem.box.names), problem.region.bounds
    if len(names) < (2 if "t" in names else 3):
        return None
    along = "t" if "t" in names else names[2]
    axes = [name for name in names if name != along][:2]
    shares = {along: np.linspace(0, 1, 4) if along == "t" else np.array([0.25, 0.5, 0.75])}
    shares |= dict.fromkeys(axes, np.linspace(0, 1, 200 if len(axes) == 1 else 40))
    grids = dict(zip(shares, np.meshgrid(*shares.values(), indexing="ij"), strict=True))
    unit = np.column_stack([grids.get(name, 0 * grids[along] + 0.5).ravel() for name in names])
    points = low + unit * (high - low)
    fixed = {name: points[0, k] for k, name in enumerate(names) if name not in shares}
    places = np.unique(points[:, names.index(along)])
    return points, {"axes": axes, "along": along, "places": places, "fixed": fixed}


def _with_outline(record: Record, region: Carved) -> Record:
    (loops, axes, through), names = outline(region), region.box.names
    section = {names[axis]: float(through[axis]) for axis in region.axes if axis not in axes}
    stated = {"axes": [names[axis] for axis in axes], "section": section}
    return record.adding({"outline": loops}, outline=stated)


def _defined(problem: Problem) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """The definitions that vary in space or time."""
    scope, points = problem.scope, problem.test_points()
    coordinates = set(scope.coordinates.values())
    values = {name: scope.components(name) for name in problem.definitions}
    return [
        (name, points, tabulate(scope, parts, points))
        for name, parts in values.items()
        if len(parts) == 1 and set() < parts[0].free_symbols <= coordinates
    ]


def _of_main_term(problem: Problem) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """The coefficients and right sides that vary within the term of highest order."""
    term = max(problem.terms, key=lambda t: (multi.order(t.pointwise.indices), len(t)))
    if not term.pointwise.linear:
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
    return [(label, np.asarray(term.points), v) for label, v in columns.items() if np.ptp(v) > 0]
