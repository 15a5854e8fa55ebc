"""The calibration study: how often each default test or interval errs, at a nominal 5%.

Run `python benchmarks/interval_coverage.py [--repeats N] [STUDY ...]`. The data are simulated, with
a true null. A result that linkfit declines to give, as NaN or an error, is counted apart. It exits
1 if a rate is outside 2% to 9%.
"""

import argparse
import sys
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import linkfit as lf

LEAST, MOST = 0.02, 0.09
STUDIES = {}


def study(function):
    """Register a function that simulates one data set, and yields each result's name and error."""
    STUDIES[function.__name__] = function
    return function


def rejects(p):
    return np.nan if np.isnan(p) else float(p < 0.05)


def misses(interval, truth):
    lower, upper = np.asarray(interval["lower"]), np.asarray(interval["upper"])
    return np.mean(np.where(np.isnan(lower + upper), np.nan, (truth < lower) | (upper < truth)))


def predictors(rng, n):
    """`x` has an effect. The number `z` and the four levels of `g` have none."""
    columns = {"x": rng.normal(size=n), "z": rng.normal(size=n), "g": np.resize(list("abcd"), n)}
    return pd.DataFrame(columns)


def usual_tests(fit, z="z", g="g"):
    yield "table", rejects(fit.table().p[z])
    dropped = fit.drop1().p
    yield "drop1, a factor", rejects(dropped[g])


def tweedie(rng, mean, dispersion, power=1.5):
    claims = rng.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    return rng.gamma(
        claims * (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)
    )


def overdispersed(rng, mean, factor):
    return rng.poisson(rng.gamma(mean / (factor - 1), factor - 1))


@study
def linear_15_rows(rng):
    data = predictors(rng, 25).assign(y=lambda d: d.x + rng.normal(size=25))
    fit = lf.lm("y ~ x + z + g", data[:15])
    yield from usual_tests(fit)
    yield "interval", misses(fit.interval(data[15:]), data.x[15:])
    yield "prediction", misses(fit.interval(data[15:], "prediction"), data.y[15:])
    yield "f_test", rejects(lf.lm("y ~ z + g", data).f_test().p)


@study
def unequal_variances_40_rows(rng):
    data = predictors(rng, 40).assign(y=lambda d: d.x + (0.5 + abs(d.z)) * rng.normal(size=40))
    yield from usual_tests(lf.lm("y ~ x + z + g", data).robust())


@study
def logistic_150_rows(rng):
    data = predictors(rng, 150).assign(treated=rng.integers(2, size=150))

    def risk(treated):
        return expit(-0.5 + 0.7 * data.x + 0.6 * treated)

    data["y"] = rng.random(150) < risk(data.treated)
    fit = lf.glm("y ~ x + treated + z + g", data, "binomial")
    yield from usual_tests(fit)
    yield "test, three coefficients", rejects(fit.test("g[T.b], g[T.c], g[T.d]").p)
    yield "gof", rejects(fit.gof().p)
    yield "interval", misses(fit.interval(data[:5]), risk(data.treated)[:5])
    slope = 0.7 * np.mean(risk(data.treated) * (1 - risk(data.treated)))
    effects = fit.effects(["x", "treated"])
    yield "effects, a slope", misses(effects.iloc[0], slope)
    yield "effects, a difference", misses(effects.iloc[1], np.mean(risk(1) - risk(0)))
    yield (
        "effects, a ratio",
        misses(fit.effects("treated", "ratio"), risk(1).mean() / risk(0).mean()),
    )
    yield "means", misses(fit.means("g").iloc[1], risk(data.treated).mean())
    score = data.z + data.treated
    yield (
        "auc_interval",
        misses(lf.metrics.auc_interval(data.treated, score)._asdict(), ndtr(0.5**0.5)),
    )


@study
def firth_60_rows(rng):
    data = predictors(rng, 60).assign(y=lambda d: rng.random(60) < expit(d.x - 1))
    yield from usual_tests(lf.glm("y ~ x + z + g", data, "binomial", method="firth"))


