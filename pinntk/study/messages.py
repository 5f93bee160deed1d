"""What is wrong with a study's keys or its TOML, in words that say what to write."""

import re
import tomllib
from collections.abc import Sequence
from typing import get_args

import pydantic

from pinntk.data.table import DataTable, Interpolated
from pinntk.errors import suggestion
from pinntk.networks.description import NamedNetwork
from pinntk.problem.description import Term
from pinntk.problem.shapes import MeshTable, ShapeTable
from pinntk.study.schema import Study
from pinntk.training.description import StageTable, Training

# What other PINN libraries call a key, where spelling alone would not lead to ours.
_OTHER_NAMES = {
    "learning_rate": "lr step_size",
    "steps": "epochs iterations",
    "depth": "layers hidden_layers",
    "width": "neurons units hidden",
    "equation": "pde residual eq",
    "define": "parameters params constants coefficients",
    "exact": "solution reference",
    "network": "model",
    "inputs": "coordinates input",
    "subdomains": "partitions patches n_subdomains",
    "points": "n count file data",
    "table": "file data points",
    "file": "path table",
    "ball": "circle disc disk sphere centre center",
    "box": "rectangle square cuboid",
    "inside": "implicit formula",
    "mesh": "stl",
    "region": "geometry",
    "on": "boundary where face at",
}
_TOML_HINTS = {
    "[“”‘’]": 'write plain quotes, "like these"',
    "[\u00a0\u2009\u202f\u200b]": "it has an unusual space, as pasted text may; type it again",
    r'"[^"]*\\': "write paths with / and formulas without LaTeX, since \\ starts an escape",
    r"\b(True|False|TRUE|FALSE)\b": "write true and false in lower case",
    r"^\s*[\w.]+\s*:": "write key = value",
    r"=\s*[+-]?\d+,\d+\s*(#|$)": "a decimal is written with a point, as in 0.5",
    r"[=,\[]\s*[+-]?(\.\d|\d+\.(?!\d))": "a number needs a digit on both sides of its point",
    r"[=,\[]\s*[−–]\d": "write the minus sign as -",
    r"^\s*[\w.]*[^\x00-\x7f][\w.]*\s*=": 'a name that is not ASCII needs quotes, as in "κ" = 1',
    r"^[^\"'#]*=[^\"'#]*[^\d\s,.\[\]\"'#=-][^\"']*$": 'text and formulas need quotes, as in "2*pi"',
}


def first_fault(error: pydantic.ValidationError) -> str:
    """One message for the errors in a study's keys: the place, the cause and any hint."""
    # A misspelt key also makes the right one missing, and the misspelling is the cause.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [str(part) for part in fault["loc"]]
    if fault["type"] == "extra_forbidden":
        cause = f"unknown key{_right_key(path)}"
    elif fault["type"] == "missing":
        cause = "it is missing"
    elif fault["type"] == "value_error":
        cause = fault["msg"].removeprefix("Value error, ")
    elif fault["type"] == "too_long":
        count, most = (fault["ctx"][key] for key in ("actual_length", "max_length"))
        cause = f"{count or len(fault['input']):,} entries are more than the limit of {most:,}"
    elif fault["type"] in ("model_type", "dict_type"):
        cause = f"expected a table, not {fault['input']!r:.60}"
    else:
        cause = f"{fault['msg'][0].lower()}{fault['msg'][1:]} (it is {fault['input']!r:.60})"
        if fault["type"] == "literal_error" and isinstance(fault["input"], str):
            cause += suggestion(fault["input"], re.findall("'(.*?)'", fault["msg"]))
    if path[1:] and path[0] in ("domain", "shapes") and path[1] in Study.model_fields:
        cause += f"; {_place('', path[1])}"
    return f"{'.'.join(path) or 'study'}: {cause}"


def toml_fault(error: tomllib.TOMLDecodeError, text: str) -> str:
    """The parser's message, with the line that it means and what to write there."""
    found = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(found[1]) - 1 if found else -1][:200]
    if "twice" in str(error) or "overwrite" in str(error):
        return f"{error}, in {line!r}; this name is given twice"
    hint = next((hint for pattern, hint in _TOML_HINTS.items() if re.search(pattern, line)), "")
    message = f"{error}, in {line!r}" if line else str(error)
    return f"{message}; {hint}" if hint else message


def _tables() -> dict[str, list[str]]:
    """The keys of the top level, under "", and of each table that has fixed keys."""
    tables = {"": list(Study.model_fields), "terms": list(Term.model_fields)}
    for name, field in Study.model_fields.items():
        for kind in (field.annotation, *getattr(field.annotation, "__args__", ())):
            if name != "terms" and hasattr(kind, "model_fields"):
                tables[name] = list(kind.model_fields)  # type: ignore[union-attr]
    return tables


def _right_key(path: Sequence[str]) -> str:
    """A hint for the unknown key at `path`: the likely key, or the table it belongs in."""
    tables = _tables()
    key = path[-1]
    if len(path) == 4 and path[2] in ("points", "table", "polygon"):
        keys = [name for name in DataTable.model_fields if name not in ("commas", "gaps", "units")]
    elif path[0] == "shapes":
        keys = list((MeshTable if path[3:] else ShapeTable).model_fields)
        tables = {}
    elif path[0] in ("define", "exact"):
        keys = list(Interpolated.model_fields)
    elif path[0] == "networks" and path[2:]:
        keys, tables = list(NamedNetwork.model_fields), {}
    elif path[0] == "training" and path[2:]:
        switch = Training.model_fields.get(path[-2])
        keys = list(
            get_args(switch.annotation)[0].model_fields if switch else StageTable.model_fields
        )
        tables = {}
    else:
        keys = tables[path[0] if path[1:] else ""]
    for right in keys:
        if key.lower() in _OTHER_NAMES.get(right, "").split():
            return f"; did you mean {right!r}?"
    if homes := [table for table in tables if key in tables[table]]:
        place = "; " + _place("training" if "training" in homes else homes[0], key)
        return place + suggestion(key, keys).replace("; did", ", or did")
    return suggestion(key, keys) or f"; the keys here are {', '.join(keys)}"


def _place(table: str, key: str) -> str:
    if not table:
        return f"{key} belongs at the top level: in a file, above the first [table]"
    return f"{key} belongs in [{table}{'.NAME' if table in ('terms', 'networks') else ''}]"
