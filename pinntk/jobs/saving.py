"""The folder of an analysis while it runs."""

from pathlib import Path

from pinntk.results import folders
from pinntk.results.files import Stored
from pinntk.results.record import Record
from pinntk.studies import identity
from pinntk.studies.setup import Setup


class Saving:
    """Its `setup` keeps checkpoints in `folder`, apart from those of any other analysis."""

    def __init__(self, setup: Setup, folder: Path, in_full: bool) -> None:
        _ = setup.problem  # first, so that a study at fault leaves no empty folder behind
        self.folder = folders.output_folder(folder)
        self.key = identity.digest([setup.has_network and identity.of_training(setup), in_full])[0]
        self.setup = setup.saving_in(self.folder / folders.CHECKPOINTS / self.key)

    def keep(self, record: Record) -> None:
        """An earlier result's report goes, since it is no longer that of the folder."""
        folders.output_folder(self.folder)
        Stored.of(record).write_data(self.folder)
        (self.folder / "report.html").unlink(missing_ok=True)

    def finish(self, record: Record) -> None:
        """A run that could not be diagnosed need not be trained again for another try."""
        if record.diagnosis:
            folders.drop_checkpoints(self.folder, self.key)
