"""Responses that are classes: unordered (multinomial) or ranked (ordinal)."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from linkfit.api.fits import MultinomialFit, OrdinalFit
from linkfit.api.fitters.assemble import assemble, intercepts_of
from linkfit.errors import ConvergenceError, DataError, listing, nearest, require_choice
from linkfit.families.links import Cumulative, as_link
from linkfit.formula import Encoder
from linkfit.frames.columns import match_levels, plain
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.likelihoods.multinomial import Multinomial
from linkfit.likelihoods.ordinal import Ordinal
from linkfit.models import responses
from linkfit.models.encoding import Predictor
from linkfit.models.fitted import Labels
from linkfit.models.frame import Options, model_frame
from linkfit.solve.centring import InterceptIndex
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
    likelihood, encoder, others = Multinomial(len(classes), first), inputs.learn(), len(classes) - 1
    encoding = inputs.encoding([encoder], [Predictor(0)] * others)
    intercepts = intercepts_of([encoder] * others)
    rows = inputs.posed(encoding, coded, [bool(intercept.columns) for intercept in intercepts])
    groups = [classes[k] for k in likelihood.modelled for _ in encoder.names]
    labels, problem = (
        Labels(encoder.names * others, groups),
        Problem(likelihood, rows, intercepts, names=encoder.names * others),
    )
    return MultinomialFit(
        assemble("multinomial", inputs, encoding, coded, labels, problem, solve(problem))
    )


def ordinal(
    formula: str,
    data: Any,
    link: str | Cumulative = "logit",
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
        require_choice("link", link, ("logit", "probit", "cloglog", "cauchit"))
    cumulative = as_link(link)
    assert isinstance(cumulative, Cumulative)
    inputs = model_frame(formula, data, options)
    inputs.check_exposure(cumulative.name)
    coded = responses.classes(inputs, order, ranked=True)
    response = coded.response
    encoder = inputs.learn(intercept=True)  # the cuts stand in for it
    cuts = [f"{low}|{high}" for low, high in pairwise(response.classes)]
    free = _columns_of(encoder, [nonparallel] if isinstance(nonparallel, str) else nonparallel)
    shared = tuple(sorted(set(range(1, len(encoder.names))) - set(free)))
    per_cut = [Predictor(0, free, offset=False)] * len(cuts) if free else []
    encoding = inputs.encoding(
        [encoder], [Predictor(0, shared), *per_cut, *[Predictor(None)] * len(cuts)]
    )

    names = encoding.names(0) + [f"{cut}:{encoder.names[j]}" for cut in cuts for j in free] + cuts
    at = range(len(names) - len(cuts), len(names))
    own = [InterceptIndex((j,), -1.0) for j in at] if free else []
    intercepts = (InterceptIndex(tuple(at), -1.0), *own, *(InterceptIndex((j,)) for j in at))
    rows = inputs.posed(encoding, coded, [True] * len(intercepts))
    problem = Problem(Ordinal(len(cuts) + 1, cumulative, bool(free)), rows, intercepts, names=names)
    solution = _uncrossed(problem) if free else solve_globally(problem)
    return OrdinalFit(
        assemble("ordinal", inputs, encoding, coded, Labels(names), problem, solution)
    )


def _columns_of(encoder: Encoder, labels: Sequence[str]) -> tuple[int, ...]:
    terms = {term.label: term.columns for term in encoder.terms} if len(labels) else {}
    for label in labels:
        if label not in terms:
            raise DataError(
                f"nonparallel names '{label}', which is not a term.{nearest(label, terms)} "
                f"The terms are {listing(terms, 20)}."
            )
    return tuple(sorted({j for label in labels for j in terms[label]}))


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
