"""A second core compiles the training ahead, which changes no number and adds no program."""

import collections
import threading

import jax
import pytest

import pinntk
from pinntk.util import threads

STUDY = {
    "domain": {"x": [0, 1]},
    "terms": {"fit": {"equation": "u = sin(3*x)", "points": 8}},
    "network": {"depth": 1, "width": 8, "activation": "erf"},
    "training": {"optimizer": "adam", "steps": 1000, "checkpoints": 2},
}


def analysed(monkeypatch, cores, job=pinntk.analyse):
    """The result, and the names of the programs that each thread compiled."""
    compiled = collections.defaultdict(list)

    def listener(event, _, **more):
        if "backend_compile" in event:
            compiled[threading.current_thread() is caller].append(more["fun_name"])

    caller = threading.current_thread()
    monkeypatch.setattr(threads, "cores", lambda: cores)
    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        return job(STUDY), compiled[True], compiled[False]
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


@pytest.mark.slow
def test_the_steps_of_adam_and_of_soap_are_compiled_on_the_other_thread(monkeypatch):
    alone, all_programs, none = analysed(monkeypatch, 1)
    helped, here, ahead = analysed(monkeypatch, 2)
    assert not none and ahead.count("jit(_stretch)") == 2 and "jit(_stretch)" not in here
    assert sorted(here + ahead) == sorted(all_programs)
    assert helped.json() == alone.json()


@pytest.mark.slow
def test_a_batch_is_compiled_ahead_and_no_more_than_once(monkeypatch):
    def job(study):
        return pinntk.compare(study, seeds=2, overrides={"training.steps": 50})

    alone, here, elsewhere = analysed(monkeypatch, 1, job)
    helped, *by_thread = analysed(monkeypatch, 2, job)
    assert by_thread[1].count("jit(_mapped)") == 2 and "jit(_mapped)" not in by_thread[0]
    assert sorted(by_thread[0] + by_thread[1]) == sorted(here + elsewhere)
    assert helped.summary["table"] == alone.summary["table"]


def test_a_users_function_stays_on_the_users_thread():
    seen = set()

    def model(slope, x):
        seen.add(threading.current_thread())
        return slope * x

    study = {key: STUDY[key] for key in ("domain", "terms")}
    pinntk.analyse(study | {"training": {"steps": 3}}, model=(model, 0.5))
    assert seen == {threading.current_thread()}


def test_the_verdict_is_logged_before_the_report_is_drawn(caplog, monkeypatch, tmp_path):
    monkeypatch.setattr(pinntk.Result, "html", lambda _: caplog.text)
    with caplog.at_level("INFO", "pinntk"):
        result = pinntk.analyse(STUDY, out=tmp_path, overrides={"training.steps": 5})
    said = f"The verdict is {result['diagnosis']['verdict']}."
    assert said in (tmp_path / "report.html").read_text()


def test_a_diagnosis_logs_its_verdict_before_the_report_is_drawn(caplog, monkeypatch, tmp_path):
    monkeypatch.setattr(pinntk.Result, "html", lambda _: caplog.text)
    study = {key: STUDY[key] for key in ("domain", "terms")}
    with caplog.at_level("INFO", "pinntk"):
        pinntk.diagnose(study, (lambda slope, x: slope * x, 0.5), out=tmp_path)
    assert "The verdict is failure." in (tmp_path / "report.html").read_text()
