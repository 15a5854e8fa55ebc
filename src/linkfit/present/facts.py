"""A fit in words: what it models, on which rows, and how well."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linkfit.errors import counted
from linkfit.inference import criteria
from linkfit.inference.absorbed import within_r2
from linkfit.inference.term_levels import terms_of
from linkfit.inference.testing.terms import overall
from linkfit.models.encoding import array_column
from linkfit.models.fitted import Fitted
from linkfit.present import random
from linkfit.present.digits import df_text, first_few, fixed, number, p_value

_MOST_FACTORS = 12
_QUICK_WALD = 500  # a joint test of more coefficients would make printing slow
_PER_ROW = {
    "weights": ("Weights", ""),
    "freq": ("Frequencies", "; each row is counted that many times"),
    "sampling_weights": ("Weights", ", as sampling weights"),
    "offset": ("Offset", ""),
    "exposure": ("Exposure", ""),
    "subset": ("Subset", "; only the rows where it is true"),
}


class Fact(NamedTuple):
    label: str
    text: str


def title(fitted: Fitted) -> str:
    """Name the model and its method, without a full stop."""
    if fitted.smooths is not None:
        return model_name(fitted) + ", by REML"
    how = "" if fitted.random is None else f", by {random.criterion(fitted.random)}"
    return model_name(fitted) + how


def model_name(fitted: Fitted) -> str:
    method = {"firth": "Firth's bias-reduced ", "bayes": "Bayesian ", "penalised": "penalised "}
    words = method.get(fitted.method, "") + fitted.model.title
    kind = "" if fitted.smooths is None else " additive"
    kind += "" if fitted.random is None else " mixed"
    if kind:
        words = words.replace(" regression of ", f"{kind} model of ", 1)
        words = re.sub("^linear (?=additive)", "", words)
    return words[0].upper() + words[1:]


def facts(fitted: Fitted) -> Iterator[Fact]:
    """Yield what a reader must know to read the coefficients."""
    yield Fact("Formula", " ".join(fitted.encoding.formula.text.split()))
    yield from map(Fact._make, fitted.model.response_facts(fitted.encoding))
    numbers = fitted.statistics
    missing = f"{numbers.n_missing:,} left out for a missing value" if numbers.n_missing else ""
    yield Fact("Rows", f"{numbers.nobs:,} used, {missing or 'none missing'}")
    yield from _factors(fitted)
    for keyword, (label, meaning) in _PER_ROW.items():
        if (column := getattr(fitted.encoding, keyword)) is not None:
            yield Fact(label, ("an array" if column == array_column(keyword) else column) + meaning)
    if fitted.sandwich is not None:
        df = fitted.uncertainty.df
        on = f"; tests on {df:,.6g} df" if np.isfinite(df) else ""
        yield Fact("Errors", f"robust; {fitted.sandwich.label}{on}")
    if fitted.shrinkage is not None:
        lam, mix = fitted.shrinkage.lam, fitted.shrinkage.l1_ratio
        name = {0.0: "ridge", 1.0: "lasso"}.get(mix, f"elastic net, l1_ratio {mix:g}")
        yield Fact("Penalty", f"{name}, lambda {lam:.4g}; shrunken estimates have no p-values")
    if (posterior := fitted.posterior) is not None:
        drawn = f"{len(posterior.draws):,} draws in {counted(posterior.chains, 'chain')}"
        yield Fact("Posterior", f"{drawn}, by {posterior.sampler}")


def _factors(fitted: Fitted) -> Iterator[Fact]:
    """Name each factor's coding. A call of i() may give it another than the other terms do."""
    bases: dict[tuple[str, str], str] = {}
    others, named = {}, set[str]()
    for term, _, product in terms_of(fitted.encoding):
        encoder = fitted.encoding.encoders[term.part]
        for variable, is_full in zip(product, encoder.has_every_level(product), strict=True):
            if (coding := encoder.learned.codings.get(variable)) is None:
                continue
            label, base = encoder.learned.terms.label(variable), str(coding.levels[0])
            if coding.contrast != "treatment":
                others[label, coding.contrast] = f"{label}: {coding.contrast}"
            elif not is_full:
                where = f" in {term.label}" * (label in named)
                bases.setdefault((label, base), f"{label} = {base}{where}")
                named.add(label)
    for label, found in (("Base levels", bases), ("Contrasts", others)):
        if found:
            yield Fact(label, first_few(list(found.values()), _MOST_FACTORS))


