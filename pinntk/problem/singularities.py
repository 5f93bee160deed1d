"""Spikes and jumps in what a problem states, which are found without any network."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from pinntk.errors import InputError
from pinntk.geometry.box import Face
from pinntk.operators.pointwise import tabulate
from pinntk.problem.forcing import sources
from pinntk.problem.problem import Problem
from pinntk.problem.terms import LossTerm

_SCANNED = 2**16  # points inside; walls get fewer
_FEW = 4  # training points, within which half of a source lies if it is a spike
_JUMP = 0.1  # of the range of a term's values


@dataclasses.dataclass(frozen=True)
class Feature:
    """A place at which a problem's own data are not smooth.

    Its `kind` is a "spike" of a right side, a "jump" of a condition, or a "corner" at which two
    conditions disagree. `widths` are its extent along each axis, `size` is its height, and `seen`
    counts the training points on it. A spike covers this `share` of where its term holds.
    """

    kind: str
    terms: tuple[str, ...]
    place: np.ndarray
    widths: np.ndarray
    size: float
    seen: int = 0
    share: float = 0.0


def features(problem: Problem) -> list[Feature]:
    """The spikes, jumps and corners of formulas at drawn points, in up to three coordinates."""
    if len(problem.box.names) > 3:
        return []
    found: list[Feature] = []
    values = {}
    for term in problem.terms:
        stated, statement = problem.stated[term.name], problem.statements[term.name]
        if (
            stated.has_own_points
            or stated.periodic
            or callable(stated.equation)
            or statement.is_total
        ):
            continue
        try:
            found += _spikes(problem, term)
            fixed = _fixed_fields(term) if statement.faces else {}
            if fixed:
                values[term.name] = fixed
                found += _jumps(problem, term.name, fixed)
        except InputError:  # it is undefined somewhere, of which the held-out terms tell
            values.pop(term.name, None)
    return found + list(_corners(problem, values))


def _spikes(problem: Problem, term: LossTerm) -> Iterator[Feature]:
    """A spike in a term's source: half of its mass lies where only a few of its points do."""
    box = problem.box
    formulas = sources(problem, term.name)
    on_walls = bool(problem.statements[term.name].parts)
    dimension = len(box.names) - 1 if on_walls else len(box.names)
    if not formulas or not dimension:
        return
    points, normals = _scanned(problem, term.name)
    if len(points) <= 1000:
        return
    sides = box.high - box.low
    spacing = sides / len(points) ** (1 / dimension)
    for column in tabulate(problem.scope, formulas, points, normals).T:
        if not np.isfinite(column).all():
            continue
        heights = np.abs(column - np.median(column))
        order = np.argsort(-heights)
        half = 1 + np.searchsorted(np.cumsum(heights[order]), heights.sum() / 2)
        if not heights.any() or half > len(points) * min(_FEW / term.count, 0.01):
            continue
        core, peak = points[order[:half]], points[order[0]]
        widths = np.maximum(2 * np.median(np.abs(core - peak), axis=0), spacing)
        near, trained = (
            (np.abs(np.asarray(some) - peak) <= 2 * widths).all(axis=1)
            for some in (points, term.points)
        )
        if on_walls:  # it reaches about as far into the domain as along its face
            across = (points == peak).mean(axis=0) > 0.01
            widths[across] = sides[across] * (widths / sides)[~across].min(initial=1)
        height = float(heights.max())
        yield Feature(
            "spike", (term.name,), peak, widths, height, int(trained.sum()), float(near.mean())
        )
        return


