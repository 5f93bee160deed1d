"""Trains studies as they are, and then with the first remedy that their diagnosis gives.

    uv run python experiments/remedies.py [STUDY ...]

Without arguments it takes the commands of docs/gallery.md. The error is the true one if the study
has an exact solution. It is the estimate if there is none, or if the plain error would mislead, as
that of a pressure does whose level is free.
"""

import functools
from pathlib import Path
from typing import Any

import cases
import gallery

import pinntk


def _error(result: pinntk.Result) -> Any:
    fields = result["diagnosis"]["fields"].values()
    if result["error"] and not any(field.get("note") for field in fields):
        return result["error"]["relative_l2"]
    return result["diagnosis"]["estimated_error"]


def measure(case: str, paths: dict[str, Path]) -> list[cases.Row]:
    result = pinntk.analyse(paths[case]) if paths else gallery.analysed(case)
    row = {"before": _error(result), "cause": None, "after": None, "remedy": None}
    for first in result["findings"][:1]:
        row |= {"cause": first["cause"], "remedy": first["remedy"]}
        if first["overrides"]:
            study = paths.get(case, result["study"])
            again = pinntk.analyse(
                study, overrides=first["overrides"], precision=result["precision"]
            )
            row["after"] = _error(again)
    return [row]


if __name__ == "__main__":
    parser = cases.parser(__doc__, "remedies")
    parser.add_argument("studies", type=Path, nargs="*")
    given = parser.parse_args()
    paths = {path.stem: path for path in given.studies}
    measuring = functools.partial(measure, paths=paths)
    table = cases.measured(measuring, paths or gallery.COMMANDS, given)
    print(table.to_string(float_format="{:.2g}".format, index=False))
    print("made worse:", ", ".join(table.case[table.after > table.before]) or "none")
