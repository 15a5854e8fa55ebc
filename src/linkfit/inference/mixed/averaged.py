"""The population-averaged form of a mixed model, which effects and predictions take as any fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linkfit.choices import RandomChoice
from linkfit.errors import DataError, require_choice
from linkfit.likelihoods.averaged import Averaged
from linkfit.models.encoding import Encoding, Predictor
from linkfit.models.fitted import Fitted
from linkfit.solve.centring import Centring, InterceptIndex
from linkfit.solve.covariance import Covariance


def loadings(encoding: Encoding) -> Iterator[tuple[int, int, slice, int]]:
    """Yield each column of the Cholesky factor, after its grouping, its encoder and its rows."""
    at, number = 0, len(encoding.encoders)
    for k, grouping in enumerate(encoding.groupings):
        for encoder in grouping.encoders:
            rows = slice(at, at := at + len(encoder.names))
            yield from ((k, number, rows, column) for column in range(rows.start, rows.stop))
            number += 1


def averaged(fitted: Fitted) -> Fitted:
    """Give the fit a predictor for each loading, whose coefficients are a column of the factor."""
    random, encoding, estimate = fitted.random, fitted.encoding, fitted.estimate
    if random is None or fitted.likelihood.quadratic:
        return fitted
    groupings, encoders, rows, columns = zip(*loadings(encoding), strict=True)
    cells = list(zip(rows, columns, strict=True))
    own = [random.factor[cell] for cell in cells]
    centring = Centring(
        (*estimate.centring.centres, *map(np.zeros_like, own)),
        (*estimate.centring.intercepts, *[InterceptIndex(())] * len(own)),
    )
    slopes, root = random.slopes.value, fitted.covariance.root
    moves, first = np.vstack([slopes.factor[:, *cell].T for cell in cells]), slopes.first
    # Beside a smooth, the coefficients' root has no columns for the variances.
    root = np.pad(root, ((0, 0), (0, first + moves.shape[1] - root.shape[1])))
    root = np.vstack([root, np.pad(moves, ((0, 0), (first, 0)))])
    predictors = (*encoding.predictors, *(Predictor(k, offset=False) for k in encoders))
    targets = [encoding.groupings[k].part for k in groupings]
    return replace(
        fitted,
        encoding=replace(
            encoding, encoders=encoding.all_encoders, predictors=predictors, groupings=()
        ),
        estimate=estimate.resized(centring, np.concatenate([estimate.coef, *own])),
        uncertainty=replace(fitted.wald, covariance=Covariance(root)),
        averaged=Averaged(fitted.likelihood, len(encoding.predictors), targets),
    )


def for_averages(
    fitted: Fitted, random: str | None, over: str, named: Sequence[Any]
) -> tuple[Fitted, str]:
    """Return the fit that effects and means are taken of, and a sentence that says which it is."""
    random = random or ("zero" if over == "balanced" else "average")
    require_choice("random", random, RandomChoice)
    if fitted.random is None:
        return fitted, ""
    _refuse_groupings(fitted.encoding, named)
    if random == "fitted":
        raise DataError(
            "random='fitted' would average over the groups' modes, which are shrunken and so "
            "stand for no population. Use random='average', or predict() for the fitted groups."
        )
    if random == "zero":
        return fitted, "The random effects are zero, as in a typical group."
    return averaged(fitted), "The response is averaged over the random effects."


def _refuse_groupings(encoding: Encoding, named: Sequence[Any]) -> None:
    """Refuse results by a grouping, which would pass for the groups' own and yet lack them."""
    names = {
        n
        for own in named
        for n in (own if isinstance(own, list | tuple) else [own])
        if isinstance(n, str)
    }
    names -= {name for term in encoding.terms for name in term.variables}
    for grouping in encoding.groupings:
        if found := names.intersection(grouping.variables):
            raise DataError(
                f"'{min(found)}' has random effects, which averages leave out or average over. For "
                f"its levels' own effects, see random['{grouping.name}'].modes, or predict()."
            )
