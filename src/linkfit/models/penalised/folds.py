"""The folds of a cross-validation. Each builds its model afresh, from its own rows alone."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.errors import ConvergenceError, DataError, LinkfitError, SeparationError, counted
from linkfit.formula import Encoder
from linkfit.models.encoding import array_column
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.models.penalised.model import Penalised, Recipe
from linkfit.paths.path import follow, is_small
from linkfit.seeds import generator
from linkfit.solve import many
from linkfit.solve.dataset import InMemoryData

MOST_FOLDS = 1000
_MOST_REPEATS = 2**24  # beyond this many rows in all, `freq` is split without being spelt out
_SCORED_AT_ONCE = 10


class Fold(NamedTuple):
    """How many times each used row counts, in training and when held out."""

    label: Any
    training: Floats
    held_out: Floats


class Folds(NamedTuple):
    """The folds, made one at a time so that many of them take little memory."""

    size: int
    each: Callable[[], Iterator[Fold]]


def make_folds(inputs: ModelFrame, coded: CodedResponse, cv: Any, seed: Any) -> Folds:
    """Deal the rows into folds by `cv`: a number, a label for each row, or a column's name."""
    inputs.require_in_memory("cv=")
    freq = np.ones(inputs.n) if inputs.freq is None else inputs.freq
    if isinstance(cv, str) or np.ndim(cv) > 0:
        codes, labels = _labelled(inputs, cv)
        return Folds(len(labels), lambda: _split(labels, freq, lambda k: freq * (codes == k)))
    if not isinstance(cv, Integral) or not 2 <= int(cv) <= min(inputs.nobs, MOST_FOLDS):
        raise DataError(
            f"cv={cv!r} must be a number of folds from 2 to {min(inputs.nobs, MOST_FOLDS):,}, a "
            "fold label for each row, or the name of a column of them."
        )
    count, rng = int(cv), generator(seed)
    numbers = list(range(1, count + 1))
    if inputs.nobs > max(_MOST_REPEATS, inputs.n):
        shares = rng.multinomial(freq.astype(np.int64), np.full(count, 1 / count))
        return Folds(count, lambda: _split(numbers, freq, lambda k: shares[:, k].astype(float)))
    rows = rng.permutation(np.repeat(np.arange(inputs.n), freq.astype(np.int64)))
    if coded.response.classes:  # Stratify, so that every fold has its share of each class.
        rows = rows[np.argsort(coded.y[rows].astype(np.uint8), kind="stable")]

    def held_out(k: int) -> Floats:
        return np.bincount(rows[k::count], minlength=inputs.n).astype(float)

    return Folds(count, lambda: _split(numbers, freq, held_out))


def _split(labels: list[Any], freq: Floats, held_out: Callable[[int], Floats]) -> Iterator[Fold]:
    for k, label in enumerate(labels):
        counts = held_out(k)
        yield Fold(label, freq - counts, counts)


def _labelled(inputs: ModelFrame, cv: Any) -> tuple[Ints, list[Any]]:
    frame, name = inputs.frame, cv if isinstance(cv, str) else array_column("cv")
    if not isinstance(cv, str):
        frame = frame.assign({name: cv})
    factor = frame.factor(name)
    codes = factor.codes if inputs.rows is None else factor.codes[inputs.rows]
    inputs.refuse(codes < 0, "The fold label is missing", "Give every row a fold.")
    present, codes = np.unique(codes, return_inverse=True)
    if not 2 <= len(present) <= MOST_FOLDS:
        raise DataError(
            f"cv has {counted(len(present), 'label')} on the usable rows, and needs from 2 to "
            f"{MOST_FOLDS:,}. Each label is a fold, so put many groups in each."
        )
    return codes, [factor.levels[code] for code in present]


class FoldScore(NamedTuple):
    """How well one fold's path predicts its held-out rows."""

    deviances: Floats  # the held-out total at each lambda; infinite where there is none
    weight: float  # of the rows that were scored
    skipped: int  # the rows that were not
    last: Floats | None  # the centred coefficients at the last lambda that had an optimum


def score_fold(whole: Penalised, lambdas: Floats, fold: Fold, start: Floats | None) -> FoldScore:
    """Follow a fold's path from `start`, and score its held-out rows along it."""
    try:
        model = _rebuilt(whole, fold.training)
        model.require_origin()
        table, skipped = _held_out(whole, model, fold.held_out)
    except LinkfitError as error:
        raise type(error)(f"With fold {fold.label!r} held out: {error}") from None
    coefs = _fold_path(model, lambdas, start, exact=is_small(whole.elastic))
    deviances, likelihood = np.full(len(lambdas), np.inf), whole.elastic.problem.likelihood
    for at in range(0, len(coefs) if table.n else 0, _SCORED_AT_ONCE):
        losses = many.losses(table, likelihood, np.array(coefs[at : at + _SCORED_AT_ONCE]))
        deviances[at : at + len(losses)] = np.where(np.isnan(losses), np.inf, 2 * losses)
    weight = float(table.n if table.weights is None else table.weights.sum())
    return FoldScore(deviances, weight, skipped, coefs[-1] if coefs else start)


