"""Rows that sum up a table, such as "Total" or "Mean", and would pass for measurements."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pinntk.data.cells import Place, number_in
from pinntk.errors import InputError


class Statistic(NamedTuple):
    """The `words` that label such a row, and how it is computed from a column."""

    words: str
    compute: Callable[[np.ndarray], float]
    tolerance: float = 0.02  # for printed digits, relative to the statistic or to the spread


_STATISTICS = (
    Statistic(
        "(?:sub-?)?totals?|totale|totaal|sums?|summe|gesamt|insgesamt|somme|suma|somma|soma|[σ∑]"
        "|итого|всего|合计|合計|总计|總計|小计|小計|합계|all|overall",
        np.sum,
    ),
    Statistic(
        "means?|averages?|avg|mittelwert|mittel|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde"
        "|среднее|平均值?|平均値|평균|all|overall",
        np.mean,
    ),
    Statistic("median|m[eé]diane|mediana", np.median),
    Statistic(
        r"std\.? ?(?:dev)?|st\.? ?dev|s\.?d|standard deviation|standardabweichung|[eé]cart[- ]type",
        lambda column: np.std(column, ddof=1),
        tolerance=0.3,  # with n or with n - 1
    ),
    Statistic("variance", lambda column: np.var(column, ddof=1), tolerance=0.5),
    Statistic("min|minimum", np.min, tolerance=0),
    Statistic("max|maximum", np.max, tolerance=0),
    Statistic("count", len, tolerance=0),
)
_ANY = "|".join(statistic.words for statistic in _STATISTICS)
_NAMES_ONE = re.compile(rf"(?<![^\W_])(?:{_ANY})(?![^\W_])")
_LABEL = re.compile(
    rf"\W*(?:(?:grand|overall|column|sample|weighted) )?({_ANY})(?: values?)?(?: ?\(.*\))?\W*"
)
_PLAIN_WORDS = re.compile("(?:sub-?)?totals?|sum|mean")
_WITH_OTHER_MEANINGS = re.compile("min|minimum|max|maximum|count|all|sd|soma|m[eé]dia|mittel|σ")
_WORDS = re.compile(r"[^\W\d_][^\d\n]*|∑")
_MOST_CHECKED = 25  # labelled rows at each end of a table


def require_no_summary_rows(
    labels: Sequence[np.ndarray], columns: Sequence[np.ndarray], place: Place
) -> None:
    """Refuses a row that one of the text columns `labels` calls a statistic of the others.

    Such a word may also be a remark or a category. So the row must either have that statistic's
    numbers in its `columns`, or be the only one with a label that is just the statistic's name.
    """
    numbers = None
    for column in labels:
        texts = [str(cell).strip().casefold() for cell in column.tolist()]
        words = set(
            _WORDS.findall("\n".join(texts))
        )  # far fewer than the labels, which may be numbered
        if not any(map(_NAMES_ONE.search, words)):
            continue
        named = set(filter(_NAMES_ONE.search, set(texts)))
        is_labelled = np.array([text in named for text in texts])
        if not named or is_labelled.all():
            continue
        if numbers is None:
            numbers = np.array([[number_in(cell) for cell in each.tolist()] for each in columns]).T
        rows = np.flatnonzero(is_labelled)
        for row in np.union1d(rows[:_MOST_CHECKED], rows[-_MOST_CHECKED:]):
            if _stands_alone(row, texts, is_labelled) or _sums_up(row, texts, is_labelled, numbers):
                raise InputError(
                    f"{place(row)} is labelled {str(column[row]).strip()[:40]!r}, so it sums up "
                    "other rows and is no point; delete it, or else give it another label"
                )


def _stands_alone(row: int, texts: list[str], is_labelled: np.ndarray) -> bool:
    """Whether a row's label settles it. "Average" does only at either end, as it is a grade too."""
    label = _LABEL.fullmatch(texts[row])
    if label is None or texts.count(texts[row]) > 1 or _WITH_OTHER_MEANINGS.fullmatch(label[1]):
        return False
    is_at_an_end = is_labelled[row:].all() or is_labelled[:row].all()
    return bool(is_at_an_end or _PLAIN_WORDS.fullmatch(label[1]))


def _sums_up(row: int, texts: list[str], is_labelled: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether a row has its statistic of all measurements above it, or of their last group."""
    above = np.flatnonzero(~is_labelled[:row])
    last_group = np.split(above, np.flatnonzero(np.diff(above) > 1) + 1)[-1]
    statistics = [s for s in _STATISTICS if re.search(s.words, texts[row])]
    return any(
        _agrees(statistic, numbers[row], numbers[group])
        for statistic in statistics
        for group in (above, last_group)
        if len(group) > 1
    )


def _agrees(statistic: Statistic, row: np.ndarray, group: np.ndarray) -> bool:
    """In every column of numbers that varies, of which there must be one."""
    agreements = []
    for stated, column in zip(row, group.T, strict=True):
        if np.isfinite(stated) and np.isfinite(column).all() and np.ptp(column):
            computed = statistic.compute(column)
            slack = statistic.tolerance * max(abs(computed), np.std(column))
            agreements.append(abs(stated - computed) <= slack)
    return bool(agreements) and all(agreements)
