import json
import re
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app

jsonschema = pytest.importorskip("jsonschema")
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def checker():
    schema = json.loads(CliRunner().invoke(app, ["schema"]).stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_every_study_that_we_ship_or_show_passes(checker):
    files = [*ROOT.glob("experiments/studies/*.toml"), *ROOT.glob("tests/reference/*.toml")]
    texts = [*pinntk.examples().values(), *(path.read_text("utf-8") for path in files)]
    for page in ROOT.glob("docs/**/*.md"):
        texts += re.findall(r"```toml\n(.*?)```", page.read_text("utf-8"), re.S)
    studies = [table for table in map(tomllib.loads, texts) if {"domain", "terms"} <= set(table)]
    assert len(studies) > len(pinntk.examples()) + len(files)
    for study in studies:
        checker.validate(study)


@pytest.mark.parametrize(
    "wrong",
    [
        {"network": {"widht": 3}},
        {"network": {"activation": "tahn"}},
        {"training": {"learning_rate": -1}},
        {"training": {"then": [{"steps": 1.5}]}},
        {"domain": {"x": [0]}},
        {"terms": {"pde": {"equation": "u = 0", "points": 0}}},
        {"target": 0},
    ],
)
def test_it_refuses_what_pinntk_refuses(checker, wrong):
    study = tomllib.loads(pinntk.examples()["poisson"]) | wrong
    assert not checker.is_valid(study)
    with pytest.raises(pinntk.InputError):
        pinntk.load_study(study)
