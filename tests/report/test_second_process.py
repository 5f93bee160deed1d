import re

import pytest

import pinntk
from pinntk.report import html, second_process

STUDY = {
    "domain": {"x": [0, 1]},
    "terms": {"fit": {"equation": "u = sin(3*x)", "points": 8}},
    "network": {"depth": 1, "width": 8, "activation": "erf"},
}


@pytest.fixture(scope="module")
def result():
    return pinntk.spectrum(STUDY)


def without_images(page):
    """Matplotlib draws random names for the parts of an SVG."""
    return re.sub(r"base64,[^\"]+", "", page)


@pytest.mark.parametrize("fault", [None, "raise SystemExit(1)", "print('Welcome')"])
def test_the_page_is_the_same_whether_or_not_the_second_process_draws(result, fault, monkeypatch):
    alone, drawn_here, embedded = result.html(), set(), html._embedded
    monkeypatch.setattr(html, "_embedded", lambda some: drawn_here.update(some) or embedded(some))
    if fault:
        monkeypatch.setattr(second_process, "_WORK", fault)
    with second_process.allowed():
        second_process.start()
        shared = result.html()
    assert without_images(shared) == without_images(alone)
    assert "spectra" in drawn_here and ("kernels" in drawn_here) == bool(fault)


def test_a_process_that_cannot_start_is_done_without(result, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.executable", str(tmp_path / "missing"))
    with second_process.allowed():
        second_process.start()
        assert second_process.begin(result) is None


def test_a_process_that_is_not_used_ends_with_the_command():
    with second_process.allowed():
        second_process.start()
        second_process.start()
        (process,) = second_process._waiting.get()
    assert process.returncode is not None
