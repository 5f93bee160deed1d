"""The values that a sweep varies, as text and back, and the other cells of its table."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pinntk.errors import InputError

BAND_EDGES = (1e-2, 1e-4, 1e-6, 1e-8)  # rates, as shares of the largest
BANDS = (*(f"target_above_{edge:.0e}".replace("-0", "-") for edge in BAND_EDGES), "target_below")
# The figures of a variant of a comparison that are both in its entry and in its row.
VARIANT_FIGURES = (
    *("score", "score_low", "score_high", "parameter_count", "step_cost"),
    *("ranking_at_equal_work", "steps_at_equal_work"),
    *("score_at_equal_work", "score_at_equal_work_low", "score_at_equal_work_high"),
    *("eigenvalues_of", "effective_rank", "effective_rank_is_lower_bound"),
    *("condition_number", "condition_number_is_lower_bound"),
)
_EXAMPLE = "such as network.width=64,256"


def split_options(texts: Iterable[str]) -> dict[str, list[str]]:
    """The key and the values' texts of each KEY=A,B,…. Commas in brackets or quotes stay."""
    varied: dict[str, list[str]] = {}
    for text in texts:
        key, equals, listed = (part.strip() for part in text.partition("="))
        if not key or not equals:
            raise InputError(f"--vary: expected KEY=A,B,…, {_EXAMPLE}, not {text!r}")
        if key in varied:
            raise InputError(f"--vary {key}: it is given twice; list all its values in one place")
        varied[key] = _split(key, listed)
        if "" in varied[key]:
            raise InputError(f"--vary {key}: a value is empty in {listed!r}")
    return varied


def _split(key: str, text: str) -> list[str]:
    parts = [""]
    depth = 0  # of brackets
    quote = ""  # the mark that is open
    for letter in text:
        if quote:
            if letter == quote and not parts[-1].endswith("\\"):
                quote = ""
        elif letter in "\"'" and parts[-1].rstrip()[-1:] in "[{,=":  # not the prime of u'
            quote = letter
        elif letter == "," and not depth:
            parts.append("")
            continue
        elif letter in "([{":
            depth += 1
        elif letter in ")]}":
            depth -= 1
        parts[-1] += letter
    if depth or quote:
        raise InputError(f"--vary {key}: a bracket or a quote has no partner in {text!r}")
    return [part.strip() for part in parts]


def cell(value: Any) -> Any:
    """JSON data as one cell of a table: a list or a table becomes its JSON text."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def label(values: Mapping[str, Any], equals: str = " = ") -> str:
    """A variant's name. A key is cut to its last part unless another ends the same way."""
    ends = [key.rpartition(".")[2] for key in values]
    parts = []
    for (key, value), end in zip(values.items(), ends, strict=True):
        name = end if ends.count(end) == 1 else key
        obvious = key in ("study", "model") or end in ("activation", "architecture", "optimizer")
        parts.append(str(cell(value)) if obvious else f"{name}{equals}{cell(value)}")
    return ", ".join(parts) or "as stated"


def total(losses: Mapping[str, Any], stop: int) -> float | None:
    """The sum of the terms' losses at the measurement numbered `stop`, if all are finite."""
    values = [curve[stop] for curve in losses.values()]
    return None if None in values else sum(values)
