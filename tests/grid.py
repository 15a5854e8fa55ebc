"""Every kind of term, model, weight and source, and every question that a fit can be asked."""

import pickle
import warnings
from dataclasses import asdict, is_dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
import polars as pl
from partitioned import split

import linkfit as lf
from linkfit.choices import PlotKind


@cache
def rows(n=240):
    rng = np.random.default_rng(0)
    x, z, g = rng.normal(size=n), rng.uniform(0, 3, n), rng.choice(list("abc"), n)
    unit, year = np.arange(n) * 8 // n, rng.integers(2000, 2004, n)
    level, slope = np.linspace(-0.9, 0.9, 8), 0.5 * np.cos(2 * np.arange(8))
    eta = (0.4 + slope[unit]) * x + 0.6 * np.sin(2 * z) + 0.3 * (g == "b") + level[unit]
    mean, chance = np.exp(eta), 1 / (1 + np.exp(-eta))
    columns = {
        "x": x,
        "z": z,
        "g": g,
        "unit": np.char.add("u", unit.astype(str)),
        "year": year,
        "treated": unit % 2,
        "district": rng.integers(0, 30, n),
        "w": rng.uniform(0.5, 2, n),
        "times": rng.choice(4, n, p=[0.1, 0.5, 0.3, 0.1]),
        "kept": rng.random(n) < 0.85,
        "y": eta + rng.normal(size=n),
        "event": 1 * (rng.random(n) < chance),
        "hits": rng.binomial(6, chance),
        "count": rng.poisson(2 * mean),
        "spread": rng.poisson(rng.gamma(2, 2 * mean)),
        "zeros": rng.poisson(rng.gamma(4, mean)) * (rng.logistic(size=n) > x / 2 - 1),
        "amount": rng.gamma(4, mean),
        "cost": rng.gamma(2 * rng.poisson(1.5 * mean), 1.0),
        "share": rng.beta(9 * chance + 0.5, 9.5 - 9 * chance),
        "grade": np.digitize(eta + rng.logistic(size=n), [-0.6, 0.8]),
    }
    data = pd.DataFrame(columns, index=np.arange(n) + 100)
    return data.assign(misses=6 - data.hits, log_w=np.log(data.w))


@cache
def new_rows():
    """Their `freq` is 1, so that they count alike for every fit."""
    return rows().query("kept and times > 0").iloc[::12].assign(times=1)


# Each is added to "x + g". The smaller model of a comparison leaves out x.
TERMS = {
    "interaction": "+ z * g",
    "intercepts": "+ (1 | unit)",
    "slopes": "+ (x | unit)",
    "smooth": "+ s(z, k=5)",
    "smooth_intercepts": "+ s(z, k=5) + (1 | unit)",
    "absorbed": "+ i(year, treated, ref=2001) | unit + year",
    "event_study": "+ unit + C(year) + i(year, treated, ref=2001)",
}


def _lasso(*arguments, **options):
    return lf.path(*arguments, lambdas=[0.05, 0.01], **options).at(0.01)


MODELS = {
    "lm": (lf.lm, "y", {}),
    "logit": (lf.glm, "event", {"family": "binomial"}),
    "trials": (lf.glm, "cbind(hits, misses)", {"family": "binomial", "link": "probit"}),
    "poisson": (lf.glm, "count", {"family": "poisson"}),
    "quasipoisson": (lf.glm, "spread", {"family": "quasipoisson"}),
    "gamma": (lf.glm, "amount", {"family": "gamma", "link": "log"}),
    "negbin": (lf.glm, "spread", {"family": "negbin"}),
    "tweedie": (lf.glm, "cost", {"family": "tweedie"}),
    "multinomial": (lf.multinomial, "grade", {}),
    "ordinal": (lf.ordinal, "grade", {}),
    "zeroinfl": (lf.zeroinfl, "zeros", {}),
    "hurdle": (lf.hurdle, "zeros", {"family": "negbin"}),
    "beta": (lf.beta, "share", {}),
    "firth": (lf.glm, "event", {"family": "binomial", "method": "firth"}),
    "ridge": (lf.glm, "count", {"family": "poisson", "ridge": 0.05}),
    "bayes": (lf.bayes, "count", {"family": "poisson", "draws": 400, "seed": 1}),
    "lasso": (_lasso, "y", {}),
}