@study
def grouped_binomial(rng):
    data = predictors(rng, 30).assign(n=rng.integers(10, 60, 30))
    data["y"] = rng.binomial(data.n, expit(data.x / 2))
    fit = lf.glm("cbind(y, n - y) ~ x + z + g", data, "binomial")
    yield from usual_tests(fit)
    yield from ((f"gof, {kind}", rejects(fit.gof(kind).p)) for kind in ("deviance", "pearson"))


def poisson_counts(rng, mean):
    data = predictors(rng, 300).assign(y=lambda d: rng.poisson(mean * np.exp(d.x / 2)))
    fit = lf.glm("y ~ x + z + g", data, "poisson")
    yield from usual_tests(fit)
    yield from ((f"gof, {kind}", rejects(fit.gof(kind).p)) for kind in ("deviance", "pearson"))
    yield "overdispersion", rejects(fit.overdispersion().p)
    yield "compare with negbin", rejects(lf.compare(fit, lf.glm(fit.formula, data, "negbin")).p)


@study
def poisson_sparse(rng):
    yield from poisson_counts(rng, 0.15)


@study
def poisson_mean_3(rng):
    yield from poisson_counts(rng, 3)


@study
def poisson_of_amounts(rng):
    data = predictors(rng, 200).assign(y=lambda d: rng.gamma(2, 30 * np.exp(d.x / 2)))
    yield from usual_tests(lf.glm("y ~ x + z + g", data, "poisson"))


@study
def quasipoisson_sparse(rng):
    data = predictors(rng, 1000).assign(y=lambda d: overdispersed(rng, 0.1 * np.exp(d.x / 2), 3))
    fit = lf.glm("y ~ x + z + g", data, "quasipoisson")
    yield from usual_tests(fit)
    yield "anova", rejects(fit.anova().p["g"])


@study
def quasipoisson_separated(rng):
    data = predictors(rng, 200).assign(site=np.arange(200) // 10)
    data["y"] = overdispersed(rng, 3 * np.exp(data.x / 2), 3) * (data.site >= 10)
    yield from usual_tests(lf.glm("y ~ x + z + g + C(site)", data, "quasipoisson"))


@study
def negbin_100_rows(rng):
    data = predictors(rng, 100).assign(y=lambda d: rng.poisson(rng.gamma(1, 3 * np.exp(d.x / 2))))
    yield from usual_tests(lf.glm("y ~ x + z + g", data, "negbin"))


@study
def gamma_skewed(rng):
    data = predictors(rng, 210).assign(y=lambda d: rng.gamma(0.5, 2 * np.exp(d.x / 2)))
    fit = lf.glm("y ~ x + z + g", data[:200], "gamma", "log")
    yield from usual_tests(fit)
    yield "interval", misses(fit.interval(data[200:]), np.exp(data.x[200:] / 2))
    yield "prediction", misses(fit.interval(data[200:], "prediction"), data.y[200:])


@study
def gamma_of_lognormal_costs(rng):
    data = predictors(rng, 500).assign(y=lambda d: rng.lognormal(d.x / 2, 1.2))
    yield from usual_tests(lf.glm("y ~ x + z + g", data, "gamma", "log"))


@study
def inverse_gaussian(rng):
    data = predictors(rng, 200).assign(y=lambda d: rng.wald(np.exp(d.x / 4), 2))
    yield from usual_tests(lf.glm("y ~ x + z + g", data, "inverse_gaussian", "log"))


@study
def tweedie_costs(rng):
    data = predictors(rng, 2000).assign(years=rng.uniform(0.05, 1, 2000))
    data["y"] = data.years * tweedie(rng, 100 * np.exp(data.x / 3), 150 / data.years)
    yield from usual_tests(lf.glm("y ~ x + z + g", data, lf.Tweedie(1.5), exposure="years"))


@study
def counts_beyond_the_data(rng):
    """The rows are few and the new ones far out, so that the coefficients' error matters."""
    x = np.concatenate([rng.uniform(-1, 1, 30), rng.uniform(-3, 3, 10)])
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(5 + x / 2))})
    found = lf.glm("y ~ x", data[:30], "poisson").interval(data[30:], "prediction")
    yield "prediction", misses(found, data.y[30:])


