"""Effects and means over the data, against averages of predict() on edited frames."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from every_fit import fit_of, rows
from numpy.testing import assert_allclose

import linkfit as lf

DELTA = [
    *("lm", "gls", "bases", "contrasts", "no_intercept", "logistic", "trials", "firth", "negbin"),
    *("tweedie", "multinomial", "ordinal", "nonparallel", "zeroinfl", "hurdle", "clustered"),
    "survey",
]
COUNTS = {"logistic": "times", "survey": "years"}


def mean_of(fit, data, weights=None, **values):
    return np.atleast_1d(np.average(fit.predict(data.assign(**values)), axis=0, weights=weights))


def slope_of(fit, data, name, weights=None, h=1e-4):
    up, down = (mean_of(fit, data, weights, **{name: data[name] + s}) for s in (h, -h))
    return (up - down) / (2 * h)


def delta_se(fit, quantity):
    """By moving the coefficients along each column of the covariance's root."""
    fitted, moves = fit._fitted, []
    for column in fitted.covariance.root.T:
        ends = (
            replace(fitted.estimate, coef=fitted.estimate.coef + s * column) for s in (1e-3, -1e-3)
        )
        up, down = (quantity(type(fit)(replace(fitted, estimate=end))) for end in ends)
        moves.append((up - down) / 2e-3)
    return np.linalg.norm(moves, axis=0)


def row(table, label):
    return table[table.index.get_level_values(-1) == label]


@pytest.mark.parametrize("name", DELTA)
def test_effects_and_their_errors_match_brute_force(name):
    fit = fit_of(name)
    data = rows().dropna() if name == "lm" else rows()
    weights = data[COUNTS[name]] if name in COUNTS else None
    quantities = {"x": lambda fit: slope_of(fit, data, "x", weights)}
    if "g" in fit.levels:
        base = fit.levels["g"][0]
        quantities["g[T.東京]"] = lambda fit: (
            mean_of(fit, data, weights, g="東京") - mean_of(fit, data, weights, g=base)
        )
    table = fit.effects()
    for label, quantity in quantities.items():
        assert_allclose(row(table, label)["estimate"], quantity(fit), rtol=1e-6, atol=1e-10)
        assert_allclose(row(table, label)["se"], delta_se(fit, quantity), rtol=1e-5)


@pytest.mark.parametrize(
    "fitter",
    [
        lambda terms, d: lf.glm(f"count ~ {terms} + offset(log(z))", d, "poisson"),
        lambda terms, d: lf.multinomial(f"grade ~ {terms}", d),
        lambda terms, d: lf.hurdle(f"zeros ~ {terms} | z", d, exposure="z"),
    ],
)
def test_a_slope_goes_through_interactions_splines_and_offsets(fitter):
    data = rows()
    fit = fitter("ns(z, 2) * g + x:z + log(z):I(x * z)", data)
    found = row(fit.effects("z"), "z")
    assert_allclose(found["estimate"], slope_of(fit, data, "z"), rtol=1e-6)
    assert_allclose(found["se"], delta_se(fit, lambda f: slope_of(f, data, "z")), rtol=1e-5)


@pytest.mark.parametrize(
    "term",
    [
        *("sqrt(z)", "log(z, 3)", "I(2^z / z - z %% 7)", "I(-z^x)", "abs(z - 3)", "pmax(z, 3)"),
        *("ifelse(x > 0, z, exp(z))", "scale(z)", "poly(log1p(z), 3)", "poly(z, 3, raw=TRUE)"),
        *("bs(z, df=6)", "I(z * (g == 'north'))", "atan(z)", "plogis(z)", "clip(z, 2, 4)"),
        *("I(z - mean(z))", "own(z)", "tanh(z):g", "cbrt(z)", "qlogis(z / 6)"),
    ],
)
def test_every_transform_has_its_slope(term):
    fit = lf.lm(f"amount ~ {term}", rows(), functions={"own": lambda z: np.sin(3 * z)})
    expected = slope_of(fit, rows(), "z", h=1e-6)
    assert_allclose(fit.effects("z")["estimate"], expected, rtol=1e-6)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 2.0**27)])
