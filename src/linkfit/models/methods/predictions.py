"""A fit's predictions and effects."""

from typing import Any

from linkfit.arrays import Floats
from linkfit.inference.predict import predict, targets
from linkfit.models.methods.numbers import FitNumbers


class FitPredictions(FitNumbers):
    def predict(
        self,
        data: Any = None,
        scale: str = "response",
        unseen: str = "error",
        *,
        offset: Any = None,
        exposure: Any = None,
    ) -> Floats:
        """A prediction per row of `data`, or of the training data; a column per class, if any.

        `scale` is "response" or "link"; for zero models also "count" and "zero". A level that
        the fit never saw is an error, unless `unseen` is "nan" or "base". `offset` and `exposure`
        replace the fit's own.
        """
        rows = targets(self._fitted, data, unseen, {"offset": offset, "exposure": exposure})
        return predict(self._fitted, rows, scale)
