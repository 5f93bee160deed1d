"""A loss term as the user states it."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from pinntk.data.formats import names_a_file
from pinntk.data.table import DataTable, Interpolated, as_table, is_table
from pinntk.util import limits
from pinntk.util.masks import require_unmasked
from pinntk.util.settings import Integer, OneOrMore, Real, Settings, fault_at


def _formula(value: Any) -> str | float:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float | np.number):
        raise ValueError(f"expected a number or a formula in quotes, not {value!r}")
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise ValueError("this number is too large")
    return float(value)


def _formula_or_function(value: Any) -> Any:
    return value if callable(value) else _formula(value)


def _is_bare_table(value: Any) -> bool:
    return names_a_file(value) or (not isinstance(value, str) and is_table(value))


def _definition(value: Any) -> Any:
    if isinstance(value, Mapping | Interpolated):
        table = Interpolated.model_validate(value)
        if table.interpolation is None:
            lack = ValueError('it is missing; state "nearest", "linear", "cubic" or "quintic"')
            raise fault_at(("interpolation",), lack)
        return table
    if _is_bare_table(value):
        source = f'"{value}"' if isinstance(value, str) else "..."
        raise ValueError(
            f'state its interpolation, as in {{table = {source}, interpolation = "cubic"}}'
        )
    return _formula(value)


def _solution(value: Any) -> Any:
    if isinstance(value, Mapping | Interpolated):
        return Interpolated.model_validate(value)
    return Interpolated(table=value) if _is_bare_table(value) else _formula_or_function(value)


def _equations(value: Any) -> Any:
    if callable(value) or value is None:
        return value
    equations = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not equations or not all(isinstance(equation, str) for equation in equations):
        raise ValueError('expected an equation in quotes, such as "u = 0", or a list of them')
    if len(equations) > limits.EQUATIONS:
        raise ValueError(f"a term may have at most {limits.EQUATIONS} equations")
    return equations


def _count(value: Any) -> int:
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:  # as other numbers may be
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer) or value % 1:
        raise ValueError(
            f"expected a count, counts by axis, a list of points or a file's name, not {value!r}"
        )
    if value < 1:
        raise ValueError(f"the term has no points: a count must be at least 1, not {value}")
    if value > limits.POINTS:
        raise ValueError(f"{int(value):,} points are more than the limit of {limits.POINTS:,}")
    return int(value)


def _points(value: Any) -> Any:
    if value is None:
        return None
    if is_table(value):
        return as_table(value)
    if isinstance(value, dict):
        return {name: _count(count) for name, count in value.items()}
    if not isinstance(value, list | tuple) and not getattr(value, "ndim", 0):
        return _count(value)
    require_unmasked(value)
    try:
        points = np.array(value, float)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            "every point must be a number, or a list of numbers of one length"
        ) from None
    if not points.size:
        raise ValueError("the term has no points: the list is empty")
    _count(len(points))
    return points.tolist()


def _normals(value: Any) -> Any:
    """A tuple of formulas, or a list of vectors."""
    if value is None:
        return None
    if isinstance(value, str) or not np.iterable(value) or isinstance(value, Mapping):
        raise ValueError('expected a formula or column for each coordinate, such as ["nx", "ny"]')
    if not any(np.iterable(item) and not isinstance(item, str) for item in value):
        return tuple(map(_formula, value))
    return _points(np.asarray(value, object) if hasattr(value, "columns") else value)


Formula = Annotated[Any, pydantic.PlainValidator(_formula)]
FormulaOrFunction = Annotated[Any, pydantic.PlainValidator(_formula_or_function)]
Definition = Annotated[Any, pydantic.PlainValidator(_definition)]
Solution = Annotated[Any, pydantic.PlainValidator(_solution)]


class Term(Settings):
    """One term of the loss, weight · mean(r²), as a `[terms.NAME]` table states it.

    A residual r is the left side of an equation minus its right side, at one point.

    Args:
        equation: An equation in quotes, a list of them, or a function `operator(u, x)`.
        rhs: The right side of such a function: a number, a formula or a function.
        on: The faces, walls or joints on which the term holds; by default the interior.
        periodic, match: In place of an equation, a coordinate, and the formulas that must agree
            at its two ends.
        form: With "weak", each row is the equation's integral against a test function.
        nodes: The nodes along each axis of an integral or a weak form; by default enough for
            a smooth integrand.
        points: A count, counts by axis, a list, or a table whose columns formulas may name.
        normals: For your own points, a vector at each, or a formula for each coordinate of space.
        sampling: How points are drawn: "sobol", "grid" or "random".
        batch: The number of rows in one step of training; by default all.
        weight: The term's factor in the loss.
        noise: The standard deviation of the right side, if that is known.

    Example:
        >>> import pinntk
        >>> pinntk.Term(equation="u = 0", on="boundary").equation
        ('u = 0',)
    """

    equation: Annotated[Any, pydantic.PlainValidator(_equations)] = None
    rhs: FormulaOrFunction = 0.0
    on: Annotated[tuple[str, ...] | None, OneOrMore] = None
    periodic: str | None = None
    match: Annotated[tuple[str, ...] | None, OneOrMore] = None
    form: Literal["strong", "weak"] = "strong"
    nodes: Integer | None = pydantic.Field(default=None, ge=2, le=limits.NODES)
    points: Annotated[Any, pydantic.PlainValidator(_points)] = None
    normals: Annotated[Any, pydantic.PlainValidator(_normals)] = None
    sampling: Literal["sobol", "grid", "random"] | None = None
    batch: Integer | None = pydantic.Field(default=None, ge=1)
    weight: Formula = 1.0
    noise: Real = pydantic.Field(default=0.0, ge=0)

    @pydantic.model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.equation is None) == (self.periodic is None):
            raise ValueError("a term needs either an `equation` or `periodic`, and not both")
        if self.periodic is None and self.match is not None:
            raise ValueError("`match` belongs to a term with `periodic`")
        if self.periodic is not None and (self.on is not None or self.match == ()):
            raise ValueError("a periodic term takes no `on`, and its `match` cannot be empty")
        if self.normals is not None and (self.periodic is not None or not self.has_own_points):
            raise ValueError("`normals` go with an equation at your own list or file of `points`")
        if self.form == "weak" and (self.on or self.periodic or callable(self.equation)):
            raise ValueError('form = "weak" is for an equation in quotes, inside the region')
        if self.rhs != 0 and not callable(self.equation):
            raise ValueError("`rhs` is for an equation that is a function; write it after the '='")
        return self

    @property
    def has_own_points(self) -> bool:
        """Whether the user gave the points themselves, and not a count of them."""
        return isinstance(self.points, list | DataTable)
