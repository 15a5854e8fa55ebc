"""Posing a penalised model on some rows, and making a fitted model of its solution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError, SeparationError, listing, nearest, warn
from linkfit.families.family import FAMILIES, Binomial, Family, Tweedie, as_family
from linkfit.families.links import Link, as_link
from linkfit.formula import Encoder
from linkfit.inference.caveats import caveats
from linkfit.inference.encoding import Encoding, Predictor
from linkfit.inference.fitted import Fitted, Labels, Numbers, Shrinkage, Training
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.likelihoods.multinomial import Multinomial
from linkfit.models import responses, shapes
from linkfit.models.inputs import Inputs
from linkfit.models.responses import Coded
from linkfit.solve.covariance import Covariance
from linkfit.solve.elastic.elastic import Elastic
from linkfit.solve.elastic.path import solve_at
from linkfit.solve.layout import Anchor
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem
from linkfit.solve.rows import Table
from linkfit.solve.threads import numerics

_STAND_INS: dict[str, Family] = {"negbin": FAMILIES["poisson"], "tweedie": Tweedie(1.5)}
_ROWS_PER_COLUMN = 5  # with fewer, theta and the power are not estimated from all the columns
_SHAPE_COLUMNS = 2000
_LARGEST_PENALTY = 1e100


@dataclass(frozen=True)
class Recipe:
    """What the user asked for. It holds nothing learned from the predictors."""

    likelihood: Likelihood
    estimated: str | None  # "negbin" or "tweedie", if the family's parameter is to be estimated
    l1_ratio: float
    standardize: bool = True
    penalty_factor: Any = None
    penalize: tuple[str, ...] | None = None


def read_response(
    inputs: Inputs, family: str | Family, link: str | Link | None, event: Any
) -> tuple[Coded, Likelihood, str | None]:
    """The coded response, its likelihood, and the name of a family that awaits its parameter."""
    if isinstance(family, str) and family == "multinomial":
        if link not in (None, "logit") or event is not None:
            raise DataError("family='multinomial' takes no link= or event=. Leave them out.")
        inputs.check_exposure("multinomial logit")
        coded = responses.classes(inputs)
        return coded, Multinomial(len(coded.response.classes), None), None
    estimated = family if isinstance(family, str) and family in _STAND_INS else None
    family = _STAND_INS[estimated] if estimated else as_family(family)
    link = as_link(family.default_link if link is None else link)
    inputs.check_exposure(link.name)
    coded = responses.for_family(inputs, family, event)
    return coded, GLM(family, link, binary=coded.binary), estimated


def require_penalty(keyword: str, value: Any) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= float(value) <= _LARGEST_PENALTY
    ):
        raise DataError(
            f"{keyword}={value!r} is not a penalty. Give a finite number, zero or more."
        )
    return float(value)


def require_ratio(value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise DataError(f"l1_ratio={value!r} must be from 0 (ridge) to 1 (lasso).")
    return float(value)


@dataclass(frozen=True)
class Penalised:
    """A penalised model, posed on the rows that `inputs` uses."""

    inputs: Inputs
    coded: Coded
    recipe: Recipe
    encoding: Encoding
    elastic: Elastic
    shape: dict[str, Any]  # the `Numbers` of an estimated theta or power

    @staticmethod
    def of(inputs: Inputs, coded: Coded, recipe: Recipe) -> "Penalised":
        """Call it within `numerics`."""
        encoder = inputs.learn(keep_levels=recipe.penalize or ())
        likelihood, width = recipe.likelihood, len(encoder.names)
        count = likelihood.classes if isinstance(likelihood, Multinomial) else 1
        # An offset that all classes share would cancel, so it goes to all but the first.
        predictors = [Predictor(0, offset=k > 0 or count == 1) for k in range(count)]
        encoding = inputs.encoding([encoder], predictors)
        anchors = tuple(Anchor((k * width,) * encoder.intercept) for k in range(count))
        problem = Problem(likelihood, _table(inputs, encoding, coded, likelihood), anchors)
        factors, standardised = _penalty_weights(inputs, encoder, recipe)
        elastic = Elastic(problem, recipe.l1_ratio, factors, standardised)
        if recipe.estimated is None:
            return Penalised(inputs, coded, recipe, encoding, elastic, {})
        roomy = width <= min(inputs.nobs / _ROWS_PER_COLUMN, _SHAPE_COLUMNS)
        basis = problem if roomy else elastic.restricted
        estimate = shapes.with_theta if recipe.estimated == "negbin" else shapes.with_power
        found, _, details = estimate(basis)
        elastic = replace(elastic, problem=replace(problem, likelihood=found.likelihood))
        return Penalised(inputs, coded, recipe, encoding, elastic, details["shape"])

    @cached_property
    def labels(self) -> Labels:
        names, count = self.encoding.names(0), self.elastic.predictors
        if count == 1:
            return Labels(names)
        return Labels(names * count, [k for k in self.coded.response.classes for _ in names])

    def require_origin(self) -> None:
        """Fit the unpenalised columns, and say in the user's terms if they separate."""
        try:
            _ = self.elastic.origin
        except SeparationError:
            name, names = self.coded.response.name, self.encoding.names(0)
            free = [names[j] for j in np.flatnonzero(self.elastic.factors == 0)]
            if free == ["Intercept"]:
                raise SeparationError(
                    f"The response '{name}' is {self.coded.y[0]:g} on every usable row, so the "
                    "intercept has no finite estimate. Check the filter and the missing values."
                ) from None
            raise SeparationError(
                f"The unpenalised columns ({listing(free)}) separate '{name}' completely, so they "
                "have no finite estimates. Penalise them too, or remove the one that gives the "
                "response away."
            ) from None

    def fit(self, lam: float, start: Floats | None = None) -> Fitted:
        """The exact fit at one lambda. `start` is a working solution at another."""
        inputs, elastic = self.inputs, self.elastic
        with numerics():
            self.require_origin()
            if lam > 0:
                point, passes = solve_at(elastic, lam, start)
                solution = self._solution(point.coef, passes)
            else:
                solution = self._unshrunk()
        training = Training(inputs.frame, inputs.complete, inputs.used, elastic.problem, solution)
        return replace(self.described(lam, solution), training=training)

    def warn_of_caveats(self, fitted: Fitted | None = None) -> None:
        """Of the fit, or by default of what every fit on the path shares."""
        elastic = self.elastic
        if fitted is None:
            estimate = elastic.estimate(elastic.origin.coef)
            shared = Solution(
                estimate, self._no_inverse, 0, 0, 0, 0, elastic.problem, self._settled
            )
            fitted = self.described(np.inf, shared)
        for caveat in caveats(fitted):
            warn(f"{caveat.message} {caveat.remedy}")

    def described(self, lam: float, solution: Solution) -> Fitted:
        likelihood, inputs = self.elastic.problem.likelihood, self.inputs
        dispersion, spare = 1.0, inputs.nobs - solution.rank
        if isinstance(likelihood, GLM) and likelihood.family.estimates_dispersion:
            dispersion = solution.pearson / spare if spare > 0 else np.nan
        numbers = Numbers(
            *(inputs.nobs, inputs.n_missing, solution.rank, max(2 * solution.loss, 0.0)),
            solution.pearson if isinstance(likelihood, GLM) else np.nan,
            *(dispersion, solution.passes, solution.separated_rows),
            **self.shape,
        )
        return Fitted(
            "glm" if isinstance(likelihood, GLM) else "multinomial",
            *(self.encoding, self.coded.response, likelihood, self.labels, solution.estimate),
            covariance=None,
            numbers=numbers,
            method="penalised",
            sampling="sampling_weights" in inputs.names,
            shrinkage=Shrinkage(lam, self.recipe.l1_ratio),
        )

    @property
    def _no_inverse(self) -> Covariance:
        return Covariance(np.zeros((self.elastic.problem.width, 0)))

    @property
    def _settled(self) -> int:
        return 0 if self.elastic.null is None else self.elastic.null.separated_rows

    def _solution(self, coef: Floats, passes: int) -> Solution:
        elastic = self.elastic
        finite = replace(elastic.problem, rows=elastic.rows)
        sums, estimate = finite.evaluate(coef, pearson=True), elastic.estimate(coef)
        rank = int(np.count_nonzero(elastic.free & ((coef != 0) | (elastic.net.l1 == 0))))
        loss, pearson = float(sums.loss), float(sums.pearson)
        return Solution(
            estimate, self._no_inverse, loss, pearson, rank, passes, finite, self._settled
        )

    def _unshrunk(self) -> Solution:
        width = len(self.encoding.names(0))
        if width > self.inputs.n:
            raise DataError(
                f"With a lambda of zero, {self.inputs.n:,} rows cannot determine {width:,} "
                "columns. Give a lambda above zero."
            )
        return self.elastic.unshrunk()


