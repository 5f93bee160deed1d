"""Writing one file so that it is on the disk whole, or not at all."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np


@contextlib.contextmanager
def errors_about(path: Path) -> Iterator[None]:
    """Makes an `OSError` name `path`, which the user knows, in place of a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextlib.contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`. A file that is left under that name is deleted."""
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with errors_about(path):
            yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def created(path: Path) -> Iterator[BinaryIO]:
    """A new file, whose content is on the disk once the block has ended."""
    with path.open("xb+") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    with draft_of(path) as draft:
        with created(draft) as file:
            yield file
        draft.replace(path)


def write_bytes(path: Path, content: bytes) -> None:
    """Replaces the content of a file in one step."""
    with replacing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def digest(path: Path) -> str:
    """The SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_plain_file(path: Path) -> bool:
    """Whether `path` is a file, and not a link to one."""
    return path.is_file() and not path.is_symlink()