def _fold_path(
    model: Penalised, lambdas: Floats, start: Floats | None, *, exact: bool
) -> list[Floats]:
    """Return the centred coefficients for as long as there is an optimum."""
    coefs, positive = [], lambdas[lambdas > 0]
    with suppress(ConvergenceError, SeparationError):
        for point in follow(model.elastic, positive, start, exact=exact):
            coefs.append(point.coef)
        for _ in lambdas[len(positive) :]:
            if (estimate := model.elastic.unshrunk().estimate).separation is None:
                coefs.append(estimate.coef)
    return coefs


def _rebuilt(whole: Penalised, counts: Floats) -> Penalised:
    """Build the same model on the rows that `counts` keeps."""
    inputs, coded = _counted(whole, counts)
    if (classes := coded.response.classes) and whole.elastic.predictors > 1:
        for k in np.flatnonzero(np.bincount(coded.y.astype(int), minlength=len(classes)) == 0):
            raise DataError(
                f"Class '{classes[k]}' has no row left to learn from. Merge or drop rare classes, "
                "or spread their rows over the folds."
            )
    recipe = whole.recipe
    inputs, recipe = _without_lone_levels(inputs, whole.encoding.encoders[0], recipe)
    model = Penalised.of(inputs, coded, replace(recipe, penalty_factor=None))
    if recipe.penalty_factor is None:
        return model
    known = dict(zip(whole.encoding.names(0), whole.elastic.factors, strict=True))
    factors = np.array([known.get(name, 1.0) for name in model.encoding.names(0)])
    return replace(model, elastic=replace(model.elastic, factors=factors))


def _counted(whole: Penalised, counts: Floats) -> tuple[ModelFrame, CodedResponse]:
    """Return the inputs and the response with each used row counted `counts` times."""
    inputs, y, trials = whole.inputs, whole.coded.y, whole.coded.trials
    kept = np.flatnonzero(counts)
    rows = kept if inputs.rows is None else inputs.rows[kept]
    everywhere = np.zeros(inputs.frame.n)
    everywhere[rows] = counts[kept]
    if inputs.freq is not None:
        name = array_column("freq")
        frame, names = inputs.frame.assign({name: everywhere}), inputs.names | {"freq": name}
        inputs = replace(inputs, frame=frame, names=names, freq=counts[kept])
    inputs = replace(
        inputs,
        used=everywhere > 0,
        rows=rows,
        response=tuple(column.take(kept) for column in inputs.response),
        weights=None if inputs.weights is None else inputs.weights[kept],
    )
    return inputs, whole.coded._replace(y=y[kept], trials=None if trials is None else trials[kept])


def _without_lone_levels(
    inputs: ModelFrame, whole: Encoder, recipe: Recipe
) -> tuple[ModelFrame, Recipe]:
    """Drop the terms of a factor that is left with one level, which has no effect to learn."""
    if not whole.levels:
        return inputs, recipe
    part = inputs.formula.parts[0]
    factors = [
        term.label for term in whole.terms if not whole.levels.keys().isdisjoint(term.factors)
    ]
    levels = part.select(factors).learn(inputs.frame, inputs.used, keep_levels=factors).levels
    lone = {label for label, found in levels.items() if len(found) == 1}
    if not lone:
        return inputs, recipe
    kept = part.select(term.label for term in whole.terms if lone.isdisjoint(term.factors))
    if recipe.penalize is not None:
        named = (term for term in part.named(recipe.penalize) if term in kept.products)
        recipe = replace(recipe, penalize=tuple(":".join(map(str, term)) for term in named))
    return replace(inputs, formula=replace(inputs.formula, parts=(kept,))), recipe


def _held_out(whole: Penalised, model: Penalised, counts: Floats) -> tuple[InMemoryData, int]:
    """Return the held-out rows in the fold's own columns, and a count of those that diverge.

    A level that the fold never saw is taken as the base.
    """
    inputs, coded = _counted(whole, counts)
    centres = model.elastic.problem.centring.centres
    table = inputs.table(
        model.encoding, coded.y, centres, trials=coded.trials, limited=False, unseen="base"
    )
    table = table.each_design(lambda design: design.astype(np.float64))
    limit = model.elastic.estimate(model.elastic.origin.coef).separation
    if limit is None:
        return table, 0
    readouts = model.elastic.problem.likelihood.readouts(model.elastic.predictors)
    diverges = table.collect(lambda block: (limit.row_divergence(block, readouts) != 0).any(axis=0))
    return table.take(np.flatnonzero(~diverges)), int(diverges.sum())
