import pytest

from pinntk.report import verdict_words


@pytest.mark.parametrize(
    ("ends", "shown"),
    [
        ((0.99751, 1.00253), "(0.99751 to 1.0025)"),
        ((41.9957, 42.0063), "(41.996 to 42.006)"),
        ((-0.984, -0.594), "(-0.984 to -0.594)"),
        ((None, None), "(not confirmed)"),
    ],
)
def test_the_range_of_an_unknown_keeps_its_width_in_print(ends, shown):
    assert verdict_words.span(ends, verdict_words._digits_for(ends)).strip() == shown
