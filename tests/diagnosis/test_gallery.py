import importlib.util
import shlex
from pathlib import Path

import pytest

import pinntk
from pinntk.diagnosis.rules import RULES
from pinntk.study.experiment import Experiment
from pinntk.study.load import parse_override

_path = Path(__file__).parents[2] / "experiments/gallery.py"
_spec = importlib.util.spec_from_file_location("gallery", _path)
gallery = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(gallery)


def test_every_kind_has_an_entry():
    assert set(gallery.COMMANDS) == {RULES.load(cause).kind or cause for cause in RULES}


@pytest.mark.slow
@pytest.mark.parametrize("kind", gallery.COMMANDS)
def test_an_entry_has_its_cause_first_and_a_picture_of_it(kind):
    result = gallery.analysed(kind)
    assert result["findings"][0]["kind"] == kind and kind in result.figures()
    assert result["diagnosis"]["verdict"] != "success"
    for finding in (one for one in result["findings"] if one["overrides"]):
        flags = shlex.split(finding["remedy"])[1::2]
        study = pinntk.load_study(result["study"], dict(map(parse_override, flags)))
        assert study == pinntk.load_study(result["study"], finding["overrides"])
        assert Experiment(study).rows
