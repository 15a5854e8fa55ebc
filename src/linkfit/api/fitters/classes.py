"""Responses that are classes: unordered (multinomial) or ranked (ordinal)."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from linkfit.api.fits import MultinomialFit, OrdinalFit
from linkfit.api.fitters.assemble import assemble, model_frame
from linkfit.choices import CumulativeLink
from linkfit.errors import ConvergenceError, DataError, listing, require_choice
from linkfit.families.links import Cumulative, as_link
from linkfit.frames.columns import match_levels, plain
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.likelihoods.multinomial import Multinomial
from linkfit.models import responses
from linkfit.models.frame import Options
from linkfit.models.problem import build_problem
from linkfit.models.types.classes import MultinomialModel, OrdinalModel
from linkfit.solve.dataset import RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import solve_globally
from linkfit.threads import numerics


def multinomial(
    formula: str, data: Any, base: Any = None, **options: Unpack[Options]
) -> MultinomialFit:
    """Fit a softmax regression: each class's log odds against `base`, by default the first.

    An offset is added to every class's log odds. See `Options` for the keywords that every fitter
    takes.
    """
    inputs = model_frame(formula, data, options)
    inputs.check_exposure("multinomial logit")
    coded = responses.classes(inputs)
    response = coded.response
    classes = response.classes
    first = 0 if base is None else match_levels([plain(base)], classes)[0]
    if first < 0:
        raise DataError(
            f"base={base!r} is not a class of '{response.name}': {listing(classes, 20)}."
        )
    model = MultinomialModel(response, Multinomial(len(classes), first))
    encoding, problem = build_problem(inputs, model, coded)
    return MultinomialFit(assemble(inputs, model, coded, encoding, problem, solve(problem)))


def ordinal(
    formula: str,
    data: Any,
    link: CumulativeLink | Cumulative = "logit",
    order: Sequence[Any] | None = None,
    nonparallel: Sequence[str] | str = (),
    **options: Unpack[Options],
) -> OrdinalFit:
    """Fit a cumulative link model, g(P(y <= j)) = cut_j - x'b.

    `link` is "logit", "probit", "cloglog" or "cauchit". The classes' order comes from `order`, a
    declared order or numerals. Terms in `nonparallel` get a slope per cut, named like
    "Low|Medium:age". See `Options` for the keywords that every fitter takes.
    """
    if not isinstance(link, Cumulative):
        require_choice("link", link, CumulativeLink)
    cumulative = as_link(link)
    assert isinstance(cumulative, Cumulative)
    inputs = model_frame(formula, data, options)
    inputs.check_exposure(cumulative.name)
    coded = responses.classes(inputs, order, ranked=True)
    terms = [nonparallel] if isinstance(nonparallel, str) else nonparallel
    model = OrdinalModel.of(coded.response, cumulative, terms)
    encoding, problem = build_problem(inputs, model, coded)
    solution = _uncrossed(problem) if model.nonparallel else solve_globally(problem)
    return OrdinalFit(assemble(inputs, model, coded, encoding, problem, solution))


def _uncrossed(problem: Problem) -> Solution:
    """Per-cut slopes can make the cuts cross, and so give a class a negative probability."""
    try:
        solution = solve_globally(problem)
    except ConvergenceError:
        pass
    else:
        with numerics():
            if not problem.rows.sum(partial(_crossed, problem.likelihood, solution.estimate)):
                return solution
    raise ConvergenceError(
        "The optimum is on the edge of the model's range: the nonparallel slopes make two cuts "
        "cross on some rows. Free fewer terms, merge sparse classes, or use multinomial()."
    )


def _crossed(likelihood: Likelihood, estimate: Estimate, block: RowBlock) -> int:
    return int(np.isnan(likelihood.mean(estimate.eta(likelihood, block))).sum())
