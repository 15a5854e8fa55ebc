"""Seeded, simulated regression problems. Seed 0 has the stated shape; other seeds also vary it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

INVERSE_LINKS = {"": expit, "probit": ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}
TWEEDIE_POWER = 1.5


@dataclass(frozen=True)
class Spec:
    model: str  # lm, gls, glm, negbin, firth, multinomial, ordinal, zeroinfl, hurdle, path or bayes
    family: str
    rows: int
    numeric: int
    levels: tuple[int, ...] = ()
    shift: float = 0.0  # added to the linear predictor
    link: str = ""  # of a binomial model, if not the logit
    twist: str = ""  # see `_twisted`
    multiple: int = 1  # of the rows, after scaling

    def scaled(self, scale):
        """Scale the rows. Fewer rows get fewer columns and levels too, or they would separate."""

        def narrowed(count):
            return max(min(count, 50), round(count * min(scale, 1)))

        return replace(
            self,
            rows=max(min(self.rows, 2000), round(self.rows * scale)) * self.multiple,
            numeric=narrowed(self.numeric),
            levels=tuple(map(narrowed, self.levels)),
        )


@dataclass(frozen=True)
class Problem:
    spec: Spec
    data: pd.DataFrame
    numeric: list[str]
    factors: list[str]

    @property
    def formula(self):
        if self.spec.twist == "absorbed":
            return f"y ~ {' + '.join(self.numeric)} | {' + '.join(self.factors)}"
        extra = {"splines": ["bs(s0, df=6)", "bs(s1, df=6)"], "interaction": ["f0:f1"]}
        return "y ~ " + " + ".join(self.numeric + self.factors + extra.get(self.spec.twist, []))

    @property
    def weights(self):
        return "w" if self.spec.twist == "weights" else None

    @property
    def link(self):
        return "log" if self.spec.family == "gamma" else self.spec.link or None

    @property
    def y(self):
        return self.data["y"].to_numpy()

    def matrix(self):
        return self.data[self.numeric].to_numpy()

    def lambdas(self):
        """The 100 penalties of a path, from the null model down to a hundredth of that."""
        top = np.abs(self.matrix().T @ (self.y - self.y.mean())).max() / len(self.y)
        return np.geomspace(top, top / 100, 100)

    def sigma(self):
        """The errors' covariance for GLS: first-order autoregressive."""
        rows = np.arange(len(self.data))
        return 0.5 ** np.minimum(np.abs(rows[:, None] - rows), 60)


def make(spec, seed=0, scale=1.0):
    spec, rng = spec.scaled(scale), np.random.default_rng(seed)
    stretch = rng.uniform(0.7, 1.3) if seed else 1.0
    n, p = round(spec.rows / stretch), max(5, round(spec.numeric * stretch))

    x = rng.standard_normal((p, n))
    for j in range(1, p):  # neighbours correlate at 0.6
        x[j] = 0.6 * x[j - 1] + 0.8 * x[j]
    beta = rng.standard_normal(p)
    if spec.model == "path":
        beta[rng.permutation(p)[30:]] = 0
    eta = beta @ x
    eta *= (1.5 if spec.family in {"binomial", "gaussian", "ordinal"} else 0.5) / eta.std()

    factors = {}
    for k, count in enumerate(spec.levels):
        share = (np.arange(count) + count / 10) ** -1.0
        codes = rng.choice(count, n, p=share / share.sum())
        eta += rng.normal(0, 0.2, count)[codes]
        factors[f"f{k}"] = pd.Categorical.from_codes(codes, [f"l{i:05}" for i in range(count)])
    curves = {f"s{k}": rng.uniform(0, 6, n) for k in range(2 if spec.twist == "splines" else 0)}
    for values in curves.values():
        eta += 0.3 * np.sin(values)

    y = _response(spec, eta + spec.shift, x, rng)
    if spec.model == "path":
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    else:  # real columns come in their own units
        x = (x + rng.uniform(-2, 2, (p, 1))) * 10 ** rng.uniform(-1, 1, (p, 1))
    numeric = [f"x{j}" for j in range(p)]
    rest = pd.DataFrame({**factors, **curves, "y": y})
    data = pd.concat([pd.DataFrame(x.T, columns=numeric), rest], axis=1)
    return Problem(spec, _twisted(data, spec.twist, numeric, [*factors], rng), numeric, [*factors])


def _twisted(data, twist, numeric, factors, rng):
    n = len(data)
    match twist:
        case "sorted":
            return data.sort_values(["y", *factors, "x0"], ignore_index=True)
        case "weights":
            return data.assign(w=rng.gamma(2, 0.5, n))
        case "clusters":
            return data.assign(cluster=rng.integers(n // 100, size=n))
        case "strings":
            return data.astype(dict.fromkeys(factors, "str"))
        case "narrow":
            whole = {
                c: (20 * data[c] / data[c].std()).round().astype("int32") for c in numeric[::2]
            }
            return data.assign(**whole).astype(dict.fromkeys(numeric[1::2], "float32"))
        case "missing":
            return data.assign(**{c: data[c].mask(rng.random(n) < 0.01) for c in numeric + factors})
    return data


def _response(spec, eta, x, rng):
    n = len(eta)
    match spec.family:
        case "gaussian":
            return eta + rng.standard_normal(n)
        case "binomial":
            return (rng.random(n) < INVERSE_LINKS[spec.link](eta - 1)).astype(float)
        case "poisson":
            return rng.poisson(np.exp(eta + 0.5)).astype(float)
        case "gamma":
            return rng.gamma(2, np.exp(eta + 5) / 2)
        case "tweedie":  # a Poisson number of exponential amounts has a power of 1.5
            return rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2))
        case "negbin":
            return rng.poisson(rng.gamma(2, np.exp(eta + 1) / 2)).astype(float)
        case "zip" | "zinb":
            mean = np.exp(eta + 1) * (rng.gamma(2, 0.5, n) if spec.family == "zinb" else 1)
            return rng.poisson(mean) * (rng.random(n) > expit(0.7 * x[0] - 1)) * 1.0
        case "ordinal":
            return np.digitize(eta + rng.logistic(size=n), [-2, -0.5, 0.7, 2])
        case "multinomial":
            utility = rng.normal(0, len(x) ** -0.5, (6, len(x))) @ x
            return (utility + rng.gumbel(size=utility.shape)).argmax(0)
    raise ValueError(spec.family)