@study
def classes_200_rows(rng):
    data = predictors(rng, 200)
    data["y"] = np.digitize(data.x + rng.logistic(size=200), [-1, 0.3, 1.5])
    fit = lf.ordinal("y ~ x + z + g", data)
    yield from ((f"ordinal, {name}", error) for name, error in usual_tests(fit))
    yield "ordinal, robust", rejects(fit.robust().table().p["z"])
    yield "ordinal, gof", rejects(fit.gof().p)
    yield "ordinal, brant", rejects(fit.brant().p)
    data["y"] = np.argmax(np.outer(data.x, [0, 0.5, -0.5]) + rng.gumbel(size=(200, 3)), axis=1)
    fit = lf.multinomial("y ~ x + z + g", data)
    yield from ((f"multinomial, {name}", error) for name, error in usual_tests(fit, (1, "z")))
    yield "multinomial, gof", rejects(fit.gof().p)


@study
def shares_100_rows(rng):
    data = predictors(rng, 101)
    mean = expit(data.x / 2 - 1)
    data["y"] = rng.beta(10 * mean, 10 * (1 - mean))
    fit = lf.beta("y ~ x + z + g", data[:100])
    yield from usual_tests(fit, ("mean", "z"), ("mean", "g"))
    yield "prediction", misses(fit.interval(data[100:], "prediction"), data.y[100])


@study
def zeros_300_rows(rng):
    data = predictors(rng, 300)
    data["y"] = rng.poisson(3 * np.exp(data.x / 3)) * (rng.random(300) > 0.3)
    for fitter in (lf.zeroinfl, lf.hurdle):
        tests = usual_tests(fitter("y ~ x + z + g | x", data), ("count", "z"), ("count", "g"))
        yield from ((f"{fitter.__name__}, {name}", error) for name, error in tests)


def any_rejects(table):
    return rejects(table.p.min(skipna=False))


def factorial(rng, n):
    """The cells of `a` and `g` have unequal sizes."""
    a, g = (
        rng.choice(list("uv"), n, p=[0.4, 0.6]),
        rng.choice(list("abcd"), n, p=[0.2, 0.2, 0.25, 0.35]),
    )
    return pd.DataFrame({"x": rng.normal(size=n), "a": a, "g": g})


def comparisons(fit, kind, term="g"):
    """`g` has no effect, alone or with `a`."""
    yield f"Tukey's pairs, {kind}", any_rejects(fit.contrasts("g", kind=kind))
    yield (
        f"p_interaction, {kind}",
        rejects(fit.contrasts("a", kind=kind, by="g").p_interaction.iloc[0]),
    )
    yield from ((f"anova, type {type}", rejects(fit.anova(type).p[term])) for type in (2, 3))


@study
def contrasts_linear_80_rows(rng):
    data = factorial(rng, 80).assign(y=lambda d: d.x + (d.a == "v") + rng.normal(size=80))
    fit = lf.lm("y ~ x + a * g", data)
    yield from comparisons(fit, "difference")
    yield "Holm, against one", any_rejects(fit.contrasts("g", "a", adjust="holm"))
    data = pd.DataFrame({"g": np.arange(120) % 40, "y": rng.normal(size=120)})
    yield "Tukey's pairs of 40 levels", any_rejects(lf.lm("y ~ C(g)", data).contrasts("g"))


@study
def contrasts_unequal_variances(rng):
    data = factorial(rng, 160)
    data["y"] = data.x + (data.a == "v") + (1 + (data.g == "a")) * rng.normal(size=160)
    fit = lf.lm("y ~ x + a * g", data).robust()
    yield from comparisons(fit, "difference")
    yield "compare", rejects(lf.compare(lf.lm("y ~ x + a", data), fit).p)


