"""The study that a cure arrives at, as the text of cured.toml."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pinntk.results.files import CURED_HEADING
from pinntk.results.record import Record
from pinntk.study.write import Draft

NO_FILE = "The study has Python functions, so no cured.toml was written. Pass `cure.overrides`."


@dataclasses.dataclass(frozen=True)
class CuredStudy:
    """The user's study with the user's own `overrides`, for a file in `folder`."""

    draft: Draft
    overrides: Mapping[str, Any]
    folder: Path

    def text(self, record: Record, changes: Mapping[str, Any]) -> str | None:
        """The study with the cure's `changes`, or None if it holds Python functions."""
        text = self.draft.text([self.overrides, changes], self.folder)
        return None if text is None else _heading(record) + text


def _heading(record: Record) -> str:
    options = []
    if record.seed:
        options.append(f"--seed {record.seed}")
    if record.precision == "float32":
        options.append("--precision float32")
    if getattr(record, "own_model", False):
        options.append("your --model")
    if not options:
        return f"{CURED_HEADING}\n"
    return f"{CURED_HEADING} Run it with {' and '.join(options)}.\n"
