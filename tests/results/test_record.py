import json
from pathlib import Path

import numpy as np
import pytest

from pinntk.results import files
from pinntk.results.migrations import migrate
from pinntk.results.record import Diagnosis, Record, Trust

TESTS = Path(__file__).parents[1]
STORED = sorted(path.parent for path in TESTS.glob("format1*/**/summary.json"))


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("folder", STORED, ids=lambda path: path.name)
def test_a_stored_summary_opens_whole_and_is_migrated_once(folder):
    summary = files.read_summary(folder)
    assert holds(summary, json.loads((folder / "summary.json").read_text()))
    again = json.loads(json.dumps(summary))
    migrate(again)
    assert again == summary
    if not files.is_table(summary):
        assert files.read_record(folder, summary).to_json() == summary


def test_an_old_summary_gains_its_verdict_and_its_stage():
    summary = files.read_summary(TESTS / "format1")
    assert summary["diagnosis"]["verdict"] == "failure"
    assert [stage["label"] for stage in summary["training"]["stages"]] == ["gradient descent"]


def test_an_unknown_key_is_kept_on_reading_and_refused_otherwise():
    summary = files.read_summary(TESTS / "format1")
    summary["trust"]["later"] = summary["later"] = 1
    record = Record.from_json(summary, {}).changed(distance=np.float64("nan"))
    assert record.to_json() == summary | {"distance": None}
    for faulty in ({"distanse": 1}, {"distance": "far"}, {"trust": summary["trust"]}):
        with pytest.raises(ValueError, match=r"has no field|valid number"):
            record.changed(**faulty)
    with pytest.raises(ValueError, match="Trust has no field 'gap'"):
        Trust(reliable=True, reason="", gap=1)


def test_a_diagnosis_fills_in_the_keys_that_repeat_others():
    given = {"verdict": "success", "estimated_error": 0.01, "error_range": (0, 0.02), "at_step": 9}
    now = Diagnosis(**given)
    assert (now.success, now.for_step, now.present_error_range) == (True, 9, [0, 0.02])
    ahead = Diagnosis(**given, forecast_steps=91, present_verdict="failure")
    assert (ahead.for_step, ahead.present_verdict, ahead.present_error) == (100, "failure", None)