def test_slopes_do_not_depend_on_units(unit, origin):
    data = rows().assign(z=np.round(rows()["z"] * 1024) / 1024)
    terms = "count ~ poly(z, 2) * x + bs(z, df=4):years"
    plain = lf.glm(terms, data, "poisson").effects("z")
    moved = lf.glm(terms, data.assign(z=data["z"] * unit + origin), "poisson").effects("z")
    assert_allclose(moved[["estimate", "se"]] * unit, plain[["estimate", "se"]], rtol=1e-8)


@pytest.mark.parametrize("term", ["log(u)", "own(u)"])
def test_a_slope_is_exact_over_many_magnitudes(term):
    data = rows().assign(u=np.exp(3 * rows()["x"]))
    fit = lf.lm(f"amount ~ {term}", data, functions={"own": np.log})
    assert_allclose(fit.effects()["estimate"], fit.coef.iloc[1] * np.mean(1 / data["u"]), rtol=1e-9)


def test_factors_made_of_numbers_are_compared_level_by_level():
    fit = lf.lm("amount ~ x + I(x > 0) + cut(z, 3) + C(k)", rows())
    table = fit.effects()
    assert list(table.index) == ["x", *fit.coef.index[2:]]
    assert_allclose(table[["estimate", "se"]], fit.table().iloc[1:, :2])
    assert_allclose(np.diff(fit.means("cut(z, 3)")["estimate"])[0], fit.coef.iloc[3])


def test_ratios_by_and_at():
    data = rows().assign(flag=lambda d: d["k"] % 2)
    fit = lf.glm("never_south ~ x * flag + z", data, "binomial")
    table = fit.effects(["x", "flag"], "ratio", by="g", at={"z": [2, 4]})
    assert table.index.names == ["g", "z", None]
    part = data[data["g"] == "north"].assign(z=4)
    expected = [
        mean_of(fit, part, x=part["x"] + 1) / mean_of(fit, part),
        mean_of(fit, part, flag=1) / mean_of(fit, part, flag=0),
    ]
    assert_allclose(table.loc[("north", 4), "estimate"], np.ravel(expected))


def test_freq_is_repeated_rows():
    data, formula = rows(), "count ~ poly(x, 2) * g + z"
    short = lf.glm(formula, data, "poisson", freq="times")
    long = lf.glm(formula, data.loc[data.index.repeat(data["times"])], "poisson")
    assert_allclose(short.effects(by="k"), long.effects(by="k"), rtol=1e-6)
    for over in ("data", "balanced"):
        assert_allclose(short.means("g", over=over), long.means("g", over=over), rtol=1e-7)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
def test_many_levels_match_one_level_at_a_time(family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"site": np.arange(12_000) % 150, "x": rng.normal(size=12_000)})
    data["y"] = (rng.logistic(size=12_000) < data["x"] + np.sin(data["site"])) * 1
    fit = lf.glm("y ~ x + C(site)", data, family)
    table = fit.means("site")
    for level in (0, 77):
        one = fit.means("x", at={"x": 0.5, "site": level})
        assert_allclose(fit.means("site", at={"x": 0.5}).loc[[level]], one, rtol=1e-8)
        assert_allclose(table.loc[level, "estimate"], mean_of(fit, data, site=level), rtol=1e-10)


@pytest.mark.parametrize(("name", "empty"), [("separated", "south"), ("separated_base", "north")])
def test_a_level_with_no_events_gives_the_limit(name, empty):
    fit, data = fit_of(name), rows()
    with pytest.warns(lf.LinkfitWarning, match="separation"):
        table = fit.means("g")
    rest = lf.glm(f"never_{empty} ~ x + g", data[data["g"] != empty], "binomial")
    assert table.loc[empty, "estimate"] == 0
    assert np.isnan(table.loc[empty, "se"])
    assert_allclose(table.loc["東京", "estimate"], mean_of(rest, data, g="東京"), rtol=1e-7)
    assert_allclose(
        table.loc["東京", "se"], delta_se(rest, lambda f: mean_of(f, data, g="東京")), 1e-5
    )