@study
def contrasts_logistic_400_rows(rng):
    data = factorial(rng, 400)
    data["y"] = rng.random(400) < expit(0.5 * data.x + 0.7 * (data.a == "v") - 0.7)
    fit = lf.glm("y ~ x + a * g", data, "binomial")
    yield from comparisons(fit, "ratio")
    for kind in ("difference", "odds_ratio"):
        yield from islice(comparisons(fit, kind), 2)
    ratio = expit(0.5 * data.x).mean() / expit(0.5 * data.x - 0.7).mean()
    yield "a ratio", misses(fit.contrasts("a", kind="ratio"), ratio)
    curves = lf.glm("y ~ ns(x, 3) * g + a", data, "binomial")
    found = curves.contrasts("x", 0, "ratio", "g", {"x": [-2, -1, 1, 2]})
    yield "p_interaction, curves", rejects(found.p_interaction.iloc[0])
    found = curves.contrasts("x", 0, "difference", "g", {"x": [-1, 1, 2]})
    yield "p_interaction, three points", rejects(found.p_interaction.iloc[0])
    straight, bent = (lf.glm(f"y ~ a + {x}", data, "binomial") for x in ("x", "ns(x, 4)"))
    yield "compare, robust", rejects(lf.compare(straight, bent.robust()).p)


@study
def contrasts_of_classes(rng):
    data = factorial(rng, 500)
    data["y"] = np.digitize(data.x + (data.a == "v") + rng.logistic(size=500), [0, 1.2])
    for fitter in (lf.ordinal, lf.multinomial):
        fit = fitter("y ~ x + a * g", data)
        for kind in ("difference", "ratio", "link"):
            found = fit.contrasts("a", kind=kind, by="g")
            yield f"{fitter.__name__}, {kind}", rejects(found.p_interaction.iloc[0])