class Sample(NamedTuple):
    """Rows, with the keywords and the terms that say how they count."""

    data: pd.DataFrame
    options: dict = {}  # noqa: RUF012
    term: str = ""


def _holed(d):
    at = np.arange(len(d))
    return d.assign(g=d.g.where(at % 19 != 3), w=d.w.where(at % 23 != 5))


# Each pair says the same thing in two ways.
WEIGHTS = {
    "none": lambda d: (Sample(d), Sample(d.sample(frac=1, random_state=0))),
    "weights": lambda d: (
        Sample(d.assign(w=d.times), {"weights": "w"}),
        Sample(d.assign(w=d.times)[d.times > 0], {"weights": "w"}),
    ),
    "freq": lambda d: (Sample(d, {"freq": "times"}), Sample(d.loc[d.index.repeat(d.times)])),
    "sampling_weights": lambda d: (
        Sample(d, {"sampling_weights": "w"}),
        Sample(d.assign(w=50 * d.w), {"sampling_weights": "w"}),
    ),
    "offset": lambda d: (Sample(d, {"offset": "log_w"}), Sample(d, term="+ offset(log_w)")),
    "exposure": lambda d: (Sample(d, {"exposure": "w"}), Sample(d, {"offset": "log_w"})),
    "subset": lambda d: (Sample(d, {"subset": "kept"}), Sample(d[d.kept])),
    "missing": lambda d: (
        Sample(_holed(d), {"offset": "w"}),
        Sample(_holed(d).dropna(), {"offset": "w"}),
    ),
}


def fit(model, terms, sample, convert=lambda data: data, fixed="x + g"):
    fitter, response, options = MODELS[model]
    formula = f"{response} ~ {fixed} {sample.term} {terms}"
    if fitter in (lf.zeroinfl, lf.hurdle):
        formula += " | 1"
    return fitter(formula, convert(sample.data), **options, **sample.options)


def _saved(fit):
    fit.save("fit.json")
    return lf.load("fit.json")


def _polars(data):
    return pl.DataFrame({name: data[name].replace({np.nan: None}).tolist() for name in data})


def _same(anything):
    return anything


# What is done to the data before the fit, and to the fit afterwards.
SOURCES = {
    "pandas": (_same, _same),
    "polars": (_polars, _same),
    "dask": (lambda data: split(data, (0, 0.4, 1)), _same),
    "saved": (_same, _saved),
    "pickled": (_same, lambda fit: pickle.loads(pickle.dumps(fit))),
}
ERRORS = {
    "model": _same,
    "robust": lambda fit: fit.robust(),
    "clustered": lambda fit: fit.robust("HC1", "district"),
}


def _report(fit):
    fit.report("fit.html")
    return Path("fit.html").read_text("utf-8")


# These are Python, in which `first` names a slope of x and `small` makes the fit without x.
PER_ROW = [
    "fit.predict()",
    "fit.interval()",
    "fit.residuals()",
    "fit.residuals('pearson')",
    "fit.residuals('working')",
    "fit.residuals('studentized')",
    "fit.working_weights",
    "fit.influence()",
]
RANDOM = [
    "fit.residuals('quantile', seed=1)",
    "fit.simulate(2, seed=1)",
    "fit.validate(boot=3, seed=1)",
]
PROPERTIES = """absorbed adj_r2 aic bic classes coef deviance df_resid dispersion draws edf ess
    family formula iterations levels link loglik n_missing nobs null_deviance pearson_chi2 power r2
    random rhat rss sampler se sigma smooths theta theta_se vcov within_r2"""
