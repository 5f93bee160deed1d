"""Terms that lie where two networks meet."""

from collections.abc import Sequence

import sympy

from pinntk.errors import InputError, suggestion
from pinntk.geometry.joints import Joint
from pinntk.geometry.pieces import Pieces
from pinntk.geometry.region import Region
from pinntk.geometry.shapes.base import Shape
from pinntk.geometry.shapes.plane import Plane
from pinntk.operators import integrals
from pinntk.operators.expressions import symbols_of
from pinntk.operators.formulas import Scope
from pinntk.operators.integrals import Sides
from pinntk.operators.jumps import steps_in
from pinntk.operators.syntax import parse

NOTHING_MEETS = (
    "A jump is taken where two networks meet: give each side a [networks.NAME] table with `on`, "
    "and name the shape between them in the term's `on`"
)


def has_sides(residuals: Sequence[sympy.Expr], scope: Scope) -> bool:
    """Whether some residual has a jump, or the value on one side of a wall."""
    return bool(integrals.of_kind(scope.sums_in(residuals), Sides))


def read_joint(on: Sequence[str], scope: Scope, region: Region, pieces: Pieces | None) -> Joint:
    """The joint that a term's `on` names. Each of its shapes must lie between two networks."""
    shapes = {text: _shape(text.strip(), scope, region) for text in on}
    for text, shape in shapes.items():
        if pieces is None or not Joint([shape], region, pieces).walls:
            raise InputError(f"no two networks meet on {text!r}. {NOTHING_MEETS}")
    assert pieces is not None
    return Joint(list(shapes.values()), region, pieces)


def _shape(text: str, scope: Scope, region: Region) -> Shape:
    """A named shape, or for "x = 0.5" the half-space below that."""
    if text in region.shapes:
        return region.shapes[text]
    tree, box = parse(text), region.box
    if tree.text == "=" and tree.operands[0].kind == "name":
        axis, position = box.axis(tree.operands[0].text), scope.constant(text.partition("=")[2])
        return Plane(axis, position, True, len(box.names))
    hint = suggestion(text, region.shapes)
    raise InputError(f"no two networks meet on {text!r}{hint}. {NOTHING_MEETS}")


def on_both_sides(residuals: Sequence[sympy.Expr], scope: Scope, joint: Joint) -> list[sympy.Expr]:
    """Residuals in which nothing is read on the joint itself, where it would have two values.

    An equation without a jump holds on each side. Beside a jump, a formula is its average.
    """
    found = []
    for residual in residuals:
        if not has_sides([residual], scope):
            sides = (integrals.SIDED[side](residual) for side in ("inside", "outside"))
            found += [scope.sum_over(Sides(), summand) for summand in sides]
            continue
        sided = integrals.of_kind(scope.sums_in([residual]), Sides)
        fields = set().union(*map(scope.fields_in, sided))
        if fields and not fields & joint.split_fields:
            name = scope.fields[min(fields)]
            raise InputError(f"one network gives {name} on both sides of it. {NOTHING_MEETS}")
        found.append(_averaged(residual, scope))
    return found


def _averaged(expression: sympy.Expr, scope: Scope) -> sympy.Expr:
    """Replaces each largest part without a sum by its average, if it may have two values."""
    if not scope.sums_in([expression]):
        may_differ = scope.fields_in(expression) or steps_in([expression], scope)
        return scope.sum_over(Sides(), expression / 2) if may_differ else expression
    if expression.is_Atom:
        return expression
    parts = list(expression.args)
    if expression.is_Add or expression.is_Mul:
        plain = [part for part in parts if not symbols_of(part) & set(scope.summed)]
        parts = [expression.func(*plain), *(part for part in parts if part not in plain)]
    return expression.func(*(_averaged(part, scope) for part in parts))
