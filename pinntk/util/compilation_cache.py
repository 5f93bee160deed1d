"""JAX's cache of compiled code on the disk, since compiling is most of a small job."""

import contextlib
import os
from pathlib import Path

MOST_BYTES = 100_000_000


def configure() -> None:
    """Set the cache's environment variables, which JAX reads on import. The user's own stand."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:  # their folder may serve other programs too
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "pinntk"
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MOST_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    folder = os.environ["JAX_COMPILATION_CACHE_DIR"]
    if folder and os.environ.get("JAX_COMPILATION_CACHE_MAX_SIZE", "-1") != "-1":
        with contextlib.suppress(OSError):  # JAX warns of a folder that cannot be written
            _date_entries(Path(folder))


def _date_entries(folder: Path) -> None:
    """Give each entry a file for its last use. Under a size limit, JAX stores nothing without it.

    Entries that were written without a limit lack one. An empty file makes them the first to go.
    """
    names = set(os.listdir(folder))
    for name in {n.removesuffix("cache") + "atime" for n in names if n.endswith("-cache")} - names:
        (folder / name).touch()
