"""A part of the formula on the training rows, with every column as the encoder makes it."""

from collections.abc import Sequence

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.design import Design
from linkfit.design.pieces import select
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training


def design_of(
    fitted: Fitted, training: Training, part: int = 0, columns: Sequence[int] | None = None
) -> Design:
    """Build a part's design, alike for every partition and centred if it has an intercept."""
    encoder, centre = fitted.encoding.encoders[part], _centre(fitted, part)
    pieces = encoder.encode(training.frame, used=training.used).pieces
    if columns is not None:
        pieces, centre = tuple(select(pieces, columns)), centre[list(columns)]
    expand = None if all(d.is_dense for d in training.data.designs) else False
    return Design.of(pieces, training.frame.n, rows=training.rows, centre=centre, expand=expand)


def _centre(fitted: Fitted, part: int) -> Floats:
    encoding, centres = fitted.encoding, fitted.estimate.centring.centres
    found = np.zeros(len(encoding.encoders[part].names))
    for (own, columns, _), centre in zip(encoding.predictors, centres, strict=True):
        if own == part and encoding.encoders[part].intercept:
            found[slice(None) if columns is None else list(columns)] = centre
    return found
