"""One array, as numpy.save writes it."""

import numpy as np

from pinntk.data.cells import as_numbers
from pinntk.data.columns import from_memory, named_columns, require_size
from pinntk.data.formats.source import Content, Source
from pinntk.errors import InputError


def read(source: Source) -> Content:
    """The columns of the array in a .npy file."""
    source.refuse("sheet", "axes", "parameters")
    try:
        array: np.ndarray = np.lib.format.open_memmap(source.path, mode="r")
    except (ValueError, EOFError, OverflowError):
        raise InputError(
            "it is cut short, or it is not an array of numbers as numpy.save writes one"
        ) from None
    return from_array(array, source)


def from_array(array: np.ndarray, source: Source) -> Content:
    """The columns of an array that has named fields, or else a row for each point."""
    if array.dtype.names:
        columns = from_memory(array)
        return Content(dict(zip(source.renamed([*columns]), columns.values(), strict=True)))
    headers = source.renamed(source.names or source.coordinates)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or array.shape[1] != len(headers):
        raise InputError(
            f"expected a row for each point and the columns {', '.join(headers)}, but its shape is "
            f'{array.shape}; other columns are named as in {{file = "{source.path.name}", names = '
            f'["{source.coordinates[0]}", "measured"]}}'
        )
    require_size(*array.shape)
    numbers = (as_numbers(column, lambda row: f"row {row + 1}") for column in array.T)
    return Content(named_columns(zip(headers, numbers, strict=True)))