def _scanned(problem: Problem, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Many points that are spread over where a term holds, with their normals on a wall."""
    box, region = problem.box, problem.region
    if problem.statements[name].parts:
        dense = problem.stated[name].changed(points=_SCANNED // 4, sampling="sobol")
        return problem.placed(name, dense)[:2]
    points = box.low + (box.high - box.low) * _lattice(_SCANNED, len(box.names))
    return (points[region.holds(points)] if region.axes else points), None


def _lattice(count: int, dimension: int) -> np.ndarray:
    """Points that fill the unit box evenly, also as seen along any axis."""
    ratios = np.append(1 / count, np.sqrt([2, 3]) % 1)[:dimension]
    return (np.arange(count)[:, None] + 0.5) * ratios % 1


def _fixed_fields(term: LossTerm) -> dict[int, int]:
    """The number of the equation that prescribes each field's value in a term, by field."""
    rule = term.pointwise
    if not rule.linear or term.sums or term.gains is not None or any(rule.indices[0]):
        return {}
    used = np.asarray(rule.data[0]) != 0
    plain = [e for e in range(rule.equations) if used[:, e].any(axis=0).sum() == 1]
    return {f: e for e in plain for f in range(rule.fields) if used[:, e, f, 0].all()}


def _values(
    problem: Problem, name: str, face: Face, points: np.ndarray, field: int, equation: int
) -> np.ndarray:
    """The values that a term's `equation` prescribes for `field` at `points` on a face."""
    normals = np.tile(problem.box.normal(face), (len(points), 1))
    slopes, offsets = map(np.asarray, problem.term_at(name, points, normals, {}).pointwise.data)
    return -offsets[:, equation] / slopes[:, equation, field, 0]


def _on(problem: Problem, faces: list[Face], count: int) -> np.ndarray:
    """Points where all of `faces` meet, a hair inside the edges."""
    box = problem.box
    fixed = {face.axis: box.position(face) for face in faces}
    free = [axis for axis in range(len(box.names)) if axis not in fixed]
    points = np.tile(box.low, (count if free else 1, 1))
    points[:, free] += (box.high - box.low)[free] * _lattice(len(points), len(free))
    points[:, list(fixed)] = list(fixed.values())
    return points[problem.region.holds(points)]


def _jumps(problem: Problem, name: str, fixed: dict[int, int]) -> Iterator[Feature]:
    """The jumps in the values that a term prescribes along its faces."""
    sides = problem.box.high - problem.box.low
    for face, pair in itertools.product(problem.statements[name].faces or (), fixed.items()):
        points = _on(problem, [face], _SCANNED // 16)
        if len(points) < 16:
            continue
        values = _values(problem, name, face, points, *pair)
        least = _JUMP * np.ptp(values)
        if not least > 1e-9 * np.abs(values).max():
            continue
        near = KDTree(points / sides).query(points / sides, k=3)[1]
        gaps = np.abs(values[near] - values[:, None])
        first, which = np.unravel_index(gaps.argmax(), gaps.shape)
        ends, gap = points[[first, near[first, which]]], gaps.max()
        for _ in range(2):  # a slope, however steep, flattens as the two points close in
            if gap > least:
                line = np.linspace(ends[0], ends[1], 65)
                steps = np.abs(np.diff(_values(problem, name, face, line, *pair)))
                ends, gap = line[steps.argmax() :][:2], steps.max()
        if gap > least:
            yield Feature("jump", (name,), ends[0], 0 * sides, float(gap))


def _corners(problem: Problem, fixed: dict[str, dict[int, int]]) -> Iterator[Feature]:
    """The edges of the box at which two faces prescribe different values of one field."""
    box = problem.box
    placed = [(n, f) for n in fixed for f in problem.statements[n].faces or ()]
    for (one, a), (other, b) in itertools.combinations(placed, 2):
        if a.axis == b.axis:
            continue
        points = _on(problem, [a, b], 64)
        if not len(points):
            continue
        for field in fixed[one].keys() & fixed[other].keys():
            # Each a hair from the edge, where a formula may be undefined or may switch.
            sides, size = [], 0.0
            for name, face, away in ((one, a, b), (other, b, a)):
                moved = points - 1e-7 * (box.high - box.low) * box.normal(away)
                whole = np.vstack([moved, _on(problem, [face], 64)])
                values = _values(problem, name, face, whole, field, fixed[name][field])
                sides.append(values[: len(points)])
                size = max(size, np.abs(values).max())
            gaps = np.abs(sides[0] - sides[1])
            if gaps.max() > _JUMP * size > 1e-10:
                widths = box.high - box.low
                widths[[a.axis, b.axis]] = 0
                names = tuple(dict.fromkeys((one, other)))
                yield Feature("corner", names, points[gaps.argmax()], widths, float(gaps.max()))
