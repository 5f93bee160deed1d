"""Spikes and jumps in what a problem states, which are found without any network."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import cast

import numpy as np
import sympy
from scipy.spatial import KDTree

from pinntk.errors import InputError
from pinntk.geometry.box import Face
from pinntk.operators.pointwise import tabulate
from pinntk.problems.problem import Problem
from pinntk.problems.terms import LossTerm

_SCANNED = 2**16  # points inside; a face gets a sixteenth
_FEW = 4  # training points, within which half of a source lies if it is a spike
_JUMP = 0.1  # of the range of a term's values


@dataclasses.dataclass(frozen=True)
class Feature:
    """A "spike" of a source, a "jump" of a condition, or a "corner" at which two disagree.

    `widths` are its extent along each axis, `size` its height, and `seen` its training points.
    """

    kind: str
    terms: tuple[str, ...]
    place: np.ndarray
    widths: np.ndarray
    size: float
    seen: int = 0


def features(problem: Problem) -> list[Feature]:
    """Of the terms that are formulas at drawn points, in up to three coordinates."""
    found, values = list[Feature](), {}
    for term in problem.terms if len(problem.box.names) <= 3 else ():
        stated, statement = problem.stated[term.name], problem.statements[term.name]
        if stated.has_own_points or stated.periodic or callable(stated.equation):
            continue
        try:
            if not statement.parts:
                found += _spikes(problem, term)
            elif statement.faces and (fixed := _fixed_fields(term)):
                values[term.name] = fixed
                found += _jumps(problem, term.name, fixed)
        except InputError:  # it is undefined somewhere, of which the held-out terms tell
            values.pop(term.name, None)
    return found + list(_corners(problem, values))


def _sources(problem: Problem, name: str, points: np.ndarray) -> list[np.ndarray]:
    """Each equation's residual for fields of zero and unknowns of one, where that is finite."""
    scope, formulas = problem.scope, cast(list[sympy.Expr], problem.statements[name].residuals)
    given = dict.fromkeys(scope.field_symbols, sympy.S.Zero)
    given |= dict.fromkeys(scope.unknowns.values(), sympy.S.One)
    parts = [part for f in formulas if _varies(part := f.xreplace(given))]
    return [column for column in tabulate(scope, parts, points).T if np.isfinite(column).all()]


def _varies(formula: sympy.Expr) -> bool:
    return not (formula.is_number or formula.has(sympy.zoo, sympy.nan))


def _spikes(problem: Problem, term: LossTerm) -> Iterator[Feature]:
    box, region = problem.box, problem.region
    sides = box.high - box.low
    points = box.low + sides * _lattice(_SCANNED, len(sides))
    if region.axes:
        points = points[region.holds(points)]
    for column in _sources(problem, term.name, points) if len(points) > 1000 else ():
        heights = np.abs(column - np.median(column))
        order = np.argsort(-heights)
        half = 1 + np.searchsorted(np.cumsum(heights[order]), heights.sum() / 2)
        if not heights.any() or half > len(points) * min(_FEW / term.count, 0.01):
            continue
        core, peak = points[order[:half]], points[order[0]]
        widths = np.maximum(
            2 * np.median(np.abs(core - peak), axis=0), sides / _SCANNED ** (1 / len(sides))
        )
        near = (np.abs(np.asarray(term.points) - peak) <= 2 * widths).all(axis=1)
        yield Feature("spike", (term.name,), peak, widths, float(heights.max()), int(near.sum()))
        return


def _lattice(count: int, dimension: int) -> np.ndarray:
    """Points that fill the unit box evenly, also as seen along any axis."""
    ratios = np.append(1 / count, np.sqrt([2, 3]) % 1)[:dimension]
    return (np.arange(count)[:, None] + 0.5) * ratios % 1


def _fixed_fields(term: LossTerm) -> dict[int, int]:
    """For each field whose value an equation of the term states, that equation."""
    rule = term.pointwise
    if not rule.linear or term.gains is not None or any(rule.indices[0]):
        return {}
    used = np.asarray(rule.data[0]) != 0
    plain = [e for e in range(rule.equations) if used[:, e].any(axis=0).sum() == 1]
    return {f: e for e in plain for f in range(rule.fields) if used[:, e, f, 0].all()}


def _values(
    problem: Problem, name: str, face: Face, points: np.ndarray, field: int, equation: int
) -> np.ndarray:
    normals = np.tile(problem.box.normal(face), (len(points), 1))
    slopes, offsets = map(np.asarray, problem.term_at(name, points, normals, {}).pointwise.data)
    return -offsets[:, equation] / slopes[:, equation, field, 0]


def _on(problem: Problem, faces: list[Face], count: int) -> np.ndarray:
    """Points where all of `faces` meet, a hair inside the edges."""
    box, fixed = problem.box, {face.axis: problem.box.position(face) for face in faces}
    free = [axis for axis in range(len(box.names)) if axis not in fixed]
    points = np.tile(box.low, (count if free else 1, 1))
    points[:, free] += (box.high - box.low)[free] * _lattice(len(points), len(free))
    points[:, list(fixed)] = list(fixed.values())
    return points[problem.region.holds(points)]


def _jumps(problem: Problem, name: str, fixed: dict[int, int]) -> Iterator[Feature]:
    sides = problem.box.high - problem.box.low
    for face, pair in itertools.product(problem.statements[name].faces or (), fixed.items()):
        if len(points := _on(problem, [face], _SCANNED // 16)) < 16:
            continue
        values = _values(problem, name, face, points, *pair)
        if not (least := _JUMP * np.ptp(values)) > 1e-9 * np.abs(values).max():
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
    box, placed = problem.box, [(n, f) for n in fixed for f in problem.statements[n].faces or ()]
    for (one, a), (other, b) in itertools.combinations(placed, 2):
        if a.axis == b.axis or not len(points := _on(problem, [a, b], 64)):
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
                widths = (box.high - box.low) * ~np.isin(
                    np.arange(len(box.names)), [a.axis, b.axis]
                )
                names = tuple(dict.fromkeys((one, other)))
                yield Feature("corner", names, points[gaps.argmax()], widths, float(gaps.max()))
