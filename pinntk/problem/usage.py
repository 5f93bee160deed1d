"""Which columns of its table a term asks for, read from its formulas without JAX."""

import contextlib
import dataclasses
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from pinntk.errors import InputError
from pinntk.operators import sums
from pinntk.operators.syntax import Node, parse
from pinntk.problem.description import Term

CONSTANTS = ("pi", "π", "e")
_NORMAL_DERIVATIVE = "dn(...)"


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The names that a study gives a meaning. Any other name in a formula is a column's."""

    coordinates: Sequence[str]
    fields: Sequence[str]
    unknowns: Collection[str]
    definitions: Mapping[str, Any]
    complex: Sequence[str] = ()

    def columns_of(self, term: Term) -> list[str]:
        """The names that a term's equations, and the definitions in them, take from its table."""
        return sorted(self._foreign_names(_equations(term)) - {_NORMAL_DERIVATIVE})

    def normal_columns_of(self, term: Term) -> list[str]:
        """The names that the term's normals may take from its table."""
        if isinstance(term.normals, tuple):
            return sorted(self._foreign_names(term.normals))
        components = [f"n{x}" for x in self.coordinates if x != "t"]
        signs = {_NORMAL_DERIVATIVE, "normal", *components}
        needed = callable(term.equation) or signs & self._foreign_names(_equations(term))
        return components if needed and term.normals is None else []

    def _foreign_names(self, formulas: Iterable[Any]) -> set[str]:
        """The names in `formulas`, and in the definitions that they use, that the study lacks."""
        found: set[str] = set()
        expanded: set[str] = set()
        pending = _trees(formulas)
        while pending:
            node = pending.pop()
            if node.kind == "call" and node.text == "data":
                found.update(operand.text for operand in node.operands)
                continue
            if node.kind == "call" and node.text == "dn":
                found.add(_NORMAL_DERIVATIVE)
            pending += sums.operands_with_names(node)
            if node.kind != "name":
                continue
            own = self._own_name(node.text)
            if own is None:
                found.update([node.text, unicodedata.normalize("NFKC", node.text)])
            elif own in self.definitions and own not in expanded:
                expanded.add(own)
                pending += _trees([self.definitions[own]])
        return found

    def _own_name(self, name: str) -> str | None:
        """The study's name that `name` is, or is a derivative of, as `u_xt` is of `u`."""
        own = {*self.coordinates, *self.fields, *self.unknowns, *self.definitions}
        own |= {*self.complex, "I"} if self.complex else set()
        if name in own or name in CONSTANTS:
            return name
        axes = "|".join(map(re.escape, self.coordinates))
        derivative = re.fullmatch(rf"(.+)_(?:{axes}){{1,8}}", name)
        if derivative and derivative[1] in own:
            return derivative[1]
        plain = unicodedata.normalize("NFKC", name)  # of a typeset letter
        return self._own_name(plain) if plain != name else None


def _equations(term: Term) -> Iterable[Any]:
    return [term.rhs] if callable(term.equation) else term.equation or term.match or ()


def _trees(formulas: Iterable[Any]) -> list[Node]:
    trees = []
    for formula in formulas:
        if isinstance(formula, str):
            with contextlib.suppress(InputError):  # which is reported when the term is read
                trees.append(parse(formula))
    return trees
