from pathlib import Path

import pinntk
from pinntk.report import figures
from pinntk.report.mathml import mathml


def test_typesetting_keeps_the_grouping():
    text = mathml("-(a + b)^2 - (c - d)").striptags()
    assert text == "−(a+b)2−(c−d)"
    assert "<mfrac>" in mathml("u_tt/c^2")


def test_names_stay_text_in_a_two_dimensional_report():
    name = r"<b>$\bad{$ [red]"
    study = {
        "title": "<i>title",
        "domain": {"x": [0, 1], "t": [0, 1]},
        "terms": {
            name: {"equation": "u_t + (1 + x)*u = 0", "points": 9},
            "_ring": {"periodic": "x", "points": 3},
        },
        "network": {"depth": 1, "width": 8, "activation": "sin"},
        "training": {"steps": 3},
    }
    result = pinntk.analyse(study)
    page = result.html()
    assert result["findings"]
    assert r"&lt;b&gt;$\bad{$ [red]" in page
    assert name not in page and "<i>" not in page
    assert page.count("<figure>") == 9 + len(result["findings"])


def test_the_report_has_a_place_for_every_figure():
    template = (Path(figures.__file__).parent / "report.html.j2").read_text()
    assert [name for name in figures._FIGURES if f'figure("{name}")' not in template] == []
