"""Rows that sum up a table, such as "Total" or "Mean", and would pass for measurements."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pinntk.data.cells import Place, number_in
from pinntk.errors import InputError


class Statistic(NamedTuple):
    """A summary of a column: the `words` that label its row, and how it is computed."""

    words: str
    compute: Callable[[np.ndarray], float]
    tolerance: float = 0.02  # for printed digits, relative to the statistic or to the spread


_STATISTICS = (
    Statistic(
        "(?:sub-?)?totals?|totale|totaal|tot|sums?|(?:zwischen|gesamt)?summe|gesamt(?:ergebnis)?|"
        "insgesamt|somme|suma|somma|soma|[σ∑]|итого|всего|合计|合計|总计|總計|小计|小計|합계|all|overall",
        np.sum,
    ),
    Statistic(
        "means?|averages?|avg|mittelwert|mittel|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde"
        "|ø|среднее|平均值?|平均値|평균|all|overall",
        np.mean,
    ),
    Statistic("median|m[eé]diane|mediana", np.median),
    Statistic(
        r"std\.? ?(?:dev)?|st\.? ?dev|s\.?d|standard deviation|standardabweichung|[eé]cart[- ]type",
        lambda column: np.std(column, ddof=1),
        tolerance=0.3,  # with n or with n - 1
    ),
    Statistic("sem", lambda column: np.std(column, ddof=1) / len(column) ** 0.5, tolerance=0.1),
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
_WITH_OTHER_MEANINGS = re.compile(
    "min|minimum|max|maximum|count|all|sd|soma|m[eé]dia|mittel|σ|ø|sem"
)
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
        # The words are far fewer than the labels, which may be numbered.
        words = set(_WORDS.findall("\n".join(texts)))
        if not any(map(_NAMES_ONE.search, words)):
            continue
        named = set(filter(_NAMES_ONE.search, set(texts)))
        is_labelled = np.array([text in named for text in texts])
        if not named or is_labelled.all():
            continue
        if numbers is None:
            numbers = np.array([[number_in(cell) for cell in each.tolist()] for each in columns]).T
        # Rows are named in the first column. A later one with a word in every row has categories.
        is_later = any(np.array_equal(column, other) for other in columns[1:])
        has_categories = is_later and all(texts)
        rows = np.flatnonzero(is_labelled)
        for row in np.union1d(rows[:_MOST_CHECKED], rows[-_MOST_CHECKED:]):
            is_alone = _stands_alone(row, texts, is_labelled, has_categories)
            if is_alone or _sums_up(row, texts, is_labelled, numbers):
                raise InputError(
                    f"{place(row)} is labelled {str(column[row]).strip()[:40]!r}, so it sums up "
                    "other rows and is no point; delete it, or else give it another label"
                )


def require_no_unlabelled_total(columns: Iterable[list[float] | str], place: Place) -> None:
    """Refuses a last row that has the sum of the rows above in each of several columns."""
    numbers = [column for column in columns if not isinstance(column, str)]
    if len(numbers) < 2 or len(numbers[0]) < 4:
        return
    varying = []
    for *above, last in numbers:
        if min(above) == max(above):
            continue
        is_largest = abs(last) > max(map(abs, above))  # unlike a sum that cancels to zero
        if not (is_largest and np.isclose(last, sum(above), rtol=1e-4, atol=0)):
            return
        varying.append(above)
    # In proportional columns, one chance sum such as 0 + 1 + 2 = 3 would pass for several.
    if len(varying) > 1 and np.linalg.matrix_rank(varying, rtol=1e-3) > 1:
        raise InputError(
            f"{place(len(numbers[0]) - 1)} has the sum of the rows above in every column, so it "
            "is a total and no point; delete it, or move it up if it is a point after all"
        )


def _stands_alone(
    row: int, texts: list[str], is_labelled: np.ndarray, has_categories: bool
) -> bool:
    """Whether a row's label alone marks it as a summary. "Average" is a grade too."""
    label = _LABEL.fullmatch(texts[row])
    if label is None or texts.count(texts[row]) > 1 or _WITH_OTHER_MEANINGS.fullmatch(label[1]):
        return False
    is_plain = bool(_PLAIN_WORDS.fullmatch(label[1]))
    if has_categories:
        return is_plain and bool(is_labelled[row:].all())
    return is_plain or bool(is_labelled[row:].all() or is_labelled[:row].all())


def _sums_up(row: int, texts: list[str], is_labelled: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether a row has its statistic of the rows above, of their last group, or of all."""
    above = np.flatnonzero(~is_labelled[:row])
    last_group = np.split(above, np.flatnonzero(np.diff(above) > 1) + 1)[-1]
    statistics = [s for s in _STATISTICS if re.search(s.words, texts[row])]
    return any(
        _agrees(statistic, numbers[row], numbers[group])
        for statistic in statistics
        for group in (above, last_group, np.flatnonzero(~is_labelled))
        if len(group) > 1
    )


def _agrees(statistic: Statistic, row: np.ndarray, group: np.ndarray) -> bool:
    """Whether `row` has the statistic of `group` in every column that varies, and one does."""
    agreements = []
    for stated, column in zip(row, group.T, strict=True):
        if np.isfinite(stated) and np.isfinite(column).all() and np.ptp(column):
            computed = statistic.compute(column)
            slack = statistic.tolerance * max(abs(computed), np.std(column))
            agreements.append(abs(stated - computed) <= slack)
    return bool(agreements) and all(agreements)
