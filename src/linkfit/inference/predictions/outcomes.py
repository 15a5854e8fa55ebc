"""New responses: their probabilities, and draws of them."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.families.distributions.base import Distribution
from linkfit.families.family import PowerVariance
from linkfit.inference.predictions import draws
from linkfit.inference.predictions.predict import Targets, over_new_groups, predict
from linkfit.likelihoods.averaged import Averaged
from linkfit.models.encoding import refuse_rows
from linkfit.models.fitted import Fitted
from linkfit.models.types.base import ModelType
from linkfit.seeds import generator
from linkfit.solve.dataset import RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.weights import own_weights, row_exposure, row_trials
from linkfit.threads import numerics
from linkfit.uncertainty.posterior import Posterior

MOST_CELLS = 2**28  # A table of probabilities or of draws may take 2 GB.
_NEGLIGIBLE_TAIL = 1e-9


@dataclass(frozen=True)
class Outcomes:
    """What decides a response's distribution, on blocks whose weights are precisions."""

    model: ModelType
    estimate: Estimate
    dispersion: float
    posterior: Posterior | None
    averaged: Averaged | None

    @staticmethod
    def of(fitted: Fitted) -> "Outcomes":
        posterior = fitted.posterior and fitted.posterior.thinned()
        dispersion = fitted.statistics.dispersion
        return Outcomes(fitted.model, fitted.estimate, dispersion, posterior, fitted.averaged)

    def at(self, eta: Floats, weights: Floats | None, trials: Floats | None) -> Distribution:
        phi = self.dispersion if weights is None else self.dispersion / weights
        return self.model.distribution(eta, phi, trials)

    def at_estimate(self, block: RowBlock) -> Distribution:
        return self.at(self.estimate.eta(self.model.likelihood, block), block.weights, block.trials)

    def at_draws(self, block: RowBlock) -> Distribution:
        assert self.posterior is not None and self.model.glm is not None
        return draws.distributions(self.model.glm, self.posterior, self.dispersion, block)


def with_sizes(fitted: Fitted, rows: Targets, new: bool, weights: Any, trials: Any) -> Targets:
    """Give the rows precisions or trials: those passed, or else the training rows' own."""
    binomial = fitted.model.is_binomial
    if fitted.response.fractional:
        raise DataError(
            f"'{fitted.response.name}' is not all whole numbers, so the fit gives a new response "
            "no distribution. Model the counts themselves, with exposure= for a rate."
        )
    if trials is not None and not binomial:
        raise DataError("trials= is for binomial models. Leave it out.")
    if weights is not None and not fitted.model.estimates_dispersion:
        raise DataError("weights= divide a dispersion, which this model lacks. Leave them out.")
    keyword, given = ("trials", trials) if binomial else ("weights", weights)
    sizes = None
    if given is not None:
        sizes = _given(rows, keyword, given)
    elif fitted.whitened:
        raise DataError(
            "A GLS fit does not know a new response's variance. Pass weights=, one over each "
            "row's entry on the diagonal of sigma, for responses with independent errors."
        )
    elif new:
        sizes = _of_new_rows(fitted, rows, keyword)
    elif fitted.training is not None and (binomial or fitted.model.estimates_dispersion):
        own = partial(_own_sizes, binomial, fitted.sampling)
        sizes = fitted.training.spread(fitted.training.problem.rows.bare().collect(own))
    if fitted.encoding.summed:
        units = sum_precisions(fitted, rows.frame.numbers(fitted.encoding.exposure or ""))
        sizes = units if sizes is None else sizes * units
    weights, trials = (None, sizes) if binomial else (sizes, None)
    return replace(rows, table=replace(rows.table, weights=weights, trials=trials))


def sum_precisions(fitted: Fitted, exposure: Floats) -> Floats:
    """A sum over an exposure e has the variance of a response of weight e ** (power - 1)."""
    assert fitted.glm is not None and isinstance(fitted.glm.family, PowerVariance)
    with np.errstate(divide="ignore"):
        return exposure ** (fitted.glm.family.power - 1)


def _of_new_rows(fitted: Fitted, rows: Targets, keyword: str) -> Floats | None:
    """Read the fit's column of weights from new rows, where it decides a response's spread."""
    name, counted = fitted.encoding.weights, _counts_successes(fitted)
    shares = keyword == "trials" and fitted.glm is not None and not fitted.glm.binary
    weighted = name is not None and (shares or fitted.model.estimates_dispersion)
    if weighted and not counted and name in rows.frame:
        return _given(rows, keyword, name)
    if weighted or counted:
        raise DataError(
            f"The spread of a new response depends on its {keyword}, which the fit had and these "
            f"rows lack. Pass {keyword}= with a column's name, a number or an array."
        )
    return None


def _counts_successes(fitted: Fitted) -> bool:
    """Say whether the response is cbind(successes, failures), and not a share."""
    return len(fitted.encoding.formula.response_labels) == 2


def _own_sizes(binomial: bool, sampling: bool, block: RowBlock) -> Floats:
    if binomial:
        return row_trials(block)
    return np.ones(len(block.y)) if sampling else own_weights(block) / row_exposure(block)