@study
def contrasts_of_30_clusters(rng):
    data = factorial(rng, 600).assign(firm=np.arange(600) // 20)
    data["a"] = np.where(data.firm < 12, "u", "v")
    shared = rng.normal(0, 0.4, (30, 4))[data.firm, data.g.map("abcd".index)]
    data["y"] = rng.poisson(2 * np.exp(0.3 * data.x + 0.3 * (data.a == "v") + shared))
    fit = lf.glm("y ~ x + a * g", data, "poisson").robust(cluster="firm")
    yield from comparisons(fit, "ratio")
    yield "compare", rejects(lf.compare(lf.glm("y ~ x + a", data, "poisson"), fit).p)


@study
def contrasts_of_a_survey(rng):
    data = factorial(rng, 600).assign(w=rng.lognormal(0, 0.6, 600))
    data["y"] = data.x + (data.a == "v") + rng.normal(size=600)
    small, fit = (lf.lm(f"y ~ x + {a}", data, sampling_weights="w") for a in ("a", "a * g"))
    yield from comparisons(fit, "difference")
    yield "compare", rejects(lf.compare(small, fit).p)


def clustered(rng, sizes):
    """`z` and the errors each have a part that a cluster shares."""
    firm = np.repeat(np.arange(len(sizes)), sizes)
    z, w, error = rng.normal(size=(3, len(sizes)))[:, firm] + rng.normal(size=(3, len(firm)))
    return pd.DataFrame({"firm": firm, "z": z, "w": w, "y": error})


@study
def ten_unequal_clusters(rng):
    data = clustered(rng, [5, 8, 10, 15, 20, 30, 40, 60, 100, 200])
    fit = lf.lm("y ~ z + w", data).robust(cluster="firm")
    yield "linear", rejects(fit.table().p["z"])
    yield "linear, two coefficients", rejects(fit.f_test().p)
    logistic = lf.glm("I(y > 0) ~ z", data, "binomial").robust(cluster="firm")
    yield "logistic", rejects(logistic.table().p["z"])
    counts = lf.glm("k ~ z", data.assign(k=rng.poisson(np.exp(data.y / 2))), "poisson")
    yield "poisson", rejects(counts.robust(cluster="firm").table().p["z"])


@study
def fifty_clusters_ten_treated(rng):
    data = clustered(rng, np.ceil(rng.lognormal(2.5, 1, 50)).astype(int))
    fit = lf.lm("y ~ treated", data.assign(treated=1 * (data.firm < 10))).robust(cluster="firm")
    yield "linear", rejects(fit.table().p["treated"])


@study
def many_coefficients_on_few_clusters(rng):
    for firms, years in ((50, 15), (40, 10), (20, 5), (12, 9)):
        data = clustered(rng, [years] * firms).assign(year=np.arange(firms * years) % years)
        fit = lf.lm("y ~ C(year)", data).robust(cluster="firm")
        yield f"{years - 1} on {firms}", rejects(fit.f_test().p)


@study
def two_ways_of_clusters(rng):
    data = clustered(rng, [15] * 30).assign(year=np.arange(450) % 15)
    data[["z", "y"]] += rng.normal(size=(15, 2))[data.year]
    yield "linear", rejects(lf.lm("y ~ z", data).robust(cluster=["firm", "year"]).table().p["z"])


@study
def survey_weights(rng):
    data = predictors(rng, 500).assign(weight=rng.lognormal(0, 0.7, 500))
    data["y"] = data.x + rng.normal(size=500)
    yield from usual_tests(lf.lm("y ~ x + z + g", data, sampling_weights="weight"))
    fit = lf.glm("I(y > 1) ~ x + z + g", data, "binomial", sampling_weights="weight")
    yield from ((f"logistic, {name}", error) for name, error in usual_tests(fit))


@study
def survey_of_30_units(rng):
    data = clustered(rng, rng.integers(10, 30, 30))
    fit = lf.lm("y ~ z + w", data, sampling_weights=rng.lognormal(0, 0.5, len(data)))
    yield "linear", rejects(fit.robust(cluster="firm").table().p["z"])


def stratified(rng, strata, units):
    """Strata differ in their means and their weights. Half the rows of most units are `inside`."""
    data = clustered(rng, rng.integers(10, 30, strata * units))
    data = data.assign(stratum=data.firm // units, g=rng.choice(list("abcd"), len(data)))
    data["y"] += np.linspace(-1, 1, strata)[data.stratum]
    data["weight"] = rng.lognormal(0, 0.4, len(data)) * (1 + data.stratum % 3)
    present = rng.random(strata * units) < 0.85
    return data.assign(inside=present[data.firm] & (rng.random(len(data)) < 0.5))


def survey_tests(data, **design):
    for rows, subset in (("all", None), ("domain", "inside")):
        options = {"sampling_weights": "weight", "subset": subset}
        for name, fit in (
            ("linear", lf.lm("y ~ z + g", data, **options)),
            ("logistic", lf.glm("I(y > 1) ~ z + g", data, "binomial", **options)),
        ):
            tests = usual_tests(fit.robust(strata="stratum", **design))
            yield from ((f"{rows}, {name}, {test}", error) for test, error in tests)


@study
def survey_15_strata_of_2_units(rng):
    yield from survey_tests(stratified(rng, 15, 2), cluster="firm")


@study
def survey_8_strata_of_8_units(rng):
    yield from survey_tests(stratified(rng, 8, 8), cluster="firm")


@study
def survey_stratified_rows(rng):
    data = stratified(rng, 6, 6)
    data["z"] = rng.normal(size=len(data))
    data["y"] = np.linspace(-1, 1, 6)[data.stratum] + rng.normal(size=len(data))
    yield from survey_tests(data)


def imputed(rng, data, count):
    """Lose `z` where `x` is high, and draw it from the posterior of its regression on the rest."""
    lost = rng.random(len(data)) < expit(data.x.to_numpy() - 0.7)
    known = np.column_stack([data.x, data.y, pd.get_dummies(data.g)]).astype(float)
    coef, (squares,), *_ = np.linalg.lstsq(known[~lost], data.z[~lost])
    root = np.linalg.cholesky(np.linalg.inv(known[~lost].T @ known[~lost]))
    for _ in range(count):
        sd = np.sqrt(squares / rng.chisquare((~lost).sum() - len(coef)))
        drawn = known @ (coef + sd * root @ rng.normal(size=len(coef)))
        yield data.assign(z=np.where(lost, drawn + sd * rng.normal(size=len(data)), data.z))


def pooled_tests(name, fits):
    pooled = lf.pool(fits)
    yield f"{name}, table", rejects(pooled.table().p["z"])
    yield f"{name}, two coefficients", rejects(pooled.test("z, g[T.b]").p)
    yield f"{name}, four coefficients", rejects(pooled.test("z, g[T.b], g[T.c], g[T.d]").p)


@study
def pooled_40_rows(rng):
    data = predictors(rng, 40).assign(y=lambda d: d.x + rng.normal(size=40))
    fits = [lf.lm("y ~ x + z + g", filled) for filled in imputed(rng, data, 10)]
    yield from pooled_tests("3 fits", fits[:3])
    yield from pooled_tests("10 fits", fits)


@study
def pooled_logistic_300_rows(rng):
    data = predictors(rng, 300).assign(y=lambda d: rng.random(300) < expit(d.x))
    fits = [lf.glm("y ~ x + z + g", filled, "binomial") for filled in imputed(rng, data, 5)]
    yield from pooled_tests("5 fits", fits)


def pooled_survey(rng, strata, units):
    data = stratified(rng, strata, units)
    data[["x", "z"]] = rng.normal(size=(len(data), 2))
    fits = [lf.lm("y ~ x + z + g", d, sampling_weights="weight") for d in imputed(rng, data, 5)]
    yield from pooled_tests("5 fits", [f.robust(cluster="firm", strata="stratum") for f in fits])


@study
def pooled_15_strata_of_2_units(rng):
    yield from pooled_survey(rng, 15, 2)


@study
def pooled_8_strata_of_8_units(rng):
    yield from pooled_survey(rng, 8, 8)


def grouped(rng, sizes):
    """Neither `between`, nor `within`, nor the factors `arm` (between) and `g` have any effect."""
    site = np.repeat(np.arange(len(sizes)), sizes)
    data = predictors(rng, len(site)).rename(columns={"z": "within"})
    arm = np.resize(list("abc"), len(sizes))
    return data.assign(site=site, between=rng.normal(size=len(sizes))[site], arm=arm[site])


def by_site(rng, data, deviation):
    return rng.normal(0, deviation, data.site.max() + 1)[data.site]


def mixed_linear(rng, sizes):
    data = grouped(rng, sizes)
    data["y"] = data.x + by_site(rng, data, 0.7) + rng.normal(size=len(data))
    fit = lf.lm("y ~ x + between + within + (1 | site)", data)
    yield from ((f"t, {name}", rejects(fit.table().p[name])) for name in ("between", "within"))
    dropped = lf.lm("y ~ x + arm + g + (1 | site)", data).drop1().p
    yield from (("F, between", rejects(dropped["arm"])), ("F, within", rejects(dropped["g"])))
    yield "compare, between", rejects(lf.compare(lf.lm("y ~ x + within + (1 | site)", data), fit).p)
    data["y"] += by_site(rng, data, 0.5) * data.within
    fit = lf.lm("y ~ x + between + within + (within | site)", data)
    yield "t, a random slope's mean", rejects(fit.table().p["within"])
    yield "t, between, with slopes", rejects(fit.table().p["between"])
    dropped = lf.lm("y ~ x + arm + within + (within | site)", data).drop1().p
    yield "F, between, with slopes", rejects(dropped["arm"])
    small = lf.lm("y ~ x + within + (within | site)", data)
    yield "compare, between, with slopes", rejects(lf.compare(small, fit).p)
    data["y"] += by_site(rng, data, 2) + by_site(rng, data, 1) * data.within
    yield "t, between, with large effects", rejects(lf.lm(fit.formula, data).table().p["between"])


@study
def mixed_linear_5_groups(rng):
    yield from mixed_linear(rng, [10] * 5)


@study
def mixed_linear_6_unequal_groups(rng):
    yield from mixed_linear(rng, [3, 5, 8, 12, 20, 40])


@study
def mixed_linear_10_unequal_groups(rng):
    yield from mixed_linear(rng, [1, 2, 3, 4, 6, 8, 10, 15, 25, 50])


def mixed_glm(rng, groups):
    for family, size in (("binomial", 30), ("poisson", 10)):
        data = grouped(rng, [size] * groups)
        eta = by_site(rng, data, 0.8 if family == "binomial" else 0.5)
        is_binary = family == "binomial"
        data["y"] = rng.binomial(1, expit(eta - 0.5)) if is_binary else rng.poisson(3 * np.exp(eta))
        fit = lf.glm("y ~ between + within + (1 | site)", data, family)
        for test, p in (("Wald", fit.table().p), ("drop1", fit.drop1().p)):
            yield from ((f"{family}, {test}, {x}", rejects(p[x])) for x in ("between", "within"))


@study
def mixed_glm_6_groups(rng):
    yield from mixed_glm(rng, 6)


@study
def mixed_glm_10_groups(rng):
    yield from mixed_glm(rng, 10)


@study
def mixed_glm_15_groups(rng):
    yield from mixed_glm(rng, 15)


@study
def mixed_glm_30_groups(rng):
    yield from mixed_glm(rng, 30)


@study
def mixed_glm_8_groups_with_slopes(rng):
    data = grouped(rng, [30] * 8)
    eta = by_site(rng, data, 0.8) + by_site(rng, data, 0.5) * data.within
    responses = {"binomial": rng.binomial(1, expit(eta)), "poisson": rng.poisson(np.exp(eta))}
    for family, y in responses.items():
        p = lf.glm("y ~ between + within + (within | site)", data.assign(y=y), family).table().p
        yield from ((f"{family}, Wald, {x}", rejects(p[x])) for x in ("between", "within"))


@study
def mixed_boundary_20_groups(rng):
    data = grouped(rng, [10] * 20).assign(y=lambda d: d.x + rng.normal(size=200))
    small, big = lf.lm("y ~ x", data), lf.lm("y ~ x + (1 | site)", data)
    yield "linear, an intercept", rejects(lf.compare(small, big).p)
    data["k"] = rng.poisson(3 * np.exp(data.x / 3))
    small, big = (lf.glm(formula, data, "poisson") for formula in ("k ~ x", "k ~ x + (1 | site)"))
    yield "poisson, an intercept", rejects(lf.compare(small, big).p)
    data["y"] += by_site(rng, data, 1)
    small = lf.lm("y ~ x + (1 | site)", data)
    for name, bar in (("a correlated slope", "|"), ("an independent slope", "||")):
        big = lf.lm(f"y ~ x + (x {bar} site)", data)
        yield f"linear, {name}", rejects(lf.compare(small, big).p)


def mixed_intervals(rng, groups, family):
    """Each site has one row held out, and as many more rows come from new sites."""
    data = grouped(rng, [11] * groups + [1] * groups)
    held = ~data.site.duplicated()
    old, new = held & (data.site < groups), data.site >= groups
    deviation, is_linear = (1.0, True) if family == "gaussian" else (0.5, False)
    eta = 3 + data.x / 3 + by_site(rng, data, deviation)
    mean = eta if is_linear else np.exp(eta)
    data["y"] = rng.normal(mean) if is_linear else rng.poisson(mean)
    fit = lf.glm("y ~ x + (1 | site)", data[~held], family)
    yield "sd, Wald", misses(fit.components().iloc[0], deviation)
    if is_linear:
        yield "sd, profile", misses(fit.components(ci="profile").iloc[0], deviation)
        yield "sigma, Wald", misses(fit.components().loc["sigma"], 1.0)
    average = 3 + data.x / 3 if is_linear else np.exp(3 + data.x / 3 + deviation**2 / 2)
    for name, rows, random, truth in (
        ("fitted", old, "fitted", mean),
        ("new", new, "average", average),
    ):
        yield f"interval, {name}", misses(fit.interval(data[rows], random=random), truth[rows])
        found = fit.interval(data[rows], "prediction", random=random)
        yield f"prediction, {name}", misses(found, data.y[rows])


@study
def mixed_intervals_linear_6_groups(rng):
    yield from mixed_intervals(rng, 6, "gaussian")


@study
def mixed_intervals_linear_20_groups(rng):
    yield from mixed_intervals(rng, 20, "gaussian")


@study
def mixed_intervals_poisson_8_groups(rng):
    yield from mixed_intervals(rng, 8, "poisson")


@study
def mixed_intervals_poisson_25_groups(rng):
    yield from mixed_intervals(rng, 25, "poisson")


@study
def mixed_components_30_groups(rng):
    data = grouped(rng, [10] * 30)
    first, second = by_site(rng, data, 1), by_site(rng, data, 1)
    data["y"] = first + (0.3 * first + 0.4 * second) * data.x + rng.normal(size=300)
    found = lf.lm("y ~ x + (x | site)", data).components()
    yield "sd of a slope", misses(found.loc["sd(site: x)"], 0.5)
    yield "correlation", misses(found.loc["corr(site: Intercept, x)"], 0.6)
    data["event"] = rng.random(300) < expit(first)
    fit = lf.glm("event ~ x + (1 | site)", data, "binomial")
    yield "binomial, sd", misses(fit.components().iloc[0], 1.0)
    yield "binomial, interval, fitted", misses(fit.interval(data[::10]), expit(first[::10]))


def smooth_results(fit, data, truth):
    """`u` has no effect. A band promises its level on average across the curve."""
    yield "a null smooth", rejects(fit.smooths.p["s(u)"])
    yield "a coefficient", rejects(fit.table().p["z"])
    yield "the band", misses(fit.smooth("s(t)", data), truth - truth.mean())


def curved(rng, n):
    data = predictors(rng, n).assign(t=rng.random(n), u=rng.random(n))
    return data, np.sin(2 * np.pi * data.t.to_numpy())


@study
def smooths_linear_100_rows(rng):
    data, truth = curved(rng, 100)
    fit = lf.lm("y ~ s(t) + s(u) + z", data.assign(y=truth + rng.normal(size=100)))
    yield from smooth_results(fit, data, truth)


@study
def smooths_logistic_400_rows(rng):
    data, truth = curved(rng, 400)
    data["y"] = rng.binomial(1, expit(truth - 0.5))
    yield from smooth_results(lf.glm("y ~ s(t) + s(u) + z", data, "binomial"), data, truth)


@study
def smooths_quasipoisson_200_rows(rng):
    data, truth = curved(rng, 200)
    data["y"] = overdispersed(rng, np.exp(truth + 1), 2)
    yield from smooth_results(lf.glm("y ~ s(t) + s(u) + z", data, "quasipoisson"), data, truth)


@study
def smooths_in_20_groups(rng):
    data, truth = curved(rng, 200)
    data["site"] = np.arange(200) % 20
    data["y"] = truth + rng.normal(size=20)[data.site] + rng.normal(size=200)
    yield from smooth_results(lf.lm("y ~ s(t) + s(u) + z + (1 | site)", data), data, truth)


@study
def smooths_by_level_and_surfaces(rng):
    data, truth = curved(rng, 200)
    data["y"] = truth + rng.normal(size=200)
    yield "curves by level", rejects(lf.lm("y ~ s(t) + g + s(u, by=g)", data).drop1().p["s(u):g"])
    yield "a cyclic curve", rejects(lf.lm("y ~ s(t) + s(u, bs='cc')", data).smooths.p["s(u)"])
    yield "a bend", rejects(lf.lm("y ~ u + s(t) + s(u)", data).smooths.p["s(u)"])
    yield "an interaction", rejects(lf.lm("y ~ s(t) + s(u) + ti(t, u)", data).smooths.p.iloc[-1])


def run(name, repeats):
    warnings.simplefilter("ignore", lf.LinkfitWarning)
    errors = defaultdict(list)
    for seed in range(repeats):
        with suppress(lf.LinkfitError):
            for result, error in STUDIES[name](np.random.default_rng(seed)):
                errors[result].append(error)
    return {result: np.array(values)[~np.isnan(values)] for result, values in errors.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", default=list(STUDIES))
    parser.add_argument("--repeats", type=int, default=2000)
    given, outside = parser.parse_args(), 0
    with ProcessPoolExecutor() as pool:
        found = pool.map(run, given.studies, [given.repeats] * len(given.studies))
        for name, results in zip(given.studies, found, strict=True):
            for result, errors in results.items():
                # The rate is among the results given, so it needs enough of them.
                rate = errors.mean() if len(errors) >= given.repeats / 10 else np.nan
                declined = 1 - len(errors) / given.repeats
                outside += (bad := rate < LEAST or rate > MOST)
                note = f"  declined {declined:.0%}" * (declined >= 0.005) + "  OUTSIDE" * int(bad)
                print(f"{name:<36}{result:<32}{rate:6.1%}{note}", flush=True)
    return int(outside > 0)


if __name__ == "__main__":
    sys.exit(main())
