"""Rows that hold the sums of other rows, and would pass for data."""

import math
import re
from itertools import pairwise

import numpy as np
import pandas as pd

from linkfit.errors import DataError, listing
from linkfit.files.data.cells import tidy
from linkfit.files.data.layout import TOTAL_WORDS
from linkfit.files.data.numerals import numeral

_SUBTOTAL = r"sub[- ]?totals?|sous-total|subtotale|subtotaal|zwischensumme|小計|小计|소계"
_ONLY_SUBTOTAL = re.compile(_SUBTOTAL, re.I)
_ANY_TOTAL = re.compile(
    rf"(?<![a-z])(?:{_SUBTOTAL}|{TOTAL_WORDS}|ergebnis|集計|汇总)(?![a-z])", re.I
)
_CELLS_SEARCHED = 100_000


def refuse_last_total(frame: pd.DataFrame, rows: pd.Index) -> None:
    """Stop if the last row holds the sums of the others, and that cannot be chance."""
    addends = {}
    for name, column in frame.select_dtypes("number").items():
        values = column.to_numpy()
        # A total is the largest of its column, which rules out nearly all data at once.
        if len(values) > 3 and 0 < values[-1] < np.inf and not (values[:-1] >= values[-1]).any():
            with np.errstate(over="ignore"):
                shares = values[:-1][np.isfinite(values[:-1])] / values[-1]
                if np.count_nonzero(shares) > 2 and abs(shares.sum() - 1) < 1e-9:
                    addends[name] = np.count_nonzero(shares)
    if len(addends) > 1 or sum(addends.values()) >= 10:
        raise DataError(
            f"Row {rows[-1]} holds the sums of {listing(list(addends))}. "
            "Set footer to the number of last rows to leave out, or to 0 if all are data."
        )


def refuse_subtotals(body: pd.DataFrame, mark: str) -> None:
    """Stop at rows labelled as totals that add up their neighbours, as a level "total" does not."""
    head = body.head(max(_CELLS_SEARCHED // max(body.shape[1], 1), 50))
    for at in head.select_dtypes(exclude="number"):
        cells = head[at].tolist()
        if not (places := _labelled(cells)):
            continue
        label = str(tidy(cells[places[0]]))
        # "Subtotal" needs no sums, unless it is so frequent that it may be a kind of operation.
        plainly = _ONLY_SUBTOTAL.fullmatch(label) and min(np.diff([-1, *places])) > 2
        if plainly or any(_adds_up(head[other], places, mark) for other in head):
            numbers = body.index[_labelled(body[at].tolist())].tolist()
            more = f" and {len(numbers) - 30:,} more" if len(numbers) > 30 else ""
            raise DataError(
                f"Row {numbers[0]} ('{label:.40}') is a total of other rows, not data. Delete such "
                f"rows, or set skip to {', '.join(map(str, numbers[:30]))}{more}; or set footer "
                "to 0 if all rows are data."
            )


def _labelled(cells: list[object]) -> list[int]:
    words = (c for c in set(cells) if isinstance(c, str) and len(c) < 60)
    labels = set(filter(_ANY_TOTAL.search, words))
    return [k for k, cell in enumerate(cells) if cell in labels] if labels else []


def _adds_up(column: pd.Series, places: list[int], mark: str) -> bool:
    """Whether the first labelled rows all hold the sum of the rows above, or all of those below."""
    edges = [-1, *places, len(column)][:6]
    read = (numeral(tidy(cell)).under(mark) for cell in column.iloc[: edges[-1]].tolist())
    values = [value if value and math.isfinite(value) else 0.0 for value in read]
    blocks = [values[start + 1 : end] for start, end in pairwise(edges)]
    for beside in (blocks[:-1], blocks[1:]):
        sums = [(values[at], block) for at, block in zip(places, beside, strict=False) if block]
        beyond_chance = sum(np.count_nonzero(block) - 1 for _, block in sums) >= 4
        # Each cell may have been rounded after the total was taken.
        if beyond_chance and all(math.isclose(t, sum(block), rel_tol=1e-3) for t, block in sums):
            return True
    return False
