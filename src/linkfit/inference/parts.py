"""A part of the formula on the training rows, with every column as the encoder makes it."""

from collections.abc import Sequence

from linkfit.design.design import Design
from linkfit.design.pieces import select
from linkfit.errors import DataError
from linkfit.inference.fitted import Fitted, Training
from linkfit.solve.rows import Table


def design_of(
    fitted: Fitted, training: Training, part: int = 0, columns: Sequence[int] | None = None
) -> Design:
    """Centred if it has an intercept. Factors' indicators never are."""
    encoder = fitted.encoding.encoders[part]
    pieces = encoder.encode(training.frame, used=training.used).pieces
    chosen = pieces if columns is None else select(pieces, columns)
    return Design.of(chosen, training.frame.n, rows=training.rows, centre=encoder.intercept)


def table_of(training: Training, what: str) -> Table:
    if not isinstance(training.problem.rows, Table):
        raise DataError(f"{what} needs the rows in memory. Fit to a pandas frame, or a sample.")
    return training.problem.rows
