"""The folder of a result. Every job and command writes through it, and loses nothing by that.

- A result is written as a whole or not at all; see `transaction`.
- It replaces only an earlier stage of the same run; see `succession`. Any other result is first
  moved to a subfolder `earlier-N`, and so is one of which a file was edited by hand.
- A file that pinntk did not write is never touched; see `manifest` and `unlisted`.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from pinntk.errors import InputError
from pinntk.results import disk, earlier, files, names, unlisted
from pinntk.results.files import Stored
from pinntk.results.manifest import Manifest
from pinntk.results.record import NUMERICS
from pinntk.results.succession import Relation, relation
from pinntk.results.transaction import Transaction

Place = str | os.PathLike[str]
Digests = dict[str, str | None]  # by the file's name

_FREELY_EDITED = (names.CURED, names.TABLE)  # still the result's, even if no longer recognised


class RunFolder:
    """The folder in which one command keeps its result. `RunFolder(None)` keeps nothing.

    `inputs` are the files that the command reads. One that belongs to the folder's earlier result,
    such as a cured.toml, stays where it is, and that result takes a copy along.
    """

    def __init__(self, path: Place | None, inputs: Iterable[Path] = ()) -> None:
        self.path = None if path is None else Path(path)
        self._inputs = {os.path.realpath(one) for one in inputs}
        self._written: str | None = None  # the digest of the summary that was last written here
        self._seen: dict[str, Any] | None = None  # the summary that was last read

    @property
    def _folder(self) -> Path:
        assert self.path is not None
        return self.path

    def prepare(self, needed: Collection[str] = names.RUN_FILES) -> None:
        """Makes sure, before any computing, that files of these names can be written here."""
        if self.path is None:
            return
        self._make_ready()
        try:
            self._result_files(needed)
        except (InputError, FileNotFoundError):  # perhaps only since another command is writing
            if not self._has_been_locked():
                raise
            with self._locked():
                self._result_files(needed)

    def checkpoints(self, key: str) -> Path | None:
        """The folder for the checkpoints of the run that `key` stands for."""
        return None if self.path is None else self.path / names.CHECKPOINTS / key

    def drop_checkpoints(self, key: str) -> None:
        """Deletes the checkpoints of one run. Those of other, interrupted runs stay."""
        if place := self.checkpoints(key):
            shutil.rmtree(place, ignore_errors=True)
            with contextlib.suppress(OSError):  # unless it is empty
                place.parent.rmdir()

    def read(self) -> Stored:
        """The folder's result. A change that is under way is waited for, or undone if it died."""
        if not Transaction(self._folder).is_under_way:
            try:
                return self._read()
            except InputError:
                if not self._has_been_locked():
                    raise
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # a folder that cannot be written is read as it is
                stack.enter_context(self._locked())
            return self._read()

    def write(
        self, result: Stored, *, final: bool, extra: Callable[[], Mapping[str, str]] = dict
    ) -> None:
        """Makes `result` the folder's result, with the further files that `extra` gives by name.

        A result that is not `final` is a stage that the command will improve on. It is dropped if
        the folder holds a later stage already, or if another command has taken the folder over.
        """
        if self.path is None:
            return
        texts = extra()
        needed = [*files.names_of(result), *texts]
        self.prepare(needed)
        with self._locked():
            listed = self._result_files(needed)
            present = self._digests(listed)
            stored = self._stored()
            is_own = self._written is not None and self._written == present.get(names.SUMMARY)
            standing = Relation.ahead if is_own else _relation(result, stored)
            is_taken_over = self._written is not None and standing is Relation.different
            if not final and (is_taken_over or standing in (Relation.equal, Relation.behind)):
                return

            outdated = [name for name in listed if name in (*needed, names.REPORT)]
            is_edited = any(listed[name] != present[name] for name in outdated)
            is_read = not is_own and any(self._is_input(name) for name in outdated)
            with Transaction(self._folder).opened() as change:
                files.write(change.new, result)
                for name, text in texts.items():
                    disk.write_text(change.new / name, text)
                if _supersedes(standing, listed) and not (is_edited or is_read):
                    placed = self._commit(change, listed, needed, [], outdated)
                else:
                    set_aside, discarded = self._stage_earlier(change, listed, needed)
                    set_aside += self._stage_earlier_runs(change, stored, result)
                    placed = self._commit(change, listed, needed, set_aside, discarded)
            self._written = placed[names.SUMMARY]

    def add(self, contents: Mapping[str, bytes]) -> None:
        """Adds files to the folder's result, such as its report and its figures.

        Call `read` first. It is an error if another command has replaced the result since then.
        """
        self.prepare(contents)
        with self._locked():
            if files.read_summary(self._folder) != self._seen:
                raise InputError(f"{self._folder}: another command has just replaced its result")
            listed = self._result_files(contents)
            present = self._digests(name for name in listed if name in contents)
            with Transaction(self._folder).opened() as change:
                for name, content in contents.items():
                    (change.new / name).parent.mkdir(exist_ok=True)
                    disk.write_bytes(change.new / name, content)
                drawn = {name: disk.digest(change.new / name) for name in present}
                edited = [n for n in present if present[n] not in (listed[n], drawn[n])]
                discarded = [name for name in present if name not in edited]
                self._commit(change, listed, contents, edited, discarded)

    def require_own_output(self, name: str) -> None:
        """Refuses a file of this name, unless it is an earlier output that is still as written."""
        path = self._folder / name
        if not os.path.lexists(path):
            return
        known = Manifest.read(self._folder).outputs.get(name, [])
        if not disk.is_plain_file(path):
            raise _not_ours(path)
        if not path.stat().st_size or disk.digest(path) in known:
            return
        if known:
            raise InputError(
                f"{path}: it was changed after pinntk wrote it; move it, or write elsewhere"
            )
        if name in Manifest.read(self._folder).result:
            raise InputError(f"{path}: it belongs to the result in its folder; write elsewhere")
        if not unlisted.is_kernel_matrix(path):
            raise _not_ours(path)

    @contextlib.contextmanager
    def output(self, name: str) -> Iterator[BinaryIO]:
        """A single file that belongs to no result, such as that of `evaluate` or `kernel`."""
        self._make_ready()
        path = self._folder / name
        with disk.draft_of(path) as draft:
            with disk.created(draft) as file:
                yield file
            digest = disk.digest(draft)
            if disk.is_plain_file(path) and disk.digest(path) == digest:
                return
            self.require_own_output(name)  # first without the lock, whose file would stay behind
            with self._locked():
                self.require_own_output(name)
                manifest = Manifest.read(self._folder)
                before = [disk.digest(path)] if path.exists() else []
                manifest.outputs[name] = [*before, digest]
                manifest.write(self._folder)
                draft.replace(path)

    def _make_ready(self) -> None:
        """Makes the folder, tries writing in it, and settles what a killed command has left."""
        folder = self._folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot make this folder: {error.strerror}") from None
        try:
            with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
                trial.write(b"0")
        except OSError as error:
            raise InputError(f"{folder}: this folder cannot be written: {error.strerror}") from None
        if Transaction(folder).is_under_way:
            with filelock.FileLock(folder / names.LOCK):
                Transaction(folder).settle()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Keeps other commands out. The system releases the lock of a process that dies."""
        with filelock.FileLock(self._folder / names.LOCK):
            Transaction(self._folder).settle()
            yield

    def _has_been_locked(self) -> bool:
        return (self._folder / names.LOCK).exists()

    def _read(self) -> Stored:
        found = files.read(self._folder)
        self._seen = found.summary
        return found

    def _stored(self) -> Stored | None:
        try:
            return files.read(self._folder)
        except InputError:
            return None

    def _result_files(self, needed: Collection[str]) -> Digests:
        """The files of the folder's result, with the digests that they had when they were written.

        Raises `InputError` if a file of the user's has one of the `needed` names.
        """
        folder = self._folder
        manifest = Manifest.read(folder)
        listed = manifest.result or dict.fromkeys(unlisted.files_of_result(folder))
        listed = {name: listed[name] for name in listed if disk.is_plain_file(folder / name)}
        for name in needed:
            path = folder / name
            if not os.path.lexists(path):
                continue
            if unlisted.is_ours(path):
                listed.setdefault(name, None)
            elif name not in listed and name in manifest.outputs:
                raise InputError(
                    f"{path}: it is the output of another command; move it, or write elsewhere"
                )
            elif name not in listed:
                raise _not_ours(path)
            elif name not in _FREELY_EDITED and disk.digest(path) != listed[name]:
                raise _not_ours(path)  # the user has put a file of their own in its place
        return listed

    def _digests(self, listed: Iterable[str]) -> dict[str, str]:
        return {name: disk.digest(self._folder / name) for name in listed}

    def _is_input(self, name: str) -> bool:
        return os.path.realpath(self._folder / name) in self._inputs

    def _stage_earlier(
        self, change: Transaction, listed: Digests, needed: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """Prepares the earlier result's subfolder.

        Returns the files to move there, and those to discard since it has a copy of them.
        """
        folder = self._folder
        empty = [name for name in listed if not (folder / name).stat().st_size]
        kept = {name: digest for name, digest in listed.items() if name not in empty}
        if not kept:
            return [], empty
        if folder.absolute().parent.name == names.RUNS and names.RUN_KEY.fullmatch(folder.name):
            raise InputError(f"{folder}: it holds a run that its sweep relies on; write elsewhere")
        change.earlier.mkdir()
        Manifest(result=kept).write(change.earlier)
        set_aside, discarded = [], empty
        for name in kept:
            stays = self._is_input(name) and name not in needed
            if name == names.CURED:
                content = earlier.study_from_subfolder(folder / name)
            elif stays:
                content = (folder / name).read_bytes()
            else:
                set_aside.append(name)
                continue
            (change.earlier / name).parent.mkdir(exist_ok=True)
            disk.write_bytes(change.earlier / name, content)
            if not stays:
                discarded.append(name)
        return set_aside, discarded

    def _stage_earlier_runs(
        self, change: Transaction, stored: Stored | None, result: Stored
    ) -> list[str]:
        """Sees to it that an earlier table takes its runs along. Returns the runs to move.

        Runs that a new table could reuse stay, and the earlier table gets copies of them.
        """
        runs = self._folder / names.RUNS
        if stored is None or not files.is_table(stored.summary) or not runs.is_dir():
            return []
        present = {path.name for path in runs.iterdir() if names.RUN_KEY.fullmatch(path.name)}
        is_table = files.is_table(result.summary)
        if not is_table and not runs.is_symlink():
            return [f"{names.RUNS}/{key}" for key in sorted(present)]
        unused = present.difference(files.run_keys(result.summary) if is_table else ())
        stale = set() if runs.is_symlink() else {key for key in unused if _is_stale(runs / key)}
        for key in present.intersection(files.run_keys(stored.summary)) - stale:
            earlier.copy_run(runs / key, change.earlier / names.RUNS / key)
        return [f"{names.RUNS}/{key}" for key in sorted(stale)]

    def _commit(
        self,
        change: Transaction,
        listed: Digests,
        new: Iterable[str],
        set_aside: list[str],
        discarded: list[str],
    ) -> dict[str, str]:
        """Makes the change, with a new manifest. Returns the digests of the `new` files."""
        placed = {name: disk.digest(change.new / name) for name in new}
        staying = {name: listed[name] for name in listed.keys() - {*set_aside, *discarded}}
        outputs = Manifest.read(self._folder).outputs
        result = dict(sorted({**staying, **placed}.items()))
        Manifest(result=result, outputs=outputs).write(change.new)
        change.commit(placed, set_aside, discarded)
        return placed


def _is_stale(run: Path) -> bool:
    """Whether a run was computed by earlier numerical methods, so that no sweep reuses it."""
    try:
        return bool(files.read_summary(run).get("numerics", 1) < NUMERICS)
    except InputError:
        return False


def _supersedes(standing: Relation, listed: Digests) -> bool:
    """Whether the stored result may go. An earlier stage may not if figures were drawn from it."""
    if standing is Relation.ahead:
        return not any(names.FIGURE.fullmatch(name) for name in listed)
    return standing is Relation.equal


def _relation(new: Stored, stored: Stored | None) -> Relation:
    try:
        return Relation.different if stored is None else relation(new, stored)
    except (KeyError, TypeError, AttributeError):  # the stored summary was edited by hand
        return Relation.different


def _not_ours(path: Path) -> InputError:
    return InputError(f"{path}: pinntk did not write this file; move it, or write elsewhere")
