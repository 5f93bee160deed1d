"""Writes a study's complex fields out as their real and imaginary parts, psi_re and psi_im."""

from collections.abc import Mapping
from typing import Any

import pydantic

from pinntk.data.formats import names_a_file
from pinntk.operators.syntax import parts_of
from pinntk.util.settings import fault_at


def with_parts(tables: Mapping[str, Any]) -> dict[str, Any]:
    """A study's tables, with both parts wherever they list a complex field or give its formula.

    Tables that have the parts already stay as they are.
    """
    names = _listed(tables.get("complex"))
    if not names or not all(isinstance(name, str) for name in names):
        return dict(tables)

    def both(given: Any) -> Any:
        listed = _listed(given)
        parts = [part for one in listed for part in (parts_of(one) if one in names else [one])]
        return parts if listed else given

    found = dict(tables) | {"fields": both(tables.get("fields", names))}
    for name in names:
        if not all(part in _listed(found["fields"]) for part in parts_of(name)):
            raise fault_at(("complex",), ValueError(f"{name!r} is not one of the study's fields"))
    if "judge" in tables:
        found["judge"] = both(tables["judge"])
    for key in ("exact", "about", "ansatz"):
        if isinstance(tables.get(key), Mapping):
            found[key] = _formulas(key, tables[key], names)
    if isinstance(tables.get("networks"), Mapping):
        found["networks"] = dict(tables["networks"])
        for name, network in tables["networks"].items():
            if isinstance(network, pydantic.BaseModel):
                network = {key: getattr(network, key) for key in network.model_fields_set}
            if isinstance(network, Mapping) and (network.get("fields") or name in names):
                found["networks"][name] = {**network, "fields": both(network.get("fields") or name)}
    return found


def _listed(given: Any) -> list[Any]:
    return (
        [given]
        if isinstance(given, str)
        else list(given)
        if isinstance(given, list | tuple)
        else []
    )


def _formulas(key: str, table: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """A table of formulas by field. That of a complex field replaces any of its parts'."""
    found = {name: given for name, given in table.items() if name not in names}
    for name in filter(table.__contains__, names):
        given, (real, imaginary) = table[name], parts_of(name)
        if key == "ansatz" or not isinstance(given, str | int | float) or names_a_file(given):
            words = f"state this for the two parts, {real} and {imaginary}"
            raise fault_at((key, name), ValueError(words))
        found |= {real: f"re({given})", imaginary: f"im({given})"}
    return found