@pytest.mark.parametrize("terms", ["x + twice + z", "x * z + twice"])
def test_aliased_columns_cannot_move_apart(terms):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.LinkfitWarning)
        fit = lf.glm(f"count ~ {terms} + g", rows(), "poisson")
    with pytest.warns(lf.LinkfitWarning, match="aliased"):
        table = fit.effects()
    reduced = lf.glm(f"count ~ {terms.replace('+ twice', '')} + g", rows(), "poisson").effects()
    assert table.loc[["x", "twice"]].isna().all(axis=None)
    assert_allclose(table.drop(["x", "twice"]), reduced.drop("x"), rtol=1e-6)


@pytest.mark.parametrize("name", ["ridge", "shrunken_factor", "lasso_multinomial"])
def test_a_penalised_fit_has_effects_without_errors(name):
    table = fit_of(name).effects()
    assert_allclose(row(table, "x")["estimate"], slope_of(fit_of(name), rows(), "x"), atol=1e-7)
    assert table.drop(columns="estimate").isna().all(axis=None)


@pytest.mark.parametrize("terms", ["x + g", "x * g"])
def test_bayesian_effects_summarise_the_draws(terms):
    data = rows()
    fit = lf.bayes(f"count ~ {terms}", data, "poisson", draws=1000, seed=1)
    b, x = fit.draws, data["x"].to_numpy()[:, None]

    def means(level):
        own = (b.get(f"{prefix}g[T.{level}]", 0) for prefix in ("", "x:"))
        intercept, slope = (b["Intercept"] + next(own)).to_numpy(), (b["x"] + next(own)).to_numpy()
        return np.exp(intercept + slope * x), slope

    change = (means("south")[0] - means("north")[0]).mean(axis=0)
    slope = sum((np.multiply(*means(g))[data["g"] == g]).sum(axis=0) for g in set(data["g"])) / len(
        x
    )
    for label, values in (("g[T.south]", change), ("x", slope)):
        expected = [values.mean(), values.std(ddof=1), *np.quantile(values, [0.025, 0.975])]
        assert_allclose(fit.effects().loc[label, ["estimate", "se", "lower", "upper"]], expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.effects("xx"), "Did you mean 'x'"),
        (lambda fit: fit.effects(kind="odds"), "ratio"),
        (lambda fit: fit.effects(by="nothing"), "no column 'nothing'"),
        (lambda fit: fit.effects(at={"g": "sooth"}), "Did you mean 'south'"),
        (lambda fit: fit.effects(at={"x": "high"}), "finite number"),
        (lambda fit: fit.effects(at=[1]), "must map"),
        (lambda fit: fit.effects(level=95), "between 0 and 1"),
        (lambda fit: fit.means("x"), "at="),
        (lambda fit: fit.means("g", over="equal"), "balanced"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(lf.DataError, match=words):
        call(fit_of("logistic"))


def test_levels_nested_in_another_factor_have_no_effect_of_their_own():
    data = pd.concat([rows()] * 10, ignore_index=True).assign(half=lambda d: d["k"] > 1)
    with pytest.warns(lf.LinkfitWarning):
        fit = lf.glm("count ~ x + half + C(k)", data, "poisson")
    with pytest.warns(lf.LinkfitWarning, match="aliased"):
        table = fit.effects("k", by="half")
    assert list(table.dropna().index) == [(False, "k[T.1]")]


@pytest.mark.parametrize("kind", ["difference", "ratio"])
@pytest.mark.parametrize("name", ["contrasts", "logistic", "multinomial", "clustered"])
def test_a_factor_taken_in_batches_has_the_same_effects(name, kind, monkeypatch):
    fit = fit_of(name)
    whole = fit.effects(kind=kind)
    monkeypatch.setattr("linkfit.inference.effects.marginal._BATCH_CELLS", 1)
    pd.testing.assert_frame_equal(fit.effects(kind=kind), whole, rtol=1e-9)