QUESTIONS = [
    *(f"fit.{name}" for name in PROPERTIES.split()),
    *PER_ROW,
    *RANDOM,
    "fit.table()",
    "fit.table(exp=True)",
    "fit.table(reference=True)",
    "fit.test('g')",
    "fit.estimate(first)",
    "fit.test(first)",
    "fit.drop1()",
    "fit.anova()",
    "fit.anova(2)",
    "fit.anova(3)",
    "fit.f_test()",
    "fit.brant()",
    "fit.robust().se",
    "fit.robust('HC2').se",
    "fit.robust(cluster='district').se",
    "fit.robust('HC1', ['unit', 'district']).se",
    "fit.predict(new)",
    "fit.predict(new, 'link')",
    "fit.predict(new, 'pmf', upto=3)",
    "fit.predict(new, 'zero')",
    "fit.predict(new, random='average')",
    "fit.interval(new)",
    "fit.interval(new, random='zero')",
    "fit.interval(new, 'prediction')",
    "fit.simulate(2, seed=1, data=new)",
    "fit.effects()",
    "fit.effects('x', 'ratio', by='g')",
    "fit.effects('x', data=new)",
    "fit.means('g')",
    "fit.means('g', over='balanced')",
    "fit.contrasts('g')",
    "fit.contrasts('g', kind='link')",
    "fit.check().codes",
    "fit.vif()",
    "fit.pseudo_r2()",
    "fit.gof()",
    "fit.overdispersion()",
    "fit.score()",
    "fit.score(new)",
    "fit.actual_expected(by='g')",
    "fit.actual_expected(new, 'g')",
    "fit.components()",
    "fit.icc()",
    "fit.smooth('s(z, k=5)')",
    "fit.smooth('s(z, k=5)', new)",
    "str(fit.summary())",
    "fit._repr_html_()",
    "lf.compare(small(), fit)",
    "lf.rank({'small': small(), 'big': fit})",
    "str(lf.table([small(), fit]))",
    "lf.pool([fit, fit]).table()",
    "lf.pool([fit, fit]).test(first)",
    "str(lf.pool([fit, fit]))",
]
SLOW = [
    "fit.table(ci='profile')",
    "fit.components(ci='profile')",
    "len(report(fit)) > 0",
    "len(fit.plot('effect', 'x').axes)",
    *(f"len(fit.plot({kind!r}).axes)" for kind in get_args(PlotKind) if kind != "effect"),
]


class Answer(NamedTuple):
    """What came back, or else the refusal, and whether linkfit warned."""

    value: object = None
    refusal: str | None = None
    warned: bool = False


def attempt(work):
    """Any exception or warning but linkfit's own is a crash, and is raised."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("always", lf.LinkfitWarning)
        try:
            value = work()
            value = value.compute() if hasattr(value, "dask") else value
        except lf.LinkfitError as error:
            return Answer(refusal=str(error))
    return Answer(value, warned=any(w.category is lf.LinkfitWarning for w in caught))


def ask(question, fit, small):
    name = question.removeprefix("fit.").partition("(")[0].partition(".")[0]
    if question.startswith("fit.") and not hasattr(type(fit), name):
        return Answer(refusal=f"A {type(fit).__name__} has no {name}.")
    label = slope_of(fit)
    first = label if isinstance(label, str) else f"{label[0]}:{label[1]}"
    names = {"lf": lf, "report": _report, "fit": fit, "small": small, "first": first}
    return attempt(lambda: eval(question, names | {"new": new_rows()}))


def slope_of(fit):
    return next(label for label in fit.coef.index if np.atleast_1d(label)[-1] == "x")


def numbers(value, name=""):
    """Take an answer apart into named arrays of numbers."""
    if isinstance(value, lf.GroupEffects):
        value = {part: getattr(value, part) for part in ("sd", "modes", "se")}
    elif isinstance(value, lf.Test):
        value = {"statistic": value.statistic, "df": np.array(value.df), "p": value.p}
    elif hasattr(value, "_asdict") or (is_dataclass(value) and not isinstance(value, lf.Family)):
        value = asdict(value) if is_dataclass(value) else value._asdict()
    if isinstance(value, dict | pd.DataFrame):
        return {
            label: array
            for key, part in value.items()
            for label, array in numbers(part, f"{name} {key}".strip()).items()
        }
    array = np.asarray(value if isinstance(value, pd.Series | np.ndarray | int | float) else "")
    if array.ndim == 2:
        return numbers(pd.DataFrame(array), name)
    return {name: np.atleast_1d(array).astype(float)} if array.dtype.kind in "biuf" else {}
