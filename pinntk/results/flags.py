"""A study's overrides as the `--set` flags of a command line."""

import re
import shlex
import tomllib
from collections.abc import Mapping
from typing import Any

import tomlkit

from pinntk.results.record import plain

_KEY_OF_A_TERM = re.compile(r"terms\.(.+)\.(weight|points|batch)", re.DOTALL)
_PLAIN_NAME = re.compile(r"[\w .-]+")


def set_flags(overrides: Mapping[str, Any]) -> str:
    """Flags that a POSIX shell and `parse_override` turn back into `overrides`."""
    pairs = (f"{_key(key)}={_value(plain(value))}" for key, value in overrides.items())
    return " ".join(f"--set {shlex.quote(pair)}" for pair in pairs)


def _key(key: str) -> str:
    of_a_term = _KEY_OF_A_TERM.fullmatch(key)
    if not of_a_term or _PLAIN_NAME.fullmatch(of_a_term[1]):
        return key
    return f"terms.{_toml(of_a_term[1])}.{of_a_term[2]}"


def _value(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, str) and _needs_no_quotes(value):
        return value
    return _toml(value)


def _needs_no_quotes(text: str) -> bool:
    """Whether the bare text is read as this string, and not as a number, a list or no value."""
    if text == "null" or text != text.strip() or not text.isprintable():
        return False
    try:
        tomllib.loads(f"value = {text}")
    except tomllib.TOMLDecodeError:
        return True
    return False


def _toml(value: Any) -> str:
    """A value as one line of TOML."""
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dict):
        stated = {key: item for key, item in value.items() if item is not None}
        pairs = (f"{tomlkit.key(key).as_string()} = {_toml(item)}" for key, item in stated.items())
        return f"{{{', '.join(pairs)}}}"
    return tomlkit.item(value).as_string()
