"""Models that could not be fitted in any reasonable memory, refused before the work begins."""

from linkfit.design.design import eliminated_width
from linkfit.errors import DataError
from linkfit.models.encoding import Columns, Encoding

MOST_CELLS = 2**27  # The information matrix is copied a few times, and each copy may take 1 GB.
MOST_COLUMNS_PAST_ROWS = 500
IDENTIFIER_LEVELS = 200


def refuse_too_large(encoding: Encoding, columns: Columns, n: int) -> None:
    widths = [sum(piece.width for piece in pieces) for pieces in columns.pieces]
    if sum(widths) < IDENTIFIER_LEVELS:
        return
    for encoder in encoding.encoders:
        for name, levels in encoder.levels.items():
            if len(levels) >= max(IDENTIFIER_LEVELS, 0.9 * n):
                raise DataError(
                    f"'{name}' has {len(levels):,} levels in {n:,} rows, so it identifies rows "
                    "rather than groups. Leave it out of the formula."
                )
    cells = sum(widths) * (sum(widths) - eliminated_width(columns.pieces[0]))
    if cells > MOST_CELLS:
        cause = f"would need {cells * 8e-9:,.1f} GB for each copy of its information matrix"
    elif max(widths) > max(n, MOST_COLUMNS_PAST_ROWS):
        cause = f"has more columns than its {n:,} rows can determine"
    else:
        return
    terms = sorted(encoding.terms, key=lambda term: -len(term.columns))[:2]
    widest = " and ".join(f"'{term.label}' ({len(term.columns):,})" for term in terms)
    raise DataError(
        f"This model of {sum(widths):,} coefficients {cause}. Its widest terms are {widest}. "
        "Drop or merge levels, or fit it with a penalty: linkfit.path."
    )
