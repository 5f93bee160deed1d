"""The list of what pinntk wrote in a folder, by which its files are told from the user's."""

from pathlib import Path
from typing import Self

import pydantic

from pinntk.results import disk, names


class Manifest(pydantic.BaseModel):
    """The files that pinntk wrote in a folder, with the SHA-256 that each had then.

    `result` has the files of the folder's result. A digest of None is that of a file from before
    the folder had a manifest, which may have been edited since. `outputs` has the single files
    of `evaluate` and `kernel`. An output is listed before it takes its place, so it has two
    digests: those of its last two contents.
    """

    format: int = 1
    result: dict[names.Name, str | None] = {}
    outputs: dict[str, list[str]] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The folder's manifest. One that is absent or damaged lists nothing."""
        try:
            return cls.model_validate_json((folder / names.MANIFEST).read_bytes())
        except (FileNotFoundError, pydantic.ValidationError):
            return cls()

    def write(self, folder: Path) -> None:
        disk.write_text(folder / names.MANIFEST, self.model_dump_json(indent=1) + "\n")
