"""What standard error shows of a job's progress, where it is a file or a pipe."""

import io
import logging
import re
import time

import pytest

from pinntk.report import progress
from pinntk.util.progress import track


def wait_for_a_dot(capsys):
    written = ""
    while not written.endswith("."):
        time.sleep(0.001)
        written += capsys.readouterr().err
    return written


def test_each_stage_is_named_once_and_dots_follow_while_nothing_else_is_said(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_TICK", 0.01)
    with progress.shown():
        assert wait_for_a_dot(capsys).startswith("Working .")
        assert list(track([1, 2], "Training")) == list(track([1, 2], "Training")) == [1, 2]
        written = capsys.readouterr().err + wait_for_a_dot(capsys)
        logging.getLogger("pinntk.jobs").info("[bold]Half done\x1b!")
    written += capsys.readouterr().err
    assert re.fullmatch(r"\.*\nTraining \.+\n\[bold\]Half done\\x1b!\n(Working \.+\n)?", written)


@pytest.mark.parametrize("error", [BrokenPipeError(), OSError(28, "No space left on device")])
def test_the_job_goes_on_if_standard_error_cannot_be_written(error, monkeypatch):
    class Broken(io.StringIO):
        def write(self, text):
            raise error

    monkeypatch.setattr("sys.stderr", Broken())
    with progress.shown():
        done = [*track([1], "Training"), *track([2], "Predictions")]
        logging.getLogger("pinntk.jobs").info("Done.")
    assert done == [1, 2]