def _given(rows: Targets, keyword: str, given: Any) -> Floats:
    name = given if isinstance(given, str) else keyword
    frame = rows.frame if isinstance(given, str) else rows.frame.assign({name: given})
    sizes = frame.numbers(name)
    bad = (sizes <= 0) | np.isinf(sizes) | ((sizes % 1 > 0) if keyword == "trials" else False)
    whole = "whole and " if keyword == "trials" else ""
    refuse_rows(frame, bad, None, f"'{name}' is not {whole}above zero")
    return sizes


def require_counts(fitted: Fitted) -> None:
    if fitted.model.has_classes or not fitted.has_discrete_distribution:
        raise DataError(
            "scale='pmf' is for a Poisson, negative binomial, binomial or zero model. "
            "Use scale='response', or interval(kind='prediction')."
        )


def probabilities(fitted: Fitted, rows: Targets, upto: int | None) -> Floats:
    """Return the probability of each count from zero, by row and count."""
    predict(fitted, rows, "response")  # It is called for its warnings.
    if rows.random is not None and rows.random.new_predictors:
        if upto is None:
            raise DataError("A new group's counts have a long tail. Say where to stop with upto=.")
        fitted, rows = over_new_groups(fitted, rows)
    outcomes = Outcomes.of(fitted)
    if upto is None:
        upto = int(np.nanmax(rows.collect(partial(_reach, outcomes)), initial=_largest(fitted)))
    _require_size("upto", upto, 0, rows, "Pass a smaller upto=")
    found = rows.collect(partial(_probabilities, outcomes, np.arange(upto + 1.0)[:, None]))
    return np.ascontiguousarray(found.T)


def _largest(fitted: Fitted) -> float:
    if fitted.training is None:
        return 0.0
    return float(fitted.training.problem.rows.bare().sum(lambda block: block.y.max(), max))


def _reach(outcomes: Outcomes, block: RowBlock) -> Floats:
    reach = outcomes.at_estimate(block).quantile(1 - _NEGLIGIBLE_TAIL)
    return np.where(np.isinf(reach), 0, reach) if block.trials is None else block.trials


def _probabilities(outcomes: Outcomes, counts: Floats, block: RowBlock) -> Floats:
    if outcomes.averaged is not None:
        # A count of k tells the predictor to about one over the root of k.
        return outcomes.averaged.average(
            lambda eta: outcomes.at(eta, block.weights, block.trials).pmf(counts),
            outcomes.estimate.eta(outcomes.averaged, block),
            spacing=0.5 / np.sqrt(len(counts)),
        )
    if outcomes.posterior is None:
        return outcomes.at_estimate(block).pmf(counts)
    size, found = len(outcomes.posterior.draws), []
    for piece in draws.in_pieces(block, size):
        each = outcomes.at_draws(piece)
        found.append([each.pmf(k).reshape(size, len(piece.y)).mean(axis=0) for k in counts])
    return np.concatenate(found, axis=-1)


def _require_size(keyword: str, value: Any, least: int, rows: Targets, remedy: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{keyword}={value!r} must be a whole number of at least {least}.")
    if int(value) * max(rows.frame.n, 1) > MOST_CELLS:
        raise DataError(
            f"{rows.frame.n:,} rows by {value:,} columns is over the limit of {MOST_CELLS:,} "
            f"cells. {remedy}, or fewer rows."
        )


def simulate(fitted: Fitted, rows: Targets, n: int, seed: Any) -> pd.DataFrame:
    _require_size("n", n, 1, rows, "Ask for fewer draws at a time")
    rng = generator(seed)
    predict(fitted, rows, "response")  # It is called for its warnings.
    with numerics():
        values = (_at_estimate if fitted.posterior is None else _at_draws)(fitted, rows, n, rng)
    if rows.missing is not None:
        values[:, rows.missing] = np.nan
    if rows.table.trials is not None and not _counts_successes(fitted):
        values /= rows.table.trials
    if not fitted.model.has_classes:
        return pd.DataFrame(values.T, rows.frame.index, copy=False)
    kind = pd.CategoricalDtype(list(fitted.response.classes), fitted.model.is_ordered)
    codes = np.nan_to_num(values, nan=-1).astype(int)
    columns = {j: pd.Categorical.from_codes(drawn, dtype=kind) for j, drawn in enumerate(codes)}
    return pd.DataFrame(columns, rows.frame.index)


def _at_estimate(fitted: Fitted, rows: Targets, n: int, rng: np.random.Generator) -> Floats:
    eta = rows.collect(partial(fitted.estimate.eta, fitted.likelihood))
    at = partial(Outcomes.of(fitted).at, weights=rows.table.weights, trials=rows.table.trials)
    if rows.random is not None and rows.random.new_predictors:
        groups = rows.random.new_groups(rows.frame)
        return np.array([at(rows.random.draw(groups, eta, rng)).draw(rng) for _ in range(n)])
    found = at(eta)
    return np.array([found.draw(rng) for _ in range(n)])


def _at_draws(fitted: Fitted, rows: Targets, n: int, rng: np.random.Generator) -> Floats:
    """Each simulated data set has its own draw of the parameters."""
    assert fitted.posterior is not None
    which = np.resize(rng.permutation(len(fitted.posterior.draws)), n)
    outcomes = replace(Outcomes.of(fitted), posterior=fitted.posterior.take(which))
    pieces = (piece for block in rows.table.blocks() for piece in draws.in_pieces(block, n))
    return np.hstack([outcomes.at_draws(p).draw(rng).reshape(n, len(p.y)) for p in pieces])
