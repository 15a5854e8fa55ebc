"""Efron's optimism bootstrap: how much worse each refit scores on all the rows than on its own."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.design.design import Design
from linkfit.errors import ConvergenceError, DataError, SeparationError, warn
from linkfit.inference.diagnostics.scores import scores
from linkfit.inference.predictions.observed import Observed, observed
from linkfit.inference.robust.clusters import clusterings
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.progress import progress
from linkfit.seeds import generator
from linkfit.solve.centring import InterceptIndex
from linkfit.solve.dataset import InMemoryData
from linkfit.solve.estimate import Estimate
from linkfit.solve.optimum import solve
from linkfit.solve.problem import Problem
from linkfit.threads import numerics
from linkfit.uncertainty.base import NO_REFITS

MOST_RESAMPLES = 100_000
LEAST_KEPT = 0.9
_TOLERANCE = 1e-10


def validate(fitted: Fitted, boot: int, cluster: Any, seed: Any) -> pd.DataFrame:
    if not isinstance(boot, Integral) or not 2 <= boot <= MOST_RESAMPLES:
        raise DataError(f"boot={boot!r:.40} must be a whole number from 2 to {MOST_RESAMPLES:,}.")
    training, rng = fitted.rows_for("validate()"), generator(seed)
    if fitted.shrinkage is not None and training.problem.penalty is None:
        raise DataError(NO_REFITS)  # The refits would lack the penalty.
    rows = observed(fitted)
    draw = _resampler(rows, training, cluster)
    pairs, trouble = [], Counter[str]()
    with numerics(), progress("Validating", boot) as advance:
        apparent = pd.Series(_scores_of(fitted, rows, fitted.estimate, [np.ones(len(rows.y))])[0])
        for _ in range(boot):
            counts = draw(rng)
            try:
                estimate = _refit(training, counts)
                pairs.append(_scores_of(fitted, rows, estimate, [counts, np.ones(len(counts))]))
                trouble["separated"] += estimate.separation is not None
            except (SeparationError, ConvergenceError) as error:
                trouble["separated" if isinstance(error, SeparationError) else "failed"] += 1
            advance(1)
        table = _corrected(apparent, pairs, boot)
    _report(trouble, boot)
    return table.assign(separated=trouble["separated"], failed=trouble["failed"])


def _resampler(
    rows: Observed, training: Training, cluster: Any
) -> Callable[[np.random.Generator], Floats]:
    """Make a function that draws bootstrap weights, by cluster or by single copies of rows."""
    if cluster is None:
        total = rows.freq.sum()
        return lambda rng: rng.multinomial(round(total), rows.freq / total) / rows.freq
    named = {cluster: None} if isinstance(cluster, str) else {"cluster": cluster}
    (clustering,) = clusterings(training, named)
    size, codes = clustering.count, clustering.rows.head.clusters
    return lambda rng: rng.multinomial(size, np.full(size, 1 / size))[codes].astype(float)


def _refit(training: Training, counts: Floats) -> Estimate:
    estimate, problem = training.solution.estimate, training.problem.reweight(counts)
    if len(estimate.aliased):
        problem = problem.fix_centred(estimate.aliased)
    plain = estimate.separation is None and problem.penalty is None
    guess = training.solution.inverse if plain else None
    # The exact information shows up a level that was not drawn, which would keep its warm start.
    return solve(problem, estimate.coef, guess, tolerance=_TOLERANCE).estimate


def _scores_of(
    fitted: Fitted, rows: Observed, estimate: Estimate, samples: list[Floats]
) -> list[dict[str, float]]:
    """Score an estimate on each sample of the rows. A level that it lacks counts as the base."""
    assert fitted.training is not None
    table, likelihood = fitted.training.problem.rows, fitted.likelihood
    assert isinstance(table, InMemoryData)
    eta = table.collect(lambda block: block.eta(estimate.coef))
    limit, finite = eta, np.ones(table.n, bool)
    if (separation := estimate.separation) is not None:
        readouts = likelihood.readouts(len(eta))
        divergence = table.collect(lambda block: separation.row_divergence(block, readouts))
        divergence[np.isnan(divergence)] = 0
        limit = likelihood.in_limit(eta, divergence)
        finite &= ~divergence.any(axis=0)
    if table.exposure is not None:
        limit = limit + np.log(table.exposure)
    mean, found = likelihood.mean(limit), []
    for counts in samples:
        drawn = np.flatnonzero(counts)
        exposure = None if rows.exposure is None else rows.exposure[drawn]
        responses = rows.y[drawn], (rows.weights * counts)[drawn], (rows.freq * counts)[drawn]
        sample = Observed(
            rows.frame, rows.rows[drawn], *responses, exposure, limit[:, drawn], mean[:, drawn]
        )
        own = scores(fitted, sample)
        # A limit that rules out what happened leaves no slope; any other has no say in it.
        possible = not np.isinf(own.get("log_loss", own.get("mean_deviance", 0.0)))
        found.append(own | (_slopes(fitted, table, eta, counts * finite) if possible else {}))
    return found


def _slopes(fitted: Fitted, table: InMemoryData, eta: Floats, counts: Floats) -> dict[str, float]:
    """Fit calibration slopes: each linear predictor, less its offset, is its own only column."""
    designs, intercepts, start, places = [], [], list[float](), {}
    for name, predictor, own, offset in zip(
        _slope_names(fitted), fitted.encoding.predictors, eta, table.offsets, strict=True
    ):
        own = own if offset is None else own - offset
        level = predictor.part is None or not fitted.model.implicit_intercept
        middle, columns = own.mean() if level else 0.0, [np.ones(table.n)] * level
        intercepts.append(InterceptIndex((len(start),) * level))
        start += [middle] * level
        if np.ptp(own) > 1e-10 * np.abs(own).max():
            places[name] = len(start)
            columns, start = [*columns, own - middle], [*start, 1.0]
        designs.append(Design.of_dense(np.reshape(columns, (-1, table.n)), np.zeros(len(columns))))
    if not places or not counts.any():
        return {}
    rows = replace(table, designs=tuple(designs)).reweighted(counts)
    try:
        problem = Problem(fitted.likelihood, rows, tuple(intercepts))
        raw = solve(problem, np.array(start), information=False, tolerance=_TOLERANCE).estimate.raw
    except (SeparationError, ConvergenceError):
        return {}
    return {name: float(raw[place]) for name, place in places.items()}


def _slope_names(fitted: Fitted) -> list[str]:
    count = len(fitted.encoding.predictors)
    groups = list(dict.fromkeys(fitted.labels.groups or []))
    names = [f"slope[{group}]" for group in groups] or ["slope"]
    return names + [f"slope[cut {k}]" for k in range(1, count - len(names) + 1)]


def _corrected(apparent: pd.Series, pairs: list[list[dict[str, float]]], boot: int) -> pd.DataFrame:
    """Subtract each score's optimism, averaged over the resamples that give it a finite value."""
    values = np.reshape(
        [[side.get(name, np.nan) for name in apparent.index] for pair in pairs for side in pair],
        (len(pairs), 2, len(apparent)),
    )
    kept = np.isfinite(values).all(axis=1, keepdims=True)
    training, test = values.sum(axis=0, where=kept) / kept.sum(axis=0)
    # The resamples that give no value are the ones that overfit most, so few may be left out.
    optimism = np.where(kept.sum(axis=0)[0] >= LEAST_KEPT * boot, training - test, np.nan)
    # The answer comes early, because a narrow screen hides the middle columns.
    columns = {"corrected": apparent - optimism, "optimism": optimism, "training": training}
    return apparent.to_frame("apparent").assign(**columns, test=test, resamples=kept.sum(axis=0)[0])


def _report(trouble: Counter[str], boot: int) -> None:
    if trouble["separated"] or trouble["failed"]:
        warn(
            f"Of {boot:,} resamples, {trouble['separated']:,} separated and {trouble['failed']:,} "
            "did not converge. A score leaves out those that give it no finite value (see "
            f"'resamples'), and is not corrected if under {LEAST_KEPT:.0%} are left. Merge rare "
            "levels, or use method='firth' or ridge=."
        )
