"""The search for a start of training at which every term and its slopes are finite.

Each field that is in the way becomes an offset plus a multiple of the network's output. The offset
is a constant, or a monomial where a derivative is in the way. An unknown gets another value.
"""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pinntk.networks.model import Model
from pinntk.operators.indices import Index
from pinntk.problem.terms import LossTerm
from pinntk.study.experiment import Experiment
from pinntk.util.precision import float_type
from pinntk.util.programs.choice import cheaply

Derivative = tuple[int, Index]  # a field, and how often it is differentiated along each axis
Variable = Derivative | str  # or an unknown's name

_SIZES = sorted(
    (digit * 10.0**power for power in range(-6, 7) for digit in (1, 2, 5)),
    key=lambda size: abs(math.log(size)),
)
_CANDIDATES = [sign * size for size in _SIZES for sign in (1, -1)] + [0.0]
_NEGLIGIBLE = 0.05  # an offset, against the values that the conditions state
_ROOMY = 0.1  # of the largest scale
_MODERATE = 1e6  # times the loss of the offsets alone


@dataclasses.dataclass(frozen=True)
class Start:
    """An initial network, whose loss is measured under other offsets and scales."""

    experiment: Experiment

    @functools.cached_property
    def _tables(self) -> list[np.ndarray]:
        """The network's derivatives at each term's points, as [points, fields, indices]."""
        model, terms = self.experiment.model, self.experiment.problem.terms
        return list(map(np.asarray, cheaply(_derivatives, model, terms)))

    def failing_terms(self) -> dict[str, int]:
        """For each term that has any, the points at which its residual or a slope is not finite."""
        counts = self._measured({}, {})[0]
        names = (term.name for term in self.experiment.problem.terms)
        return {name: int(count) for name, count in zip(names, counts, strict=True) if count}

    def overrides(self, variables: Collection[Variable]) -> dict[str, Any]:
        """Overrides that move `variables` to where all is finite, or none if none were found."""
        study = self.experiment.study
        fields = sorted({v[0] for v in variables if not isinstance(v, str)})
        if any(callable(study.ansatz.get(study.fields[field])) for field in fields):
            return {}
        chosen = self._chosen(variables, fields)
        if chosen is None:
            return {}
        values, scales = chosen
        found: dict[str, Any] = {f"unknowns.{v}": values[v] for v in values if isinstance(v, str)}
        for field, scale in scales.items():
            name, shifted = study.fields[field], self._formula(field, values, scale)
            if shifted != "net":
                stated = study.ansatz.get(name)
                found[f"ansatz.{name}"] = (
                    re.sub(r"\bnet\b", f"({shifted})", stated) if stated else shifted
                )
                found |= {"about": {}} if study.about else {}  # which no ansatz goes with
        return found

    def _chosen(
        self, variables: Collection[Variable], fields: list[int]
    ) -> tuple[dict[Variable, float], dict[int, float]] | None:
        """Values and scales. The offsets follow the conditions, unless that leaves no room."""
        derivatives = [v for v in variables if not isinstance(v, str)]
        unknowns = {v: self.experiment.study.unknowns[v] for v in variables if isinstance(v, str)}
        best, most_room = None, 0.0
        for offsets in (self._fitted(derivatives), dict.fromkeys(derivatives, 1.0)):
            values = self._mended(dict([*offsets.items(), *unknowns.items()]), fields)
            room = self._room(values, fields)
            if room > most_room:
                best, most_room = (values, self._scales(values, fields, room)), room
            if room >= _ROOMY:
                break
        return best

    def _mended(self, values: dict[Variable, float], fields: list[int]) -> dict[Variable, float]:
        """`values`, changed one at a time to the numbers nearest to 1 that fail least often."""

        def failures(tried: Mapping[Variable, float]) -> int:
            return int(self._measured(tried, dict.fromkeys(fields, 0.0))[0].sum())

        for variable in 2 * list(values):
            if failures(values):
                others = [values | {variable: value} for value in _CANDIDATES]
                values = min(values, *others, key=failures)
        return values

    def _fitted(self, derivatives: list[Derivative]) -> dict[Derivative, float]:
        """The offsets that best meet the linear conditions and data."""
        equations = self.experiment.plan.roles.equations
        terms = [
            term
            for term in self.experiment.problem.terms
            if term.pointwise.linear and not term.sums and term.name not in equations
        ]
        if not (terms and derivatives):
            return dict.fromkeys(derivatives, 0.0)

        def column(derivative: Derivative) -> np.ndarray:
            parts = (
                np.einsum("nefa,nfa->ne", term.pointwise.data[0], self._monomial(term, derivative))
                for term in terms
            )
            return np.concatenate([part.ravel() for part in parts])

        matrix = np.column_stack(list(map(column, derivatives)))
        targets = -np.concatenate([np.ravel(term.pointwise.data[1]) for term in terms])
        found = {}
        for derivative, rows, value in zip(
            derivatives, matrix.T, np.linalg.lstsq(matrix, targets)[0], strict=True
        ):
            matters = np.linalg.norm(value * rows) > _NEGLIGIBLE * np.linalg.norm(
                targets[rows != 0]
            )
            found[derivative] = float(f"{value:.3g}") if matters else 0.0
        return found

    def _room(self, values: Mapping[Variable, float], fields: list[int]) -> float:
        """The largest share of the fields' largest scales that is safe, or 0.

        It is safe if twice the initial outputs, and outputs of 1, leave the loss moderate, with
        either sign.
        """
        still = dict.fromkeys(fields, 0.0)
        allowed = _MODERATE * max(self._measured(values, still)[1], 1)
        for share in sorted((size for size in _SIZES if size <= 1), reverse=True):
            scales = self._scales(values, fields, share)
            trials = [(values, {f: k * s for f, s in scales.items()}) for k in (1, 2, -2)]
            for variable, sign in itertools.product(values, (1, -1)):
                if not isinstance(variable, str):
                    moved = values[variable] + sign * scales[variable[0]]
                    trials.append(({**values, variable: moved}, still))
            measured = itertools.starmap(self._measured, trials)
            if all(not counts.any() and loss <= allowed for counts, loss in measured):
                return share
        return 0.0

    def _scales(
        self, values: Mapping[Variable, float], fields: list[int], share: float
    ) -> dict[int, float]:
        return {f: float(f"{share * self._largest_scale(f, values):.1g}") for f in fields}

    def _largest_scale(self, field: int, values: Mapping[Variable, float]) -> float:
        """Under this scale, a field that has a constant offset keeps that offset's sign."""
        offset = abs(values.get((field, (0,) * len(self.experiment.study.domain)), 0))
        outputs = [
            np.abs(table[:, field, 0]).max()
            for term, table in zip(self.experiment.problem.terms, self._tables, strict=True)
            if not any(term.pointwise.indices[0])
        ]
        return offset / (4 * max([1, *outputs])) if offset else 1.0

    def _measured(
        self, values: Mapping[Variable, float], scales: Mapping[int, float]
    ) -> tuple[np.ndarray, float]:
        """Each term's count of points that are not finite, and the loss."""
        problem, tables = self.experiment.problem, []
        factors = np.array([scales.get(field, 1.0) for field in range(len(problem.fields))])
        for term, table in zip(problem.terms, self._tables, strict=True):
            table = factors[:, None] * table
            for variable, value in values.items():
                if not isinstance(variable, str):
                    table = table + value * self._monomial(term, variable)
            tables.append(table.astype(float_type()))
        unknowns = {
            k: np.asarray(values.get(k, v), float_type()) for k, v in problem.unknowns.items()
        }
        counts, loss = cheaply(_failures, problem.terms, tables, unknowns)
        return np.asarray(counts), float(loss)

    def _monomial(self, term: LossTerm, derivative: Derivative) -> np.ndarray:
        """The table of Π (x − low)^α / α!, whose derivative α is 1, as an offset of one field."""
        (field, alpha), rule = derivative, term.pointwise
        distances = np.asarray(term.points, np.float64) - self.experiment.problem.box.low
        table = np.zeros((len(distances), rule.fields, len(rule.indices)))
        for place, beta in enumerate(rule.indices):
            powers = np.subtract(alpha, beta)
            if (powers >= 0).all():
                divisor = math.prod(map(math.factorial, powers))
                table[:, field, place] = np.prod(distances**powers, axis=1) / divisor
        return table

    def _formula(self, field: int, values: Mapping[Variable, float], scale: float) -> str:
        box, summands = self.experiment.problem.box, []
        for variable, value in values.items():
            if isinstance(variable, str) or variable[0] != field or not value:
                continue
            factors = [f"{value / math.prod(map(math.factorial, variable[1])):.6g}"]
            for name, low, power in zip(box.names, box.low, variable[1], strict=True):
                factors += [f"({name} {-low:+.12g})" if low else name] * power
            summands.append("*".join(factors))
        return " + ".join([*summands, "net" if scale == 1 else f"{scale:g}*net"])


@jax.jit
def _derivatives(model: Model, terms: list[LossTerm]) -> list[jax.Array]:
    return [term.derivatives(model) for term in terms]


@jax.jit
def _failures(
    terms: list[LossTerm], tables: list[jax.Array], unknowns: dict[str, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    counts, loss = [], jnp.zeros(())
    for term, table in zip(terms, tables, strict=True):
        residuals, *slopes = term.local_tangent(table, unknowns)
        parts = [residuals, *jax.tree.leaves(slopes)]
        # The loss squares the residuals, and the kernel squares the slopes.
        squares = sum((part.reshape(len(table), -1) ** 2).sum(axis=1) for part in parts)
        counts.append((~jnp.isfinite(squares)).sum())
        loss += term.weight * jnp.mean(residuals**2)
    return jnp.stack(counts), loss
