"""The meaning of formulas: names, derivatives and vector calculus, as SymPy expressions."""

import contextlib
import dataclasses
import functools
import operator
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import sympy

from pinntk.errors import InputError, located, suggestion
from pinntk.operators import complex_numbers, hints, integral_formulas, integrals, sums
from pinntk.operators import indices as multi
from pinntk.operators.calculus import differentiate
from pinntk.operators.columns import as_name, loosely
from pinntk.operators.expressions import (
    CONSTANTS,
    FUNCTIONS,
    Step,
    checked,
    number,
    power,
    symbols_of,
)
from pinntk.operators.integrals import Nodes, Sides, Summed
from pinntk.operators.interpolation import Interpolant
from pinntk.operators.jumps import JumpError, find_cut, find_jump, jump_message
from pinntk.operators.syntax import Node, is_name, parse, parts_of, spelt
from pinntk.util import limits

Formula = str | float
Value = Any  # an expression, or a tuple of them for a vector

_CALCULUS = (
    "diff",
    "dn",
    "grad",
    "div",
    "laplace",
    "dot",
    "exact",
    "data",
    *sums.NAMES,
    *integrals.NAMES,
)
_COMPARISONS: dict[str, Callable[[sympy.Expr], sympy.Expr]] = {
    ">": Step,
    "<": lambda d: Step(-d),
    ">=": lambda d: 1 - Step(-d),
    "<=": lambda d: 1 - Step(d),
    "==": lambda d: 1 - Step(d) - Step(-d),
    "!=": lambda d: Step(d) + Step(-d),
}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Scope:
    """The names that a study's formulas can use, and the translation of formulas into SymPy.

    `headers` are those of all terms' tables. A name that fits one, and means nothing else, becomes
    a symbol in `columns`, which each term fills from its own table. Vector calculus runs over the
    axes of `space`, which are those of all coordinates but t and the `parameters`. A field in
    `complex` has its two parts among the `fields`. An integral or a jump becomes a symbol in
    `summed`.
    """

    def __init__(
        self,
        coordinates: Sequence[str],
        fields: Sequence[str] = ("u",),
        definitions: Mapping[str, Formula | Interpolant] | None = None,
        unknowns: Sequence[str] = (),
        exact: Mapping[str, Formula | Interpolant] | None = None,
        headers: Sequence[str] = (),
        parameters: Sequence[str] = (),
        complex: Sequence[str] = (),
    ) -> None:
        self.coordinates = {name: sympy.Symbol(name) for name in coordinates}
        self.normals = [sympy.Symbol(f"normal {name}") for name in coordinates]
        self.parameters = tuple(parameters)
        self.space_names = [name for name in coordinates if name not in ("t", *parameters)]
        self.space = [list(coordinates).index(name) for name in self.space_names]
        self.time = list(coordinates).index("t") if "t" in coordinates else None
        self.normal_names = {f"n{coordinates[axis]}": self.normals[axis] for axis in self.space}
        self.unknowns = {name: sympy.Symbol(name) for name in unknowns}
        self.fields = list(fields)
        self.box: dict[sympy.Symbol, tuple[float, float]] = {}
        self.encloses: Callable[[Any], Any] | None = None  # tests points, if not in a plain box
        # Tests whether points lie where two networks meet that give one of some fields.
        self.is_joint: Callable[[Collection[int], Any], Any] | None = None
        self.shapes: dict[str, Callable[[], sympy.Expr]] = {}  # each makes its indicator
        self.shaped_axes: Collection[int] = ()  # along which a shape's wall may move
        self.summed: dict[sympy.Symbol, Summed] = {}
        self.held: dict[sympy.Symbol, tuple[sympy.Expr, int]] | None = None  # see `holding_back`
        self.seeks_cuts = True  # whether to refuse a branch cut, as of atan2, under a derivative
        self.field_symbols: dict[sympy.Symbol, tuple[int, multi.Index]] = {}
        self.columns: dict[sympy.Symbol, str] = {}
        self._headers = {loosely(header): as_name(header) for header in headers}
        self._definitions = dict(definitions or {})
        self._exact = dict(exact or {})
        self._pending: list[str] = []
        self._names: dict[str, Value] = {
            **self.coordinates,
            **self.unknowns,
            **{name: self.field(i, (0,) * len(coordinates)) for i, name in enumerate(fields)},
        }
        self._functions = FUNCTIONS
        if complex:
            self._functions = FUNCTIONS | complex_numbers.COMPLEX_FUNCTIONS
            self._names["I"] = complex_numbers.IMAGINARY
        for name in complex:
            self._names[name] = complex_numbers.joined(*map(self.named, parts_of(name)))

    def field(self, field: int, index: multi.Index) -> sympy.Symbol:
        """The symbol that stands for the derivative D^index of field number `field`."""
        if sum(index) > limits.ORDER:
            raise InputError(f"derivatives above order {limits.ORDER} are not supported")
        symbol = sympy.Symbol(f"{self.fields[field]} {multi.to_axes(index)}")
        self.field_symbols[symbol] = field, index
        if len(self.field_symbols) > limits.DERIVATIVES:
            raise InputError(f"it needs more than {limits.DERIVATIVES:,} different derivatives")
        return symbol

    def sum_over(self, nodes: Nodes, summand: sympy.Expr) -> sympy.Expr:
        """The symbol that stands for a sum over `nodes`, or the two of a complex one."""
        if complex_numbers.is_complex(summand):
            parts = complex_numbers.split(summand)
            return complex_numbers.joined(*(self.sum_over(nodes, part) for part in parts))
        summand = self.released(summand)
        if summand == 0:
            return summand
        if self.sums_in([summand]):
            raise InputError(
                "an integral or a jump cannot stand within another, nor in a weak form; "
                "integral(f) is over all coordinates of space at once"
            )
        wanted = Summed(nodes, summand)
        known = (symbol for symbol, one in self.summed.items() if one == wanted)
        symbol = next(known, sympy.Symbol(f"sum {len(self.summed)}"))
        self.summed[symbol] = wanted
        return symbol

    def sums_in(self, expressions: Sequence[sympy.Expr]) -> dict[sympy.Symbol, Summed]:
        """The integrals and the jumps that `expressions` have."""
        symbols = frozenset().union(*map(symbols_of, expressions))
        return {symbol: one for symbol, one in self.summed.items() if symbol in symbols}

    def symbols_within(self, expression: sympy.Expr) -> frozenset[sympy.Symbol]:
        """The symbols of an expression, with those in its integrals and its jumps."""
        inner = (symbols_of(one.summand) for one in self.sums_in([expression]).values())
        return symbols_of(expression).union(*inner)

    def fields_in(self, expression: sympy.Expr) -> set[int]:
        """The numbers of the fields that an expression reads, at any point."""
        symbols = self.symbols_within(expression) & self.field_symbols.keys()
        return {self.field_symbols[symbol][0] for symbol in symbols}

    def is_live(self, expression: sympy.Expr) -> bool:
        """Whether an expression changes in training, since it has a field or an unknown."""
        has_an_unknown = self.symbols_within(expression) & set(self.unknowns.values())
        return bool(has_an_unknown or self.fields_in(expression))

    @contextlib.contextmanager
    def holding_back(self, holds: bool = True) -> Iterator[None]:
        """Within a block, leave the last derivative in space untaken, as a weak form needs.

        Each becomes a symbol in `held`, which has the expression under it and its axis.
        """
        before, self.held = self.held, {} if holds else None
        try:
            yield
        finally:
            self.held = before

    def released(self, expression: sympy.Expr) -> sympy.Expr:
        """An expression in which the derivatives that were held back are taken."""
        held = {s: one for s, one in (self.held or {}).items() if s in symbols_of(expression)}
        with self.holding_back(False):
            taken = {symbol: self.derivative(f, [axis]) for symbol, (f, axis) in held.items()}
        return checked(expression.xreplace(taken)) if taken else expression

    def knows(self, name: str) -> bool:
        return name in self._names or name in self._definitions

    def value(self, formula: Formula | Interpolant) -> Value:
        """The expression, or tuple of them for a vector, of a formula that is not an equation."""
        if isinstance(formula, Interpolant):
            return formula.expression()
        if not isinstance(formula, str):
            return number(formula)
        tree = parse(formula)
        if tree.text == "=":
            raise InputError(f"expected a formula but found the equation {formula!r}")
        return self._meaning(tree)

    def scalar(self, formula: Formula | Interpolant) -> sympy.Expr:
        real, *imaginary = complex_numbers.real_parts(_scalar(self.value(formula), "here"))
        if imaginary:
            raise InputError("it must be real; take its re(...), im(...) or abs(...)")
        return real

    def scalar_with(self, formula: Formula, name: str, symbol: sympy.Symbol) -> sympy.Expr:
        """The expression of a scalar formula in which `name` stands for `symbol`."""
        if self.knows(name):
            raise InputError(f"the name {name!r} is needed here, but the study uses it otherwise")
        self._names[name] = symbol
        try:
            return self.scalar(formula)
        finally:
            del self._names[name]

    def components(self, formula: Formula) -> list[sympy.Expr]:
        """The real expressions of a formula: of each component, and of both its parts."""
        return _real_components(self.value(formula))

    def parts(self, tree: Node) -> list[sympy.Expr]:
        """The components of an expression that is given as a parsed tree."""
        return _real_components(self._meaning(tree))

    def definitions_in(self, name: str) -> list[str]:
        """The formulas that `name` stands for, or whose derivative it stands for."""
        bases = (name, name.rpartition("_")[0])
        return [text for base in bases if isinstance(text := self._definitions.get(base), str)]

    def constant(self, formula: Formula) -> float:
        value = self.scalar(formula)
        if value.free_symbols:
            raise InputError(f"{formula!r} must be a constant")
        return float(value)

    def residuals(self, equation: str) -> list[sympy.Expr]:
        """An equation's left side minus its right side, as its real `components`."""
        tree = parse(equation)
        if tree.text != "=":
            raise InputError(
                f"{equation!r} is not an equation; write it with one '=', as in 'u = 0'"
            )
        left, right = (self._meaning(side) for side in tree.operands)
        if isinstance(left, tuple) and right == 0:
            return _real_components(left)
        return _real_components(_arithmetic("-", left, right))

    def named(self, name: str) -> Value:
        """The value of a coordinate, field, unknown, definition, derivative (`u_xt`) or column."""
        if name in self._definitions:
            return self._define(name)
        if name in self._names:
            return self._names[name]
        if name in CONSTANTS:
            return number(CONSTANTS[name])
        is_column = loosely(name) in self._headers
        plain = unicodedata.normalize("NFKC", name)
        if not is_column and plain != name and is_name(plain):
            return self.named(plain)  # a typeset 𝑥 or 𝜋
        for at in reversed([i for i, letter in enumerate(name[:200]) if letter == "_"]):
            base, suffix = name[:at], name[at + 1 :]
            if self.knows(base) or (loosely(base) in self._headers and not is_column):
                if axes := self._axes(name, suffix):
                    return self.derivative(_scalar(self.named(base), name), axes)
                if not is_column:
                    hint = suggestion(name, [h for h in self._headers.values() if "_" in h])
                    if self._numbered(suffix[:1]):
                        hint = f"; with an index, write diff({base}, {suffix[0]}[i])"
                    raise InputError(
                        f"unknown name {name!r}: {suffix!r} is not a string of at most "
                        f"{limits.ORDER} of the coordinates {', '.join(self.coordinates)}{hint}"
                    ).quoting(hint)
        if len(numbered := tuple(self._numbered(name).values())) > 1:
            if is_column:
                raise InputError(
                    f"{name!r} is ambiguous: it is a column, and the vector of {numbered[0]}, "
                    f"{numbered[1]}, … too; write data({name}) for the column, or rename it"
                )
            return numbered
        if is_column:
            return self._column(name)
        if name in self.normal_names:
            return self.normal_names[name]
        if name in self.shapes:
            return self.shapes[name]()
        if name == "normal" and self.space:
            return tuple(self.normal_names.values())
        if name in self._functions or name in _CALCULUS:
            raise InputError(f"{name} is a function; write {name}(...)")
        joined = name.replace("normal", "n").replace("_", "")
        if joined in self.normal_names:
            raise InputError(f"unknown name {name!r}; that component of the normal is {joined}")
        headers = list(self._headers.values())
        hint = self._hint(name, [*self._names, *self._definitions, *headers, *CONSTANTS])
        if headers and not hint:
            hint = f"; the columns of the study's data are {', '.join(headers[:20])}"
        raise InputError(f"unknown name {name!r}{hint}").quoting(hint if headers else "")

    def derivative(self, expression: sympy.Expr, axes: Sequence[int]) -> sympy.Expr:
        """The total derivative along each of `axes` in turn, by the chain and product rules."""
        if complex_numbers.is_complex(expression):
            parts = complex_numbers.split(expression)
            return complex_numbers.joined(*(self.derivative(part, axes) for part in parts))
        if self.held is not None:
            return self._held_derivative(expression, axes)
        for axis in axes:
            rates = {s: self._rate(s, axis) for s in symbols_of(expression)}
            rates = {symbol: rate for symbol, rate in rates.items() if rate != 0}
            joint = self.is_joint and functools.partial(self.is_joint, self.fields_in(expression))
            if jump := find_jump(expression, set(rates), self.box, self.encloses, allowed=joint):
                words = jump_message(self.place(jump), list(self.coordinates)[axis])
                raise JumpError(words)
            if self.seeks_cuts:
                cut = find_cut(expression, set(rates), self.box, self.encloses)
                if cut:
                    raise InputError(self._cut_message(cut, axis))
            expression = checked(differentiate(expression, rates))
        return expression

    def _held_derivative(self, expression: sympy.Expr, axes: Sequence[int]) -> sympy.Expr:
        held, rest = self.held, sorted(axes, key=self.space.__contains__)
        assert held is not None
        last = rest.pop() if rest and rest[-1] in self.space else None
        expression = self.released(expression)
        with self.holding_back(False):
            expression = self.derivative(expression, rest)
        if last is None:
            return expression
        symbol = sympy.Symbol(f"held {len(held)}")
        held[symbol] = expression, last
        return symbol

    def substitute(self, expression: sympy.Expr, field_value: Callable[[int], Any]) -> sympy.Expr:
        """Replace each field in `expression`, and its derivatives, by `field_value(field)`."""
        used = {
            s: self.field_symbols[s] for s in expression.free_symbols if s in self.field_symbols
        }
        replacements = {
            symbol: self.derivative(field_value(field), multi.to_axes(index))
            for symbol, (field, index) in used.items()
        }
        for symbol, (nodes, summand) in self.sums_in([expression]).items():
            replacements[symbol] = self.sum_over(nodes, self.substitute(summand, field_value))
        for symbol in symbols_of(expression) & set(held := self.held or {}):
            inner, axis = held[symbol]
            replacements[symbol] = self.derivative(self.substitute(inner, field_value), [axis])
        return checked(expression.xreplace(replacements))

    def exact(self, field: int) -> sympy.Expr:
        """The expression of a field's exact solution."""
        name = self.fields[field]
        if name not in self._exact:
            raise InputError(f"exact(...) needs a formula for {name} in [exact]")
        given = self._exact[name]
        with located(f"exact.{name}"):
            value = self._expanding(f"exact.{name}", lambda: self.scalar(given))
            if value.free_symbols - set(self.coordinates.values()):
                raise InputError("an exact solution may depend on the coordinates only")
            return value

    def _numbered(self, name: str) -> dict[int, sympy.Symbol]:
        """The coordinates that are `name` with a number, such as x1 and x2, in numerical order."""
        matches = (re.fullmatch(rf"{re.escape(name)}(0|[1-9][0-9]*)", x) for x in self.coordinates)
        return dict(sorted((int(one[1]), self.coordinates[one[0]]) for one in matches if one))

    def _whole(self, node: Node) -> int:
        """The value of an index, or of the limit of a sum."""
        value = _scalar(self._build(node), "as an index")
        if not (value.is_Number and float(value).is_integer()):
            raise InputError(f"an index and its limits are whole numbers, and {spelt(node)} is not")
        return int(value)

    def _component(self, node: Node) -> sympy.Expr:
        """The value of v[2], which is a vector's second component, or of x[2], which is x2."""
        vector, number = node.operands[0], self._whole(node.operands[1])
        is_named = vector.kind == "name"
        parts = self._numbered(vector.text) if is_named and not self.knows(vector.text) else {}
        if not parts:
            value = self._build(vector)
            if is_named and not isinstance(value, tuple):
                raise InputError(f"{vector.text} is no vector, so it takes no index")
            parts = dict(enumerate(_vector(value), start=1))
        if number not in parts:
            ends = f"{min(parts)} to {max(parts)}"
            raise InputError(f"{spelt(vector)} has no component {number}; they run from {ends}")
        return parts[number]

    def written_out(self, tree: Node) -> Node:
        """A parsed formula, with each sum or product over an index replaced by its parts."""
        return sums.written_out(tree, self._whole, self.knows)

    def _hint(self, name: str, choices: Sequence[str]) -> str:
        known = {*self._names, *self._definitions, "pi", "π"}
        return hints.for_name(name, known, list(self.coordinates)) or suggestion(name, choices)

    def _column(self, name: str) -> sympy.Symbol:
        symbol = sympy.Symbol(f"column {name}")
        self.columns[symbol] = name
        return symbol

    def _define(self, name: str) -> Value:
        if name not in self._names:
            try:
                formula = self._definitions[name]
                self._names[name] = self._expanding(name, lambda: self.value(formula))
            except InputError as error:
                if str(error).startswith("define."):  # the fault lies in a later link of a chain
                    raise
                raise InputError(f"define.{name}: {error}") from None
        return self._names[name]

    def _expanding(self, name: str, expand: Callable[[], Value]) -> Value:
        """Call `expand` for the definition `name`, refusing a circular definition."""
        if name in self._pending:
            cycle = " → ".join([*self._pending[self._pending.index(name) :], name])
            raise InputError(f"definitions refer to each other: {cycle}")
        self._pending.append(name)
        try:
            with self.holding_back(False):
                return expand()
        finally:
            self._pending.pop()

    def _rate(self, symbol: sympy.Symbol, axis: int) -> sympy.Expr:
        """The derivative of `symbol` along the coordinate `axis`."""
        if symbol in self.columns:
            raise InputError(
                f"the column {self.columns[symbol]!r} is known at its own points only, so it "
                "cannot be differentiated; make it a table in [define], with a smooth interpolation"
            )
        if symbol in self.normals and self.encloses:
            raise InputError(
                "the normal turns along a curved wall, so it cannot stand under a derivative; "
                "write it out, as in nx^2*u_xx + 2*nx*ny*u_xy + ny^2*u_yy for dn(dn(u))"
            )
        if symbol in self.summed:
            return integral_formulas.rate_of_a_sum(self, self.summed[symbol], axis)
        if symbol in self.field_symbols:
            field, index = self.field_symbols[symbol]
            return self.field(field, multi.add(index, multi.from_axes([axis], len(index))))
        return sympy.Integer(symbol == [*self.coordinates.values()][axis])

    def place(self, point: Mapping[sympy.Symbol, float]) -> str:
        """The coordinates of `point` as text for a message, such as "x = 0.5, y = 0"."""
        return ", ".join(f"{x} = {round(point[x], 12) + 0:.6g}" for x in self.box if x in point)

    def _cut_message(self, cut: Mapping[sympy.Symbol, float], axis: int) -> str:
        return (
            f"a formula that is discontinuous at {self.place(cut)} stands under a derivative in "
            f"{list(self.coordinates)[axis]}. It jumps there as atan2(y, x) does at its branch cut "
            "y = 0, x < 0, or as atan(y/x) and x/sqrt(x^2) do at x = 0. Its derivative has a delta "
            "function, which no set of points can see. Turn the cut out of the domain, as "
            "atan2(-y, -x) does for a domain with x < 0, or write the derivative out yourself"
        )

    def _axes(self, name: str, suffix: str) -> list[int]:
        """The coordinates that `suffix` spells, as "xxt" does in u_xxt. It is empty if none."""

        @functools.cache
        def spellings(rest: str, room: int) -> list[tuple[int, ...]]:
            """The ways to read `rest` as at most `room` coordinates. Two are enough to tell."""
            if not rest or not room:
                return [] if rest else [()]
            starts = ((i, c) for i, c in enumerate(self.coordinates) if rest.startswith(c))
            ways = ((i, *more) for i, c in starts for more in spellings(rest[len(c) :], room - 1))
            return sorted({tuple(sorted(axes)) for axes in ways})[:2]

        found = spellings(suffix, limits.ORDER)
        if len(found) > 1:
            raise InputError(f"{name} can be read in more than one way; write it with diff(...)")
        return list(found[0]) if found else []

    def _meaning(self, tree: Node) -> Value:
        try:
            return self._build(self.written_out(tree))
        except RecursionError:
            raise InputError("with its definitions written out, it is nested too deeply") from None
        except (ZeroDivisionError, OverflowError):
            raise InputError("a constant in it is not a finite real number") from None

    def _build(self, node: Node) -> Value:
        if node.kind == "number":
            return number(float(node.text))
        if node.kind == "name":
            return self.named(node.text)
        if node.kind == "index":
            return self._component(node)
        if node.kind == "call":
            return _each(checked, self._call(node))
        values = [self._build(operand) for operand in node.operands]
        if node.kind == "sum" and not any(isinstance(value, tuple) for value in values):
            signed = zip(("+", *node.signs), values, strict=True)
            return checked(sympy.Add(*(v if sign == "+" else -v for sign, v in signed)))
        if node.kind in ("sum", "product"):
            result = values[0]
            for sign, value in zip(node.signs, values[1:], strict=True):
                result = _arithmetic(sign, result, value)
            return result
        if node.kind == "prefix" and node.text != "~":
            return _arithmetic("*", sympy.Integer(-1 if node.text == "-" else 1), values[0])
        values = [_scalar(value, f"under {node.text or node.kind!r}") for value in values]
        if node.kind == "list":
            return tuple(values)
        if node.kind == "compare":
            pairs = zip(node.signs, values, values[1:], strict=False)
            return checked(sympy.Mul(*(_COMPARISONS[sign](a - b) for sign, a, b in pairs)))
        if node.text == "^":
            return checked(power(*values))
        if node.text == "&":
            return checked(sympy.Mul(*values))
        if node.text == "~":
            return checked(1 - values[0])
        return checked(1 - sympy.Mul(*(1 - v for v in values)))  # "|"

    def _call(self, node: Node) -> Value:
        name = node.text
        count = len(node.operands)
        if name == "diff":
            return self._diff(node)
        if name == "integral":
            integrand, *rest = node.operands
            nodes = integral_formulas.nodes_of(self, list(map(self._build, rest)))
            integrated = functools.partial(integral_formulas.integrated, self, nodes)
            return _each(integrated, self._build(integrand))
        if name not in self._functions and name not in _CALCULUS:
            if self.knows(name) or name in CONSTANTS:
                message = f"{name} is not a function; write {name}, or {name}*(...)"
                if name in self.fields:
                    message += '; a condition at one place is a term with on = "x = 0"'
                raise InputError(message)
            if name.lower() in ("integral", "integrate", "int", "quad"):
                raise InputError(f"{name}(...): {hints.INTEGRALS}")
            plain = unicodedata.normalize("NFKC", name)
            if plain != name:
                return self._call(dataclasses.replace(node, text=plain))
            raise InputError(
                f"unknown function {name!r}{self._hint(name, [*self._functions, *_CALCULUS])}"
            )
        counts = (
            self._functions[name][0] if name in self._functions else [2 if name == "dot" else 1]
        )
        if count not in counts:
            expected = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
            raise InputError(f"{name} takes {expected} argument(s), not {count}")
        if name == "data":
            if node.operands[0].kind != "name":
                raise InputError("data(...) takes the name of a column")
            return self._column(node.operands[0].text)
        values = [self._build(operand) for operand in node.operands]
        if name in self._functions:
            return self._functions[name][1](
                *(_scalar(value, f"in {name}(...)") for value in values)
            )
        if name == "exact":
            return _each(lambda part: self.substitute(part, self.exact), values[0])
        if name == "dot":
            return _dot(*values)
        if name == "outer":
            return _each(functools.partial(integral_formulas.at_the_row, self), values[0])
        if summand := integrals.SIDED.get(name):
            return _each(lambda f: self.sum_over(Sides(), summand(f)), values[0])
        if not self.space:
            skipped = ", ".join(self.coordinates)
            raise InputError(f"{name} skips {skipped}, and the domain has no other coordinate")
        if name == "laplace":
            return _each(
                lambda f: sympy.Add(*(self.derivative(f, [a, a]) for a in self.space)), values[0]
            )
        if name == "div":
            parts = _vector(values[0])
            if len(parts) != len(self.space):
                raise InputError(f"div needs a vector of {len(self.space)} components")
            return sum(self.derivative(p, [a]) for p, a in zip(parts, self.space, strict=True))
        f = _scalar(values[0], f"in {name}(...)")
        if name == "dn":
            return sum(n * self.derivative(f, [axis]) for axis, n in enumerate(self.normals))
        gradient = tuple(self.derivative(f, [axis]) for axis in self.space)
        return gradient if len(gradient) > 1 else gradient[0]

    def _diff(self, node: Node) -> Value:
        """The value of a call such as diff(f, x), diff(f, x, 2) or diff(f, x, y)."""
        axes: list[int] = []
        counted = True
        for operand in node.operands[1:]:
            name = str(self._component(operand)) if operand.kind == "index" else operand.text
            if operand.kind in ("name", "index") and name in self.coordinates:
                axes.append(list(self.coordinates).index(name))
                counted = False
                continue
            times = _scalar(self._build(operand), "in diff(...)")
            if counted or not times.is_Number or float(times) not in range(limits.ORDER + 1):
                raise InputError(
                    f"write diff(f, x) or diff(f, x, n), with x a coordinate and n a whole number "
                    f"up to {limits.ORDER}"
                )
            axes[-1:] = axes[-1:] * int(times)
            counted = True
        if len(node.operands) < 2:
            raise InputError("diff needs a coordinate, as in diff(f, x)")
        return _each(lambda f: self.derivative(f, axes), self._build(node.operands[0]))


