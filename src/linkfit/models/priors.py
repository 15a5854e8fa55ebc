"""Which prior each coefficient gets: the user's, or a weak one on the scale of the data."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, listing, nearest
from linkfit.families.links import Cumulative, Identity, Link, Log
from linkfit.likelihoods.glm import GLM
from linkfit.mcmc.priors import Normal, StudentT
from linkfit.models.encoding import Encoding
from linkfit.solve import passes
from linkfit.solve.centring import Centring
from linkfit.solve.dataset import RowBlock
from linkfit.solve.problem import Problem

WEAK = 2.5  # a default prior's scale, in units of the predictor's spread over the column's
Given = StudentT | Mapping[str, StudentT] | None


class ChosenPriors(NamedTuple):
    priors: list[StudentT]
    centring: Centring  # its "raw" coefficients are the ones that the priors are on


def choose(
    problem: Problem, encoding: Encoding, prior: Given, intercept_prior: StudentT | None
) -> ChosenPriors:
    """Give each coefficient its prior. An intercept's default is on its value at the means."""
    given = _by_column(encoding, prior, intercept_prior)
    intercept_columns, centring = problem.centring.intercept_columns, problem.centring
    if len(given) == problem.width:
        return ChosenPriors([given[j] for j in range(problem.width)], centring)
    means, spreads = _column_moments(problem, centred=bool(intercept_columns))
    level, spread = _predictor_scale(problem, centred=bool(intercept_columns))
    defaults: list[StudentT] = [Normal(0.0, WEAK * spread / column) for column in spreads]
    for j in intercept_columns:
        defaults[j] = Normal(level, 2 * WEAK * spread)
    if intercept_columns and not given.keys() & set(intercept_columns):
        means[intercept_columns] = 0
        centring = Centring((-means,), centring.intercepts)
    return ChosenPriors([given.get(j, default) for j, default in enumerate(defaults)], centring)


def checked(keyword: str, prior: object) -> StudentT:
    if not isinstance(prior, StudentT):
        raise DataError(
            f"{keyword} must be a linkfit.Normal, StudentT or Cauchy, such as Normal(0, 2.5), "
            f"not a {type(prior).__name__}."
        )
    return prior


def _by_column(
    encoding: Encoding, prior: Given, intercept_prior: StudentT | None
) -> dict[int, StudentT]:
    names, intercept = encoding.names(0), encoding.encoders[0].intercept
    if isinstance(prior, Mapping):
        given = _by_name(encoding, prior)
    elif prior is not None:
        given = dict.fromkeys(range(int(intercept), len(names)), checked("prior", prior))
    else:
        given = {}
    if intercept_prior is not None:
        if not intercept:
            raise DataError(
                "The formula has no intercept. Leave out intercept_prior, or the '- 1'."
            )
        if 0 in given:
            raise DataError("The intercept has two priors. Leave out intercept_prior or the other.")
        given[0] = checked("intercept_prior", intercept_prior)
    return given


def _by_name(encoding: Encoding, priors: Mapping[str, StudentT]) -> dict[int, StudentT]:
    """Match priors to coefficients by name. A coefficient's own overrides its term's."""
    columns = {name: j for j, name in enumerate(encoding.names(0))}
    terms = {term.label: term.columns.tolist() for term in encoding.terms}
    given: dict[int, StudentT] = {}
    for name in sorted(priors, key=lambda name: name in columns):
        if name not in columns and name not in terms:
            raise DataError(
                f"prior= names '{name}', which is no coefficient or term of the model."
                f"{nearest(name, [*terms, *columns])} The coefficients are {listing(columns)}."
            )
        places = [columns[name]] if name in columns else terms[name]
        given |= dict.fromkeys(places, checked(f"The prior of '{name}'", priors[name]))
    return given


def _column_moments(problem: Problem, centred: bool) -> tuple[Floats, Floats]:
    """The working columns' means and spreads. An indicator's is one half, however rare it is.

    A column that the others nearly make, such as a year's square, needs a large coefficient to
    have any effect of its own. So its spread is reduced by its variance inflation.
    """
    count, sums, squares = problem.rows.sum(_column_sums)
    means, squares = sums / count, squares / count
    raw = means + problem.centring.centres[0]
    variances = np.maximum(squares - means**2, 0)
    indicator = np.isclose(variances, raw * (1 - raw), rtol=1e-9, atol=0)
    constant = variances <= 1e-13 * squares + (1e-15 * raw) ** 2
    spreads = np.sqrt(variances + np.where(constant | (not centred), raw**2, 0))
    inverse = problem.factorize(passes.gram(problem.rows, _row_weights), _row_weights).inverse
    inflation = np.maximum(np.sqrt(inverse.variances() * count) * spreads / 2, 1)
    return means, np.where(indicator | (spreads == 0), 0.5, spreads) / inflation


def _row_weights(block: RowBlock) -> passes.Weights:
    return {(0, 0): block.weighted(np.ones(len(block.y)))}


def _column_sums(block: RowBlock) -> tuple[float, Floats, Floats]:
    weights, design = _row_weights(block)[0, 0], block.designs[0]
    return weights.sum(), design.rmatvec(weights), design.applied(np.square).rmatvec(weights)


def _predictor_scale(problem: Problem, centred: bool) -> tuple[float, float]:
    """A typical value of the linear predictor, less its offset, and how far it might stray."""
    glm, rows = problem.likelihood, problem.rows.bare()
    assert isinstance(glm, GLM)
    link, typical = glm.link, float(glm.start(rows.average)[0])
    weight, offset = rows.sum(_offset_sums)
    level = typical - offset / weight
    if isinstance(link, Cumulative):
        return level, 1.0 if centred else max(1.0, abs(level))
    weight, squares = rows.sum(partial(_link_squares, link, level if centred else 0.0))
    spread = float(np.sqrt(squares / weight)) if weight else 0.0
    if isinstance(link, Log):
        return level, max(spread, 1.0)
    return level, (spread if isinstance(link, Identity) else max(spread, abs(typical))) or 1.0


def _offset_sums(block: RowBlock) -> tuple[float, float]:
    offset = block.offsets[0]
    return block.total(np.ones(len(block.y))), 0.0 if offset is None else block.total(offset)


def _link_squares(link: Link, level: float, block: RowBlock) -> tuple[float, float]:
    """Sum the weights and the squared gaps from `level`, where the response has a finite link."""
    away = link.link(block.y) - level - (0.0 if block.offsets[0] is None else block.offsets[0])
    finite = np.isfinite(away)
    return block.total(finite.astype(float)), block.total(np.where(finite, away, 0.0) ** 2)
