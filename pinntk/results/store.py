"""Finished runs, each in a folder that is named by its key and appears whole or not at all."""

import shutil
import uuid
from pathlib import Path

from pinntk.errors import InputError
from pinntk.results import files, folders
from pinntk.results.record import Record


class Store:
    """The runs of the sweep in `folder`, or in memory without one.

    It needs no lock: two writers of one key have the same result, and the first rename wins.
    """

    def __init__(self, folder: Path | None) -> None:
        self.runs = folder and folder.absolute() / "runs"
        self._memory: dict[str, Record] = {}

    def get(self, key: str) -> Record | None:
        """None for a run that is absent or damaged."""
        if self.runs is None:
            return self._memory.get(key)
        try:
            return files.read_record(self.runs / key, files.read_summary(self.runs / key))
        except InputError:
            return None

    def put(self, key: str, result: Record) -> None:
        if self.runs is None:
            self._memory[key] = result
            return
        draft, place = self.runs / f".{uuid.uuid4().hex}.partial", self.runs / key
        try:
            draft.mkdir(parents=True)
            files.Stored.of(result).write_data(draft)
            if place.exists() and self.get(key) is None:
                # Set aside, not deleted: someone may have kept files of their own in it.
                place.rename(place.with_name(f"{key}.damaged-{uuid.uuid4().hex[:8]}"))
            draft.rename(place)
        except OSError as error:
            if self.get(key) is None:
                raise OSError(error.errno, error.strerror, str(place)) from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        folders.drop_checkpoints(self.runs.parent, key)

    def require_writable(self) -> None:
        if self.runs:
            folders.output_folder(self.runs.parent, folders.TABLE_FILES)
            folders.output_folder(self.runs, ())
