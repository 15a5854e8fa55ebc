"""A point is the optimum exactly when the KKT conditions hold. Here they are computed afresh."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import linkfit as lf
from linkfit.families.family import as_family
from linkfit.families.links import as_link
from linkfit.paths import objective


class Geometric(lf.Family):
    name, default_link, support = "geometric", "log", lf.NegativeBinomial(1).support

    def variance(self, mu):
        return mu * (1 + mu)

    def unit_deviance(self, y, mu):
        return lf.NegativeBinomial(1).unit_deviance(y, mu)


def simulated(family, n, p, seed=0, levels=()):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p)) + 0.7 * rng.standard_normal((n, 1))
    eta = x[:, :3] @ [0.3, -0.25, 0.15]
    data = pd.DataFrame(x * 10 ** rng.uniform(-2, 2, p) + rng.uniform(-5, 5, p)).add_prefix("x")
    for k, count in enumerate(levels):
        codes = rng.permutation(n) % count
        data[f"f{k}"] = pd.Categorical(codes)
        eta += rng.normal(0, 0.2, count)[codes]
    kind = family if isinstance(family, str) else "poisson"
    if kind == "multinomial":
        y = (np.outer(eta, [0, 2, -2, 1]) + rng.gumbel(size=(n, 4))).argmax(axis=1)
    elif "binomial" in kind:
        y = 1.0 * (2 * eta + rng.logistic(size=n) > 0.5)
    elif "poisson" in kind:
        y = rng.poisson(np.exp(0.5 * eta + 2.5))
    else:
        y = rng.gamma(20, np.exp(0.3 * eta + 1) / 20)
    return data.assign(y=y)


def kkt_error(coefs, data, family, link=None, l1_ratio=1, w=None, offset=0, standardize=True):
    """The worst violation at any lambda, as a share of it."""
    x = pd.get_dummies(data.drop(columns="y"), drop_first=True).to_numpy(float)
    y, worst = data["y"].to_numpy(), 0
    w = np.full(len(y), 1 / len(y)) if w is None else w / w.sum()
    centred = x - w @ x
    scale = np.sqrt(w @ centred**2)[:, None] if standardize else 1
    for lam, row in zip(coefs.index, coefs.to_numpy(), strict=True):
        b = row.reshape(-1, x.shape[1] + 1).T
        eta = b[0] + x @ b[1:]
        if family == "multinomial":
            score = np.eye(4)[y] - softmax(eta, axis=1)
        elif family == "binomial" and link is None:
            score = y[:, None] - expit(eta)
        else:
            known = as_family(family)
            g, eta = as_link(link or known.default_link), eta[:, 0] + offset
            score = ((y - g.mean(eta)) * g.slope(eta) / known.variance(g.mean(eta)))[:, None]
        slopes = b[1:] * scale
        pull = (centred.T * w) @ score / scale / lam - (1 - l1_ratio) * slopes
        slack = np.where(slopes == 0, abs(pull) - l1_ratio, abs(pull - l1_ratio * np.sign(slopes)))
        worst = max(worst, slack.max(), abs(w @ score).max() / lam)
    return worst


PAIRS = [
    *[("gaussian", link) for link in ("identity", "log", "inverse")],
    *[("binomial", link) for link in ("logit", "probit", "cloglog", "cauchit")],
    *[("poisson", link) for link in ("log", "sqrt", "identity")],
    *[("gamma", link) for link in ("inverse", "log", "identity")],
    *[("inverse_gaussian", link) for link in ("inverse_squared", "log")],
    ("quasibinomial", None),
    (lf.Tweedie(1.4), None),
    (lf.NegativeBinomial(2), None),
    (Geometric(), "sqrt"),
    ("multinomial", None),
]


@pytest.mark.parametrize("l1_ratio", [1, 0.4, 0])
@pytest.mark.parametrize(("family", "link"), PAIRS, ids=str)
def test_small_paths_are_exact(family, link, l1_ratio):
    data = simulated(family, 150, 5, seed=len(str(link)), levels=[4])
    freq = np.random.default_rng(1).integers(1, 4, len(data))
    options = {"l1_ratio": l1_ratio, "lambdas": np.geomspace(0.3, 1e-3, 4), "freq": freq}
    coefs = lf.path("y ~ .", data, family, link, **options).coefs
    assert kkt_error(coefs, data, family, link, l1_ratio, freq) < 1e-6


@pytest.mark.parametrize(
    ("family", "link", "n", "p", "levels", "l1_ratio"),
    [
        ("binomial", None, 15_000, 40, (), 1),
        ("binomial", "probit", 1700, 300, (), 0.9),
        ("gaussian", None, 100, 6000, (), 1),
        ("binomial", None, 100, 6000, (), 0.5),
        ("gaussian", None, 60, 9000, (), 0),
        ("poisson", None, 5000, 3, (5, 150), 1),
        ("gamma", "log", 4000, 40, (100,), 1),
        ("multinomial", None, 3500, 36, (), 1),
    ],
)
def test_large_paths_keep_their_promise_and_at_is_exact(family, link, n, p, levels, l1_ratio):
    data = simulated(family, n, p, levels=levels)
    path = lf.path("y ~ .", data, family, link, l1_ratio)
    assert len(path.lambdas) == 100 and path.kkt_error == 0.01
    assert kkt_error(path.coefs, data, family, link, l1_ratio) < 0.01
    lam = 1.01 * path.lambdas[60]
    exact = path.at(lam).coef.to_frame(lam).T
    assert kkt_error(exact, data, family, link, l1_ratio) < 1e-6


@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_the_route_without_a_gram_matrix_is_exact_too(monkeypatch, family, l1_ratio):
    monkeypatch.setattr(objective, "GRAM_CELLS", 0)
    data = simulated(family, 1000, 3, levels=(3, 300) if family != "multinomial" else (20,))
    path = lf.path("y ~ .", data, family, l1_ratio=l1_ratio, lambdas=[0.05, 0.02, 0.01])
    assert kkt_error(path.coefs, data, family, None, l1_ratio) < 1e-6


@pytest.mark.parametrize("gram_cells", [objective.GRAM_CELLS, 0])
def test_offsets_weights_and_raw_columns(monkeypatch, gram_cells):
    monkeypatch.setattr(objective, "GRAM_CELLS", gram_cells)
    data, rng = simulated("poisson", 300, 8), np.random.default_rng(2)
    w, offset = rng.uniform(0.1, 3, 300), rng.normal(0, 0.3, 300)
    path = lf.path("y ~ .", data, "poisson", standardize=False, weights=w, offset=offset)
    assert kkt_error(path.coefs, data, "poisson", w=w, offset=offset, standardize=False) < 1e-6


@pytest.mark.parametrize("p", [30, 300])
def test_more_columns_than_rows_with_duplicates(p):
    data = simulated("gaussian", 20, p)
    data.insert(0, "twin", 3 * data["x0"])
    path = lf.path("y ~ .", data, lambdas=np.geomspace(0.3, 1e-5, 12))
    assert kkt_error(path.coefs, data, "gaussian") < 1e-5


def test_columns_that_are_all_but_dependent():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((100, 1)) ** np.arange(1, 70)).add_prefix("x")
    data["y"] = np.sin(9 * data["x0"]) + rng.normal(0, 0.3, 100)
    assert kkt_error(lf.path("y ~ .", data).coefs, data, "gaussian") < 1e-6


@pytest.mark.parametrize("seed", range(2))
def test_a_small_lambda_from_a_cold_start(seed):
    data = simulated("multinomial", 80, 70, seed)
    path = lf.path("y ~ .", data, "multinomial", l1_ratio=0.5, lambdas=[5e-5])
    assert kkt_error(path.coefs, data, "multinomial", l1_ratio=0.5) < 1e-6


@pytest.mark.filterwarnings("ignore:The path stops")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("poisson", "identity")])
def test_near_the_edge_of_a_link_only_optima_are_returned(family, link, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.random((200, 2))).add_prefix("x")
    mean = np.maximum(1.6 * data["x0"] - 0.3, 0)
    data["y"] = 1.0 * (rng.random(200) < mean) if link == "log" else rng.poisson(3 * mean)
    coefs = lf.path("y ~ .", data, family, link).coefs
    assert len(coefs) < 100 and kkt_error(coefs, data, family, link) < 1e-6


def test_a_tiny_ridge_on_separated_classes_is_exact():
    data = simulated("binomial", 60, 3)
    data["y"] = 1.0 * (data["x0"] > data["x0"].median())
    path = lf.path("y ~ .", data, "binomial", l1_ratio=0, lambdas=[1e-8])
    assert kkt_error(path.coefs, data, "binomial", l1_ratio=0) < 1e-5


def test_answers_do_not_depend_on_threads():
    data = simulated("binomial", 30_000, 30)
    options = {"lambdas": np.geomspace(0.05, 0.01, 10), "cv": 2, "seed": 1}
    one, three = (lf.path("y ~ .", data, "binomial", threads=k, **options) for k in (1, 3))
    assert one.coefs.equals(three.coefs) and (one.cv_mean == three.cv_mean).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_ridge_among_hundreds_of_correlated_columns(family):
    data = simulated(family, 120, 320 if family != "multinomial" else 90, levels=[4])
    lambdas = np.geomspace(10, 1e-3, 4)
    path = lf.path("y ~ .", data.assign(constant=3.0), family, l1_ratio=0, lambdas=lambdas)
    constant = path.coefs.columns.get_level_values(-1) == "constant"
    assert (path.coefs.loc[:, constant] == 0).all(axis=None)
    assert kkt_error(path.coefs.loc[:, ~constant], data, family, l1_ratio=0) < 1e-6
