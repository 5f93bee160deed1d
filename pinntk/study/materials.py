"""The study that gives each material a network, for one whose flux has a coefficient that jumps.

The materials are told apart by the conditions in the study's own formulas, such as the x < 0.4 in
where(x < 0.4, 1, 10). The joint between them keeps each field and each normal flux continuous.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import sympy
import tomlkit

from pinntk.errors import InputError
from pinntk.geometry.joints import crossings
from pinntk.operators.expressions import evaluate, symbols_of
from pinntk.operators.spelling import spelling
from pinntk.operators.syntax import Node, parse, spelt
from pinntk.problem.fluxes import Fluxes, fluxes_of
from pinntk.problem.parts import across, spread_points
from pinntk.problem.problem import Problem
from pinntk.problem.space import Space
from pinntk.study.load import tables_of, validated
from pinntk.study.schema import Study, table_key

_MOST_WALLS = 4
_JOINT_POINTS = {2: 128, 3: 512}


@dataclasses.dataclass(frozen=True)
class Materials:
    """A coefficient that jumps in a flux under one network, and the study that states it properly.

    Attributes:
        term: the name of the term that has the flux.
        place: a point at which the coefficient jumps, in words.
        text: a study file with a network for each material.
    """

    term: str
    place: str
    text: str

    @property
    def advice(self) -> str:
        return (
            "Give each material a network of its own, and join them by their values and their "
            f"fluxes:\n\n{self.text}"
        )


def materials_of(study: Study) -> Materials | None:
    """The materials of a study that has one network, if it has any and they can be stated."""
    if study.networks:
        return None
    with contextlib.suppress(InputError):  # such as a wall that no shape can state
        space = Space.of(study)
        inside = {n: t for n, t in study.terms.items() if not (t.on or t.periodic)}
        formulas = {n: t.equation for n, t in inside.items() if not callable(t.equation)}
        fluxes = fluxes_of(space.scope, formulas)
        texts = [text for equations in formulas.values() for text in equations]
        texts += [text for text in study.define.values() if isinstance(text, str)]
        conditions = [one for text in texts for one in _conditions(parse(text), study)]
        walls = _walls(dict.fromkeys(conditions), fluxes, space) if fluxes.normal else {}
        if 0 < len(walls) <= _MOST_WALLS:
            added = _added(study, space, fluxes, walls)
            proper = _with_added(study, added)
            Problem.of(proper)
            return Materials(*next(iter(walls.values()))[1:], _text(proper, added))
    return None


def _conditions(node: Node, study: Study) -> Iterator[str]:
    """The largest parts of a formula that say on which side of a wall a point is."""
    if node.kind == "compare" or (node.kind in ("infix", "prefix") and node.text in "&|~"):
        yield spelt(node)
    elif node.kind == "name" and node.text in study.shapes:
        yield node.text
    elif node.kind == "call" and node.text in ("heaviside", "sign"):
        yield f"{spelt(node.operands[0])} > 0"
    else:
        for operand in node.operands:
            yield from _conditions(operand, study)


_Wall = tuple[np.ndarray, str, str]  # the samples on its inside, a term that jumps, and a place


def _walls(conditions: dict[str, None], fluxes: Fluxes, space: Space) -> dict[str, _Wall]:
    """Those of the `conditions` at whose walls some coefficient jumps, each wall once."""
    scope, points = space.scope, spread_points(space.region)
    coordinates = list(scope.coordinates.values())
    found: dict[str, _Wall] = {}
    symbols = sorted(set().union(*(symbols_of(one) for _, one in fluxes.steps)), key=str)
    generic = dict(zip(symbols, np.random.default_rng(0).uniform(0.5, 1, 999), strict=False))

    def at(formula: sympy.Expr, x: np.ndarray) -> np.ndarray:
        known = generic | dict(zip(coordinates, x.T, strict=True))
        return np.broadcast_to(evaluate(formula, known), len(x))

    for text in conditions:
        if symbols_of(holds := scope.scalar(text)) - set(coordinates):
            continue
        is_in = at(holds, points) != 0
        if any(not np.ptp(1 * (is_in == earlier)) for earlier, _, _ in found.values()):
            continue
        pairs = crossings(lambda x, holds=holds: at(holds, x)[:, None], points)  # type: ignore[misc]
        a, b = across(*pairs, space.region)
        for term, formula in fluxes.steps:
            jumps = ~np.isclose(at(formula, a), at(formula, b), rtol=1e-4, atol=0)
            jumps &= space.region.shape.contains(a) & space.region.shape.contains(b)
            if jumps.any() and text not in found:
                wall = zip(coordinates, pairs[0][jumps.argmax()].round(6), strict=True)
                place = scope.place({x: value for x, value in wall if x in symbols_of(holds)})
                found[text] = is_in, term, place
    return found


def _added(study: Study, space: Space, fluxes: Fluxes, walls: dict[str, _Wall]) -> dict[str, Any]:
    """The tables of the shapes, of a network for each side, and of the term that joins them."""
    shapes, networks = {}, {}
    names: list[str] = []
    for text in walls:
        taken = [*study.shapes, *study.define, *names]
        names.append(text if text in study.shapes else _new_name("layer", taken))
        if text not in study.shapes:
            shapes[names[-1]] = {"inside": text}

    network = study.network.model_dump(exclude_defaults=True)
    sides = np.unique(np.column_stack([wall[0] for wall in walls.values()]), axis=0)[::-1]
    for number, side in enumerate(sides, 1):
        inner = " & ".join(np.array(names)[side]) or "domain"
        on = " - ".join([inner, *np.array(names)[~side]])
        networks[f"part{number}"] = {"fields": list(study.fields), "on": on, **network}

    continuous = [space.fields[field] for field in fluxes.continuous]
    normal = [spelling(flux, space.scope, list(study.define)) for flux in fluxes.normal]
    joint: dict[str, Any] = {"on": names if len(names) > 1 else names[0]}
    joint["equation"] = [f"jump({one}) = 0" for one in dict.fromkeys(continuous + normal)]
    if len(study.domain) > 1:
        joint["points"] = _JOINT_POINTS[min(len(study.domain), 3)]
    terms = {_new_name("joint", list(study.terms)): joint}
    return {"shapes": shapes, "networks": networks, "terms": terms}


def _new_name(word: str, taken: list[str]) -> str:
    names = (word, *(f"{word}{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in names if name not in taken)


def _with_added(study: Study, added: dict[str, Any]) -> Study:
    """The study with the `added` tables, in place of its network and of any weak form."""
    table, folder = tables_of(study, {})
    table.pop("network", None)
    for term in table["terms"].values():
        if term.get("form") == "weak":
            term |= {"form": "strong", "nodes": None}
    return validated(table | {key: table.get(key, {}) | new for key, new in added.items()}, folder)


def _text(proper: Study, added: dict[str, Any]) -> str:
    """The `proper` study as a file, or only its `added` tables if it has data or code."""
    items = (*proper.define.values(), *proper.exact.values(), *proper.terms.values())
    if not any(map(table_key, items)):
        dump = proper.model_dump(exclude_defaults=True)
        with contextlib.suppress(TypeError, ValueError):
            return tomlkit.dumps({key: table for key, table in dump.items() if table != {}})
    heading = '# Add these tables, in place of [network] and of any form = "weak".\n'
    return heading + tomlkit.dumps({key: table for key, table in added.items() if table})
