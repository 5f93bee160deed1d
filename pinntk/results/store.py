"""Finished runs, each in a folder that is named by its key and appears whole or not at all."""

import shutil
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

from pinntk.errors import InputError
from pinntk.results import disk, files, names
from pinntk.results.folder import RunFolder
from pinntk.results.manifest import Manifest
from pinntk.results.record import Json, Record
from pinntk.results.transaction import earlier_folders


class Store:
    """The finished runs of a sweep, kept in its `folder`, or in memory if it has none.

    It needs no lock: two writers of one key have the same result, and the first rename wins.
    """

    def __init__(self, folder: Path | None) -> None:
        self.runs = folder and folder.absolute() / names.RUNS
        self._memory: dict[str, Record] = {}

    def get(self, key: str) -> Record | None:
        """The run of this key, or None if it is absent or damaged."""
        if self.runs is None:
            return self._memory.get(key)
        try:
            return files.read_record(self.runs / key, files.read_summary(self.runs / key))
        except InputError:
            return None

    def find(self, key: str) -> Record | None:
        """A run that is stored here, or that a later command has moved aside with its table."""
        found = self.get(key)
        if found is None and self.runs is not None:
            for _, folder in earlier_folders(self.runs.parent):
                found = found or Store(folder).get(key)
        return found

    def put(self, key: str, result: Record) -> None:
        """Stores a finished run, and deletes its checkpoints."""
        if self.runs is None:
            self._memory[key] = result
            return
        draft = self.runs / f".{uuid.uuid4().hex}.partial"
        place = self.runs / key
        try:
            draft.mkdir(parents=True)
            stored = files.Stored.of(result)
            files.write(draft, stored)
            digests = {name: disk.digest(draft / name) for name in files.names_of(stored)}
            Manifest(result={**digests}).write(draft)
            if place.exists() and self.get(key) is None:
                # Set aside, not deleted: someone may have kept files of their own in it.
                place.rename(place.with_name(f"{key}.damaged-{uuid.uuid4().hex[:8]}"))
            draft.rename(place)
        except OSError as error:
            if self.get(key) is None:
                raise OSError(error.errno, error.strerror, str(place)) from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        RunFolder(self.runs.parent).drop_checkpoints(key)

    def take(
        self,
        keys: Iterable[str],
        source: "Store",
        edited: Callable[[Json], Json] = lambda study: study,
    ) -> None:
        """Copies those of these runs from `source` that are lacking here, with studies `edited`."""
        assert self.runs is not None
        for key in filter(names.RUN_KEY.fullmatch, keys):
            # Reading every run of a large sweep again would take long.
            is_here = (self.runs / key).is_dir() if source.runs == self.runs else self.get(key)
            found = None if is_here else source.find(key)
            if found:
                self.put(key, found.changed(study=edited(found.study)))