def ridge_fit(
    inputs: Inputs, family: str | Family, link: str | Link | None, event: Any, ridge: float
) -> Fitted:
    """A GLM with a ridge penalty on its standardised columns."""
    ridge = require_penalty("ridge", ridge)
    coded, likelihood, estimated = read_response(inputs, family, link, event)
    with numerics():
        model = Penalised.of(inputs, coded, Recipe(likelihood, estimated, 0.0))
    fitted = model.fit(ridge)
    model.warn_of_caveats(fitted)
    return fitted


def _table(inputs: Inputs, encoding: Encoding, coded: Coded, likelihood: Likelihood) -> Table:
    columns = encoding.encode(inputs.frame, "error", inputs.used)
    centred = [encoding.encoders[0].intercept] * len(encoding.predictors)
    designs = encoding.designs(columns, inputs.frame.n, centred, inputs.rows)
    rows = slice(None) if inputs.rows is None else inputs.rows
    offsets = tuple(o if o is None else o[rows].copy() for o in columns.offsets)
    weights, trials = None, coded.trials
    for factor in (inputs.weights, inputs.freq, trials):
        if factor is not None:
            weights = factor if weights is None else weights * factor
    binomial = isinstance(likelihood, GLM) and isinstance(likelihood.family, Binomial)
    if binomial and trials is None and not coded.binary and "weights" in inputs.names:
        trials = inputs.weights
    return Table(designs, coded.y, offsets, weights, inputs.freq, trials, None, inputs.threads)


