"""The formats of data files. Each has a function from a `Source` to its `Content`."""

from pinntk.data.formats.source import Content, Source
from pinntk.errors import InputError, suggestion
from pinntk.util import limits
from pinntk.util.settings import Catalogue

FORMATS = Catalogue(
    __name__,
    {
        **dict.fromkeys([".csv", ".tsv", ".txt", ".dat"], "text:read"),
        **dict.fromkeys([".gz", ".tgz", ".bz2", ".xz", ".zip"], "compressed:read"),
        ".npy": "npy:read",
        ".npz": "npz:read",
        ".mat": "matlab:read",
        **dict.fromkeys([".xlsx", ".xlsm"], "excel:read"),
    },
)


def names_a_file(value: object) -> bool:
    """Whether `value` is text that ends as a data file's name does, and as no formula can."""
    return isinstance(value, str) and value.lower().endswith(tuple(FORMATS))


def read(source: Source) -> Content:
    """The content of a data file, by its name's ending. One with an unknown ending is text."""
    path = source.path
    try:
        if not path.is_file():
            others = path.parent.iterdir() if path.parent.is_dir() and not path.exists() else ()
            hint = suggestion(
                path.name, (p.name for p in others if suggestion(path.stem, [p.stem]))
            )
            raise InputError(f"there is no such file in {path.parent.absolute()}{hint}")
        if path.stat().st_size > limits.DATA_BYTES:
            raise InputError(f"a data file may have at most {limits.DATA_BYTES:,} bytes")
        suffix = path.suffix.lower()
        return FORMATS.load(suffix if suffix in FORMATS else ".txt")(source)
    except OSError as error:
        raise InputError(str(error.strerror)) from None
