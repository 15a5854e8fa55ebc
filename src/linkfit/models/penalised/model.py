"""Building a penalised problem from some rows, and a fitted model from its solution."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, SeparationError, listing
from linkfit.families.family import Family
from linkfit.families.links import Link
from linkfit.likelihoods.multinomial import Multinomial
from linkfit.models import ancillary, responses
from linkfit.models.caveats import caveats, warn_of
from linkfit.models.encoding import Encoding
from linkfit.models.fitted import Fitted
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.models.penalised.penalty_factors import penalty_weights
from linkfit.models.problem import glm_of, statistics_of
from linkfit.models.types.base import ModelType
from linkfit.models.types.classes import MultinomialModel
from linkfit.paths.path import select, solve_at
from linkfit.paths.problem import PathProblem
from linkfit.solve.centring import InterceptIndex
from linkfit.solve.covariance import Covariance
from linkfit.solve.optimum import Solution
from linkfit.solve.penalty import Penalty
from linkfit.solve.problem import Problem
from linkfit.threads import numerics
from linkfit.uncertainty.base import Unavailable

_ROWS_PER_COLUMN = 5  # with fewer, theta and the power are not estimated from all the columns
_SHAPE_COLUMNS = 2000
_LARGEST_PENALTY = 1e100


@dataclass(frozen=True)
class Recipe:
    """What the user asked for. It holds nothing learned from the predictors."""

    model: ModelType
    estimated: ancillary.Estimator | None  # if the family's parameter is to be estimated
    l1_ratio: float
    standardize: bool = True
    penalty_factor: Any = None
    penalize: tuple[str, ...] | None = None


def read_response(
    inputs: ModelFrame, family: str | Family, link: str | Link | None, event: Any
) -> tuple[CodedResponse, ModelType, ancillary.Estimator | None]:
    """Return the coded response, its model, and how to estimate the family's parameter."""
    if isinstance(family, str) and family == "multinomial":
        if link not in (None, "logit") or event is not None:
            raise DataError("family='multinomial' takes no link= or event=. Leave them out.")
        inputs.check_exposure("multinomial logit")
        coded = responses.classes(inputs)
        likelihood = Multinomial(len(coded.response.classes), None)
        return coded, MultinomialModel(coded.response, likelihood), None
    family, estimated = ancillary.stand_in(family)
    model, coded = glm_of(inputs, family, link, event)
    return coded, model, estimated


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
    """A penalised model, built on the rows that `inputs` uses."""

    inputs: ModelFrame
    coded: CodedResponse
    recipe: Recipe
    encoding: Encoding
    elastic: PathProblem
    model: ModelType  # with any theta or power at its estimate

    @staticmethod
    def of(inputs: ModelFrame, coded: CodedResponse, recipe: Recipe) -> "Penalised":
        """Learn the columns and any theta or power from the rows, within `numerics`."""
        encoder = inputs.learn(keep_levels=recipe.penalize or ())
        model, width = recipe.model, len(encoder.names)
        encoding = inputs.encoding([encoder], model.predictors([encoder]), coded.summed)
        count = len(encoding.predictors)
        intercepts = tuple(InterceptIndex((k * width,) * encoder.intercept) for k in range(count))
        table = inputs.dataset(encoding, coded, [encoder.intercept] * count, limited=False)
        problem = Problem(model.likelihood, table, intercepts, names=encoder.names * count)
        choices = recipe.penalty_factor, recipe.penalize, recipe.standardize
        weights = penalty_weights(inputs.formula.parts[0], encoder, *choices)
        elastic = PathProblem.of(problem, recipe.l1_ratio, *weights)
        problem = elastic.problem
        if recipe.estimated is None:
            return Penalised(inputs, coded, recipe, encoding, elastic, model)
        room = min(inputs.nobs / _ROWS_PER_COLUMN, _SHAPE_COLUMNS)
        basis = problem if width <= room else elastic.restricted_to(select(elastic, room))
        found = recipe.estimated(basis)
        model = replace(model, likelihood=found.problem.likelihood, ancillary=found.ancillary)
        elastic = replace(elastic, problem=replace(problem, likelihood=model.likelihood))
        return Penalised(inputs, coded, recipe, encoding, elastic, model)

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
        """Return the exact fit at one lambda. `start` is the centred solution at another."""
        inputs, elastic = self.inputs, self.elastic
        with numerics():
            self.require_origin()
            if lam > 0:
                point, passes, df = solve_at(
                    elastic, lam, start, with_df=self.model.estimates_dispersion
                )
                solution = self._solution(point.coef, passes)
            else:
                solution = self._unshrunk()
                df = solution.rank - solution.diverging
        problem = elastic.problem
        if lam > 0 and elastic.l1_ratio == 0 and elastic.predictors == 1:  # Newton can refit this
            problem = replace(
                problem, penalty=Penalty(lam * elastic.moments.weight * elastic.net.l2)
            )
        fitted = self.described(lam, solution, df)
        return replace(fitted, training=inputs.training(problem, solution))

    def warn_of_caveats(self, fitted: Fitted | None = None) -> None:
        """Warn of the fit's caveats, or by default of those that every fit on the path shares."""
        elastic = self.elastic
        if fitted is None:
            estimate = elastic.estimate(elastic.origin.coef)
            shared = Solution(
                estimate, self._no_inverse, 0, 0, 0, 0, elastic.problem, self._separated_rows
            )
            fitted = self.described(np.inf, shared, 0)
        warn_of(caveats(fitted))

    def described(self, lam: float, solution: Solution, df: float) -> Fitted:
        """Make the fit of a solution that has `df` effective degrees of freedom."""
        return Fitted(
            *(self.model, self.encoding, solution.estimate, Unavailable(lam, self.recipe.l1_ratio)),
            statistics_of(self.inputs, self.model, solution, solution.rank, df),
            method="penalised",
            warned=self.coded.warned,
            missing=self.inputs.missing_by_column,
        )

    @property
    def _no_inverse(self) -> Covariance:
        return Covariance(np.zeros((self.elastic.problem.width, 0)))

    @property
    def _separated_rows(self) -> int:
        return 0 if self.elastic.null is None else self.elastic.null.separated_rows

    def _solution(self, coef: Floats, passes: int) -> Solution:
        elastic = self.elastic
        finite = replace(elastic.problem, rows=elastic.rows)
        sums, estimate = finite.evaluate(coef, pearson=True), elastic.estimate(coef)
        rank = int(np.count_nonzero(elastic.active(coef)))
        loss, pearson = float(sums.loss), float(sums.pearson)
        return Solution(
            estimate, self._no_inverse, loss, pearson, rank, passes, finite, self._separated_rows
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
    inputs: ModelFrame, family: str | Family, link: str | Link | None, event: Any, ridge: float
) -> Fitted:
    """Fit a GLM with a ridge penalty on its standardised columns."""
    ridge = require_penalty("ridge", ridge)
    coded, model, estimated = read_response(inputs, family, link, event)
    with numerics():
        penalised = Penalised.of(inputs, coded, Recipe(model, estimated, 0.0))
    fitted = penalised.fit(ridge)
    penalised.warn_of_caveats(fitted)
    return fitted
