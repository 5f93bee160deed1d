"""Reads a study from a file, a built-in example or a dict, and applies overrides."""

import importlib.resources
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic

from pinntk.data.formats import names_a_file
from pinntk.data.table import DataTable
from pinntk.errors import InputError, located, suggestion
from pinntk.operators.syntax import parse
from pinntk.study.coordinates import listed_domain
from pinntk.study.messages import first_fault, toml_fault
from pinntk.study.schema import Study, undumped
from pinntk.util import limits
from pinntk.util.text_files import decoded

Source = Study | Mapping[str, Any] | str | os.PathLike[str]

_FILE_KEYS = ("points", "table", "polygon", "mesh")
_READ_KEYS = ("columns", "commas", "gaps", "units", "vertices", "faces")
_OWN_JOBS = (
    "For {what}, call pinntk.diagnose({given}), whose result has the finite kernel's spectrum in "
    'result["spectra"]["finite"], or pinntk.cure({given})'
)
_ENDLESS_KEY = re.compile(r"(?:\.[\w-]+){50}")
_QUOTED_TERM = re.compile(
    r"""\s*terms\.("(?:[^"\\]|\\.)*"|'[^']*')(\.[\w.-]+)\s*=(.*)""", re.DOTALL
)


def examples() -> dict[str, str]:
    """The text of each built-in study, by name. The first line of a text describes its study.

    Example:
        >>> import pinntk
        >>> "convection" in pinntk.examples()
        True
    """
    files = sorted((importlib.resources.files("pinntk.study") / "examples").iterdir(), key=str)
    return {
        f.name.removesuffix(".toml"): f.read_text("utf-8")
        for f in files
        if f.name.endswith(".toml")
    }


def load_study(source: Source, overrides: Mapping[str, Any] | None = None) -> Study:
    """Reads and checks a study, with its data files.

    Args:
        source: A path, an example's name, a dict or a `Study`. Data files are sought beside the
            study's file, or in the working folder if it has none.
        overrides: New values for some of its keys, which are dotted.

    Example:
        >>> import pinntk
        >>> pinntk.load_study("convection", {"network.width": 512}).network.width
        512
    """
    return validated(*tables_of(source, overrides))


def load_parsed(source: Source, overrides: Mapping[str, Any] | None = None) -> Study:
    """Loads a study, and refuses a formula's bad syntax before anything imports JAX."""
    table, folder = tables_of(source, overrides)
    for place, given in _formulas(table):
        for text in given if isinstance(given, list) else [given]:
            if isinstance(text, str) and not names_a_file(text):
                with located(place):
                    parse(text)
    return validated(table, folder)


def require_source(source: Any) -> None:
    """Refuses an object that cannot be a study, and says which call takes it."""
    if isinstance(source, Study | Mapping | str | os.PathLike):
        return
    kind = type(source).__name__
    packages = {base.__module__.partition(".")[0] for base in type(source).__mro__}
    if "deepxde" in packages:
        advice = _OWN_JOBS.format(what="a compiled DeepXDE model", given="model")
    elif "pinntk" in packages and kind == "Residuals":
        advice = _OWN_JOBS.format(what="Residuals", given="residuals, model")
    else:
        advice = (
            "A network of your own goes beside a study that states its loss, as in "
            "pinntk.analyse(study, model=model), pinntk.diagnose(study, model) or "
            "pinntk.cure(study, model=model). pinntk.Residuals states a loss by your own functions"
        )
    raise InputError(
        f"study: expected a file, an example's name, a dict or a Study, not {kind}. {advice}"
    )


def require_toml(names: Iterable[str]) -> None:
    """Refuses any of these study files that is not valid TOML."""
    for name in filter(os.path.isfile, names):  # a pipe can be read only once
        _read(name)


