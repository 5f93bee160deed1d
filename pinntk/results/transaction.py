"""Replacing several files of a folder as one step.

No file system renames several files at once, so the change is journalled. The new files are first
written in a staging folder, which is all that needs room on the disk. A journal then lists the
renames, and they are made, with the manifest's last. Whoever next opens a folder that still has a
journal calls `settle`: the change stands if the manifest was moved, and is undone if it was not.
"""

import contextlib
import errno
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import pydantic

from pinntk.errors import InputError
from pinntk.results import disk, names

_log = logging.getLogger(__name__)


class _Journal(pydantic.BaseModel):
    """The renames of a transaction. `placed` has the new files, with their digests."""

    set_aside: list[names.Name]
    discarded: list[names.Name]
    placed: dict[names.Name, str]


class Transaction:
    """One change of the files in `folder`. Its user holds the folder's lock.

    Files that are written under `new` take the same names in the folder. Those under `earlier`
    end up in a subfolder `earlier-N`, together with the files that are set aside.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._staging = folder / names.STAGING
        self._journal = self._staging / "journal.json"
        self._discarded = self._staging / "discarded"
        self.new = self._staging / "new"
        self.earlier = self._staging / "earlier"

    @property
    def is_under_way(self) -> bool:
        """Whether the folder's files may be partly old and partly new."""
        return self._journal.exists()

    @contextlib.contextmanager
    def opened(self) -> Iterator["Transaction"]:
        """A block that ends without a complete `commit` leaves the folder as it was."""
        with disk.errors_about(self._folder):
            try:
                self.new.mkdir(parents=True)
                yield self
            finally:
                self.settle()

    def commit(
        self, placed: dict[str, str], set_aside: Sequence[str], discarded: Sequence[str]
    ) -> None:
        """Puts the manifest in place, and the files `placed`, which come with their digests."""
        placed = placed | {names.MANIFEST: disk.digest(self.new / names.MANIFEST)}
        discarded = list(discarded)
        if os.path.lexists(self._folder / names.MANIFEST):
            discarded.append(names.MANIFEST)
        journal = _Journal(set_aside=list(set_aside), discarded=discarded, placed=placed)
        disk.write_text(self._journal, journal.model_dump_json())
        # The summary leaves first and comes last, so it never stands beside another run's files.
        for name, away in sorted(self._taken(journal), key=lambda pair: pair[0] != names.SUMMARY):
            _move(self._folder / name, away)
        for name in sorted(
            placed, key=lambda name: (name == names.MANIFEST, name == names.SUMMARY)
        ):
            _move(self.new / name, self._folder / name)

    def settle(self) -> None:
        """Completes or undoes a change that was begun, also by a process that has since died."""
        if self.is_under_way:
            journal = self._read_journal()
            if (self.new / names.MANIFEST).exists():
                self._undo(journal)
            else:
                self._keep_earlier()
            for name in {name.partition("/")[0] for name in [*journal.set_aside, *journal.placed]}:
                if name in (names.FIGURES, names.RUNS):
                    with contextlib.suppress(OSError):  # unless it is empty
                        (self._folder / name).rmdir()
            self._journal.unlink()
        shutil.rmtree(self._staging, ignore_errors=True)

    def _read_journal(self) -> _Journal:
        try:
            return _Journal.model_validate_json(self._journal.read_bytes())
        except pydantic.ValidationError:
            raise InputError(
                f"{self._journal}: it is damaged; the files of the result that was being replaced "
                f"are in {self._staging}"
            ) from None

    def _taken(self, journal: _Journal) -> list[tuple[str, Path]]:
        """Each name that leaves the folder, and where it goes."""
        taken = [(name, self.earlier / name) for name in journal.set_aside]
        return taken + [(name, self._discarded / name) for name in journal.discarded]

    def _undo(self, journal: _Journal) -> None:
        for name, digest in journal.placed.items():
            path = self._folder / name
            was_placed = not (self.new / name).exists() and disk.is_plain_file(path)
            if was_placed and disk.digest(path) == digest:
                _move(path, self.new / name)
        for name, away in sorted(self._taken(journal), key=lambda pair: pair[0] == names.SUMMARY):
            if away.exists() and not os.path.lexists(self._folder / name):
                _move(away, self._folder / name)
        # A file cannot return if the user has put another in its place since.
        if any((self.earlier / name).exists() for name in journal.set_aside):
            self._keep_earlier()

    def _keep_earlier(self) -> None:
        if not self.earlier.exists():
            return
        numbers = [number for number, _ in earlier_folders(self._folder)]
        place = self._folder / f"{names.EARLIER}{max(numbers, default=0) + 1}"
        self.earlier.rename(place)
        if (place / names.SUMMARY).exists():
            _log.warning("The earlier result in %s was moved to %s.", self._folder, place)
        else:
            moved = ", ".join(sorted(path.name for path in place.glob("[!.]*")))
            _log.warning("What may have been edited by hand was moved to %s: %s.", place, moved)


def earlier_folders(folder: Path) -> list[tuple[int, Path]]:
    """The subfolders of results that were moved aside, with their numbers, the latest first."""
    found = []
    for path in folder.glob(f"{names.EARLIER}*"):
        number = path.name.removeprefix(names.EARLIER)
        if number.isdecimal():
            found.append((int(number), path))
    return sorted(found, reverse=True)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.move(source, target)  # figures/ is a link to another file system
