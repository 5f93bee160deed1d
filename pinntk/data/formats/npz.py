"""Named arrays, as numpy.savez writes them."""

import numpy as np

from pinntk.data.columns import NO_ARRAY
from pinntk.data.formats.grids import Variables, from_variables
from pinntk.data.formats.source import Content, Source, read_as, require_unpacked


def read(source: Source) -> Content:
    """The columns that the arrays in a .npz file make."""
    variables: Variables = {}
    with (
        read_as("an archive as numpy.savez writes one"),
        source.path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        require_unpacked(source.path)
        for name in archive.files:
            try:
                variables[name] = np.asarray(archive[name])
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                variables[name] = NO_ARRAY
    return from_variables(variables, source)