def statistics(fitted: Fitted, level: float) -> Iterator[Fact]:
    """Yield the measures of fit that have a value for this model."""
    if fitted.posterior is not None:
        yield from _posterior_extras(fitted, level)
    yield from _ancillary(fitted)
    if fitted.uncertainty.is_shrunken:
        where = " at the posterior mean" if fitted.posterior else ""
        yield Fact("Deviance", fixed(fitted.statistics.deviance) + where)
        return
    if fitted.smooths is not None:
        among = ", with the random effects" * (fitted.random is not None)
        yield Fact("Total edf", f"{fitted.edf:,.2f}{among}")
    if fitted.random is not None:
        yield from _mixed(fitted)
    else:
        yield from _least_squares(fitted) if fitted.model.is_least_squares else _deviances(fitted)
    loglik = criteria.loglik(fitted)
    if random.is_restricted(fitted):  # Its AIC could not choose among terms.
        yield Fact("Log-likelihood", f"{fixed(loglik)} (restricted)")
    elif np.isfinite(loglik):
        aic, bic = criteria.aic(fitted), criteria.bic(fitted)
        yield Fact("Log-likelihood", f"{fixed(loglik)} (AIC {fixed(aic)}, BIC {fixed(bic)})")


def _posterior_extras(fitted: Fitted, level: float) -> Iterator[Fact]:
    assert fitted.posterior is not None
    extras, ess = fitted.posterior.extras, fitted.posterior.ess
    for (name, draws), size in zip(extras.items(), ess[len(ess) - len(extras) :], strict=True):
        own = fitted.model.ancillary
        value = own.value if own and own.name == name else fitted.statistics.dispersion
        lower, upper = map(number, np.quantile(draws, [0.5 - level / 2, 0.5 + level / 2]))
        spread = f"{100 * level:.6g}% between {lower} and {upper}; ESS {size:,.0f}"
        yield Fact(name.title(), f"{number(value)} ({spread})")


def _ancillary(fitted: Fitted) -> Iterator[Fact]:
    if (given := fitted.model.fixed_parameter) is not None:
        yield Fact(given.name.title(), f"{given.value:g} (fixed)")
    elif (ancillary := fitted.model.ancillary) is not None and fitted.posterior is None:
        se = f" (se {number(ancillary.se)})" if np.isfinite(ancillary.se) else ""
        yield Fact(ancillary.name.title(), number(ancillary.value, ancillary.se) + se)


def _deviances(fitted: Fitted) -> Iterator[Fact]:
    null = criteria.null_deviance(fitted)
    against = f" (null model {fixed(null)})" if np.isfinite(null) else ""
    residual = df_text(fitted.df_resid)
    yield Fact("Deviance", f"{fixed(fitted.statistics.deviance)} on {residual} df{against}")
    if fitted.model.estimates_dispersion and np.isfinite(fitted.statistics.dispersion):
        df = fitted.statistics.df_pearson
        on = "" if df_text(df) == residual else f" on {df:,.0f} df"
        on += ", without the separated rows" if on and fitted.statistics.separated_rows else ""
        yield Fact("Dispersion", number(fitted.statistics.dispersion) + on)


def _mixed(fitted: Fitted) -> Iterator[Fact]:
    """A mixed model has no residual degrees of freedom, and no deviance but its log-likelihood."""
    is_linear = fitted.model.is_least_squares
    if fitted.model.estimates_dispersion and not is_linear:
        yield Fact("Dispersion", number(fitted.statistics.dispersion))
    scale = "" if is_linear else "; on the link's scale"
    if icc := random.plain_icc(fitted):
        yield Fact("ICC", ", ".join(f"{name} {share:.3f}" for name, share in icc.items()) + scale)
    if np.isfinite(r2 := random.mixed_r2(fitted)).all():
        yield Fact(
            "R-squared", f"{r2.marginal:.3f} marginal, {r2.conditional:.3f} conditional{scale}"
        )


def _least_squares(fitted: Fitted) -> Iterator[Fact]:
    if fitted.df_resid <= 0:
        return
    sigma = number(np.sqrt(fitted.statistics.dispersion))
    yield Fact("Residual sd", f"{sigma} on {df_text(fitted.df_resid)} df")
    if np.isfinite(r2 := criteria.r2(fitted)):
        about = "" if fitted.has_intercept else "; about zero, not the mean"
        adjusted = number(criteria.adj_r2(fitted), 1 - r2)
        yield Fact("R-squared", f"{number(r2, 1 - r2)} (adjusted {adjusted}){about}")
    if fitted.absorbed is not None and len(fitted.coef) and np.isfinite(r2 := within_r2(fitted)):
        yield Fact("Within R-squared", number(r2, 1 - r2))
    if fitted.smooths or (fitted.sandwich is not None and len(fitted.coef) > _QUICK_WALD):
        return
    test = overall(fitted, quiet=True)
    if np.isfinite(test.statistic):
        df = " and ".join(f"{value:,.0f}" for value in np.ravel(test.df))
        yield Fact("All slopes zero", f"F {fixed(test.statistic)} on {df} df, p {p_value(test.p)}")