def _each(f: Callable[[Any], Any], value: Value) -> Value:
    return tuple(map(f, value)) if isinstance(value, tuple) else f(value)


def _vector(value: Value) -> tuple[sympy.Expr, ...]:
    return value if isinstance(value, tuple) else (value,)


def _real_components(value: Value) -> list[sympy.Expr]:
    return [part for one in _vector(value) for part in complex_numbers.real_parts(one)]


def _scalar(value: Value, place: str) -> sympy.Expr:
    if len(_vector(value)) > 1:
        raise InputError(f"a vector cannot stand {place}; use dot(a, b), div(v) or its components")
    return _vector(value)[0]


def _dot(a: Value, b: Value) -> sympy.Expr:
    if len(_vector(a)) != len(_vector(b)):
        raise InputError("dot needs two vectors of the same length")
    return sympy.Add(*map(operator.mul, _vector(a), _vector(b)))


def _arithmetic(sign: str, a: Value, b: Value) -> Value:
    apply = _ARITHMETIC[sign]
    left, right = _vector(a), _vector(b)
    if len(left) == len(right) == 1:
        return checked(apply(left[0], right[0]))
    if sign in "+-" and len(left) == len(right):
        return tuple(map(functools.partial(_arithmetic, sign), left, right))
    if sign in "*/" and len(right) == 1:
        return tuple(_arithmetic(sign, part, right[0]) for part in left)
    if sign == "*" and len(left) == 1:
        return _arithmetic(sign, b, a)
    hint = "; write dot(a, b)" if sign == "*" else ""
    raise InputError(f"cannot apply {sign!r} to {len(left)} and {len(right)} components{hint}")
