"""What standard error shows of a job's progress, where it is a file or a pipe."""

import logging
import re
import time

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
        assert list(track([1, 2], "Training")) == list(track([1, 2], "Training")) == [1, 2]
        written = wait_for_a_dot(capsys)
        logging.getLogger("pinntk.jobs").info("[bold]Half done\x1b!")
    written += capsys.readouterr().err
    assert re.fullmatch(r"Training \.+\n\[bold\]Half done\\x1b!\n(\.+\n)?", written)


def test_nothing_is_written_before_the_first_stage(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_TICK", 0.001)
    with progress.shown():
        time.sleep(0.02)
    assert capsys.readouterr().err == ""