def _penalty_weights(inputs: Inputs, encoder: Encoder, recipe: Recipe) -> tuple[Floats, Mask]:
    """Each column's penalty factor, and whether it is standardised."""
    factors = penalty_factors(encoder, recipe.penalty_factor)
    standardised = np.full(len(factors), recipe.standardize)
    if recipe.penalize is not None:
        part = inputs.formula.parts[0]
        chosen = {":".join(map(part.label, term)) for term in part.named(recipe.penalize)}
        for term in encoder.terms:
            columns = slice(term.columns.start, term.columns.stop)
            if term.label not in chosen:
                factors[columns] = 0
            elif not encoder.levels.keys().isdisjoint(term.factors):
                standardised[columns] = False
    return factors, standardised


def penalty_factors(
    encoder: Encoder, given: Mapping[str, float] | Sequence[float] | None
) -> Floats:
    """By column, the intercept's zero included."""
    first, names = int(encoder.intercept), encoder.names
    factors = np.ones(len(names))
    if isinstance(given, Mapping):
        places: dict[str, Any] = {name: j for j, name in enumerate(names) if j >= first}
        places = {term.label: list(term.columns) for term in encoder.terms} | places
        for name, value in given.items():
            if name not in places:
                raise DataError(
                    f"penalty_factor names '{name}', which is not a term or a column."
                    f"{nearest(name, list(places)[:2000])} They are {listing(places, 10)}."
                )
            factors[places[name]] = _as_factors([value])[0]
    elif given is not None:
        values = _as_factors(given)
        if len(values) != len(names) - first:
            raise DataError(
                f"penalty_factor has {len(values):,} values, but the model has "
                f"{len(names) - first:,} columns besides an intercept: {listing(names[first:], 10)}. "
                "Give one for each, or a dict by name."
            )
        factors[first:] = values
    factors[:first] = 0
    return factors


def _as_factors(given: Any) -> Floats:
    values = np.asarray(given)
    if (
        values.ndim != 1
        or values.dtype.kind not in "biuf"
        or not (np.isfinite(values) & (values >= 0)).all()
    ):
        raise DataError(
            "penalty_factor must hold finite numbers, zero or more, in a list or a dict. To "
            "exclude a column, leave it out of the formula."
        )
    return values.astype(float)
