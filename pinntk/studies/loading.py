"""Reads a study from a file, a built-in example or a dict, and applies overrides."""

import importlib.resources
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from pinntk import limits
from pinntk.errors import InputError, suggestion
from pinntk.kernels.description import Prior
from pinntk.networks.description import Network
from pinntk.problems.description import Term
from pinntk.studies.study import Study
from pinntk.training.description import Training

Source = Study | Mapping[str, Any] | str | os.PathLike[str]

_TABLES: dict[str, type[pydantic.BaseModel]] = {
    "network": Network,
    "kernel": Prior,
    "training": Training,
    "terms": Term,
}


def examples() -> dict[str, str]:
    """The text of each built-in study, by name. Its first line describes it."""
    files = sorted((importlib.resources.files("pinntk.studies") / "examples").iterdir(), key=str)
    return {
        f.name.removesuffix(".toml"): f.read_text("utf-8")
        for f in files
        if f.name.endswith(".toml")
    }


def load_study(source: Source, overrides: Mapping[str, Any] | None = None) -> Study:
    """A study from a path, an example's name, a dict or a `Study`.

    `overrides` maps dotted keys to values, as in `{"network.width": 512}`.
    """
    table = _plain(source) if isinstance(source, Study | Mapping) else _read(os.fspath(source))
    for key, value in (overrides or {}).items():
        *parents, last = key.split(".")
        inner = table
        for parent in parents:
            inner = inner.setdefault(parent, {})
            if not isinstance(inner, dict):
                raise InputError(f"{key}: {parent} is not a table")
        # A new name is harmless, but a misspelt one would leave the study unchanged.
        if parents == ["define"] and last not in inner and (hint := suggestion(last, inner)):
            raise InputError(f"{key}: the study defines no {last!r}{hint}")
        inner[last] = value
    try:
        return Study.model_validate(table)
    except pydantic.ValidationError as error:
        raise InputError(_first_fault(error)) from None


def parse_override(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML, or else a bare string."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set: expected KEY=VALUE, such as network.width=512, not {text!r}")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()


def _read(name: str) -> dict[str, Any]:
    path, built_in = Path(name), examples()
    if name in built_in and not path.is_file():
        return {"title": name} | tomllib.loads(built_in[name])
    try:
        if path.stat().st_size > limits.STUDY_BYTES:
            raise InputError(f"{name}: a study file may have at most {limits.STUDY_BYTES:,} bytes")
        return {"title": path.stem} | tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        hint = suggestion(name, built_in) or f"; the examples are {', '.join(built_in)}"
        raise InputError(f"{name}: no such file or built-in example{hint}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{name}: it is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{name}: it is not valid TOML: {error}") from None


def _plain(value: Any) -> Any:
    """Nested dicts of the keys that were given, which can be changed without touching `value`."""
    if isinstance(value, pydantic.BaseModel):
        value = {
            key: item for key, item in value if key in value.model_fields_set and item is not None
        }
    return (
        {key: _plain(item) for key, item in value.items()} if isinstance(value, Mapping) else value
    )


def _first_fault(error: pydantic.ValidationError) -> str:
    # A misspelt key also makes the right one missing, and the misspelling is the cause.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [str(part) for part in fault["loc"]]
    if fault["type"] == "extra_forbidden":
        keys = list((_TABLES[path[0]] if path[1:] else Study).model_fields)
        cause = "unknown key" + (
            suggestion(path[-1], keys) or f"; the keys here are {', '.join(keys)}"
        )
    elif fault["type"] == "missing":
        cause = "it is missing"
    elif fault["type"] == "value_error":
        cause = fault["msg"].removeprefix("Value error, ")
    elif fault["type"] in ("model_type", "dict_type"):
        cause = f"expected a table, not {fault['input']!r:.60}"
    else:
        cause = f"{fault['msg'][0].lower()}{fault['msg'][1:]} (it is {fault['input']!r:.60})"
    return f"{'.'.join(path) or 'study'}: {cause}"