def _formulas(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    def entries(given: Any) -> Any:
        return given.items() if isinstance(given, Mapping) else ()

    for key in ("domain", "define", "exact", "ansatz"):
        yield from ((f"{key}.{name}", given) for name, given in entries(table.get(key)))
    for name, shape in entries(table.get("shapes")):
        yield from (
            (f"shapes.{name}.{k}", v) for k, v in entries(shape) if k in ("inside", "radius")
        )
    for name, term in entries(table.get("terms")):
        for key, given in entries(term):
            if key in ("equation", "match", "on", "weight"):
                yield f"terms.{name}.{key}", given


def tables_of(
    source: Source, overrides: Mapping[str, Any] | None, folder: Path = Path()
) -> tuple[dict[str, Any], Path]:
    """A study's tables as stated, and the folder of its data files: for a dict, `folder`."""
    require_source(source)
    if isinstance(source, Study | Mapping):
        table = undumped(_plain(source))
        folder = source.folder if isinstance(source, Study) else folder
    else:
        table, folder = _read(os.fspath(source))
    for key, value in (overrides or {}).items():
        with located(key):
            _override(table, key.split("."), _plain(value), folder)
    return table, folder


def validated(table: dict[str, Any], folder: Path) -> Study:
    """The study that `table` states, with its data files read from `folder`."""
    try:
        return Study.model_validate(table, context={"folder": folder})
    except pydantic.ValidationError as error:
        causes = [fault.get("ctx", {}).get("error") for fault in error.errors()]
        excerpts = [excerpt for cause in causes for excerpt in getattr(cause, "excerpts", ())]
        raise InputError(first_fault(error)).quoting(*excerpts) from None


def parse_override(text: str) -> tuple[str, Any]:
    """The key and the value of KEY=VALUE.

    The value is TOML, `null` for no value, or else a bare string. A term's name may be quoted as
    in TOML, and must be if it has an equals sign.
    """
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set: expected KEY=VALUE, such as network.width=512, not {text!r}")
    if quoted := _QUOTED_TERM.fullmatch(text):
        name, rest, value = quoted.groups()
        key = f"terms.{_value(name)}{rest}"
    return key.strip(), _value(value)


def _value(text: str) -> Any:
    if text.strip() == "null":
        return None
    try:
        return _toml(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def _override(table: Any, path: list[str], value: Any, folder: Path) -> None:
    """Sets the value under a dotted key, which is given as its `path`."""
    if path[0] == "terms" and (name := ".".join(path[1:-1])) in table.get("terms", {}):
        path = ["terms", name, path[-1]]  # a term's name may have dots
    *parents, last = path
    if parents == ["domain"] and isinstance(table.get("domain"), Mapping):
        table["domain"] = listed_domain(table["domain"]) | listed_domain({last: value})
        return
    for depth, parent in enumerate(parents):
        # A new name is harmless, but a misspelt one would leave the study as it was.
        if path[:depth] == ["terms"] and last not in ("equation", "periodic"):
            _require_no_slip(parent, table, "has no term")
        if parent in _FILE_KEYS and last in DataTable.model_fields:
            if isinstance(table.get(parent), str):
                table[parent] = {"file": table[parent]}
            elif isinstance(table.get(parent), dict) and table[parent].get("file"):
                for read in _READ_KEYS:  # so that it is read anew
                    table[parent].pop(read, None)
        table = _within(table, parent, path[0] == "training")
    if isinstance(table, list):
        raise InputError("name a stage by its number and then a key, as in training.then.0.steps")
    if parents == ["define"]:
        _require_no_slip(last, table, "defines no")
    named = last in (*_FILE_KEYS, "file") and parents[1:]
    is_reference = parents == ["exact"] and names_a_file(value)
    if is_reference or (named and isinstance(value, str | os.PathLike)):
        value = _beside_or_here(value, folder)
    table[last] = value


def _within(table: Any, key: str, of_training: bool) -> Any:
    """The table under `key`. In `[training]` that may be a stage's number, or a method's switch."""
    if isinstance(table, list):
        if key not in map(str, range(len(table) + 1)):
            raise InputError(f"expected a stage's number from 0 to {len(table)}, not {key!r}")
        if int(key) == len(table):
            table.append({})
        inner = table[int(key)]
    elif of_training and key == "then":
        given = table.get(key, [])
        table[key] = [*map(_plain, given if isinstance(given, list | tuple) else [given])]
        return table[key]
    elif of_training and isinstance(table.get(key), bool | None):
        inner = table[key] = {}
    else:
        inner = table.setdefault(key, {})
    if not isinstance(inner, dict):
        raise InputError(f"{key} is not a table")
    return inner


def _require_no_slip(name: str, table: Mapping[str, Any], lack: str) -> None:
    if name not in table and (hint := suggestion(name, table)):
        raise InputError(f"the study {lack} {name!r}{hint}")


def _beside_or_here(name: str | os.PathLike[str], folder: Path) -> str | os.PathLike[str]:
    """The path of a file that an override names, beside the study or in the working folder."""
    here, beside = os.path.abspath(name), os.path.abspath(folder / name)
    if not os.path.isfile(here):
        return name
    if not os.path.isfile(beside):
        return here
    if not os.path.samefile(here, beside):
        raise InputError(f"{os.fspath(name)} could be {beside} or {here}; give its whole path")
    return name


def _read(name: str) -> tuple[dict[str, Any], Path]:
    """The study's tables, and its folder."""
    path = Path(name)
    built_in = examples()
    if name in built_in and not path.is_file():
        return {"title": name} | tomllib.loads(built_in[name]), Path()
    try:
        with path.open("rb") as file:
            data = file.read(limits.STUDY_BYTES + 1)
        if len(data) > limits.STUDY_BYTES:
            raise InputError(f"{name}: a study file may have at most {limits.STUDY_BYTES:,} bytes")
    except FileNotFoundError:
        hint = suggestion(name, built_in) or f"; the examples are {', '.join(built_in)}"
        raise InputError(f"{name}: no such file or built-in example{hint}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    text = decoded(data)
    if "\0" in text:
        raise InputError(f"{name}: it is not text, or is UTF-16 without its byte-order mark")
    with located(name):
        try:
            return {"title": path.stem} | _toml(text), path.parent.absolute()
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"it is not valid TOML: {toml_fault(error, text)}") from None


def _toml(text: str) -> dict[str, Any]:
    try:
        if _ENDLESS_KEY.search(text):  # which costs tomllib quadratic time and memory
            raise RecursionError
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("its lists or tables are nested too deeply") from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:
        raise InputError("a number in it has too many digits") from None


def _plain(value: Any) -> Any:
    """Nested dicts of the keys that were given, which can be changed without touching `value`."""
    if isinstance(value, pydantic.BaseModel):
        value = {
            key: item for key, item in value if key in value.model_fields_set and item is not None
        }
    return (
        {key: _plain(item) for key, item in value.items()} if isinstance(value, Mapping) else value
    )
