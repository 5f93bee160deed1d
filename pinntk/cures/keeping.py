"""The folder of a cure: the cured study, and the result of its run."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pinntk.results import folders
from pinntk.results.files import Stored
from pinntk.results.record import Record
from pinntk.studies.writing import Draft

_NO_FILE = "The study has Python functions, so no cured.toml was written. Pass `cure.overrides`."


@dataclasses.dataclass
class Keeper:
    """`draft` and `overrides` are the user's."""

    draft: Draft
    overrides: Mapping[str, Any]
    folder: Path

    def __call__(self, record: Record, overrides: Mapping[str, Any]) -> Record:
        text = self.draft.text([self.overrides, overrides], self.folder)
        record = record.adding(notes=[_NO_FILE] * (text is None))
        folders.output_folder(self.folder, [*folders.RUN_FILES, folders.CURED])
        (self.folder / "report.html").unlink(missing_ok=True)
        if text is None:
            (self.folder / folders.CURED).unlink(missing_ok=True)
        else:
            folders.write_text(self.folder / folders.CURED, _heading(record) + text)
        Stored.of(record).write_data(self.folder)
        return record


def _heading(record: Record) -> str:
    options = [f"--seed {record.seed}"] * bool(record.seed)
    options += ["--precision float32"] * (record.precision == "float32")
    options += ["your --model"] * bool(getattr(record, "own_model", False))
    more = f" Run it with {' and '.join(options)}." if options else ""
    return f"{folders.CURED_MARK} The next cure in this folder replaces it.{more}\n"
