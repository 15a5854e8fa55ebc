"""Independence Metropolis-Hastings: exact, and fast because proposals are judged in bulk.

It is only as good as its proposal's cover of the posterior, which the importance weights show.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.solve.sampling.chart import Chart, moments
from linkfit.solve.sampling.diagnostics import pareto_k

WIDE_SHARE, WIDE_DF, WIDE_SCALE = 0.04, 3.0, 1.5  # these proposals search the tails
GOOD_EFFICIENCY, LEAST_EFFICIENCY = 0.8, 0.06
MOST_ROUNDS = 7
MOST_K = 0.5
HARMLESS_WEIGHT = 5.0  # times the mean: if none is larger, the shape of their tail is immaterial
MOST_THINNING = 64
_CELLS_AT_ONCE = 2**27


class Proposal(NamedTuple):
    """A spherical multivariate t, mixed with a little of a much wider one."""

    width: int
    df: float
    scale: float = 1.0

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        wide = rng.random(count) < WIDE_SHARE
        df = np.where(wide, WIDE_DF, self.df)
        radius = np.where(wide, WIDE_SCALE, self.scale) * np.sqrt(df / rng.chisquare(df))
        return rng.standard_normal((count, self.width)) * radius[:, None]

    def log_density(self, squares: Floats) -> Floats:
        """At points of the given squared lengths."""
        return np.logaddexp(
            np.log1p(-WIDE_SHARE) + self._log_t(squares, self.df, self.scale),
            np.log(WIDE_SHARE) + self._log_t(squares, WIDE_DF, WIDE_SCALE),
        )

    def _log_t(self, squares: Floats, df: float, scale: float) -> Floats:
        power, spread = (df + self.width) / 2, df * scale**2
        height = special.gammaln(power) - special.gammaln(df / 2) - self.width / 2 * np.log(spread)
        return height - power * np.log1p(squares / spread)


class Trial(NamedTuple):
    """Proposals, with the log of the posterior's density over theirs."""

    chart: Chart
    proposal: Proposal
    z: Floats
    log_weights: Floats

    @staticmethod
    def of(chart: Chart, proposal: Proposal, rng: np.random.Generator, count: int) -> "Trial":
        z = proposal.draw(rng, count)
        return Trial(chart, proposal, z, chart.log_density(z) - proposal.log_density(_squares(z)))

    @property
    def weights(self) -> Floats:
        return np.nan_to_num(special.softmax(self.log_weights))

    @property
    def efficiency(self) -> float:
        """The share of the proposals that their weights leave effective."""
        squares = self.weights @ self.weights
        return float(1 / (squares * len(self.z))) if squares else 0.0


def _squares(z: Floats) -> Floats:
    return np.einsum("ij,ij->i", z, z)


def adapt(chart: Chart, rng: np.random.Generator, advance: Callable[[float], None]) -> Trial:
    """The best of a few rounds of fitting the proposal to its own weighted draws."""
    width = len(chart)
    count = max(400, 5 * width, min(2**21 // chart.density.problem.rows.n, 4000))
    trial = best = Trial.of(chart, Proposal(width, 30.0 + 10 * width), rng, count)
    for attempt in range(MOST_ROUNDS):
        advance(1)
        if best.efficiency > GOOD_EFFICIENCY or (refitted := _refit(trial)) is None:
            break
        before, trial = trial, Trial.of(*refitted, rng, count * min(attempt + 1, 4))
        # A small trial can flatter its proposal, so the later one gets the benefit of the doubt.
        best = trial if trial.efficiency > 0.7 * best.efficiency else best
        if attempt and trial.efficiency < 1.1 * before.efficiency:
            break
    return best


def _refit(trial: Trial) -> tuple[Chart, Proposal] | None:
    width, weights, size = len(trial.chart), trial.weights, trial.efficiency * len(trial.z)
    if size < 5 * width and width > 4:
        return _regress(trial)
    if size < 3:
        return None
    shift, root = moments(trial.z, weights, size)
    squares = _squares(np.linalg.solve(root, (trial.z - shift).T).T)
    target = trial.log_weights + trial.proposal.log_density(_squares(trial.z))

    def mean_weight(proposal: Proposal) -> float:
        """Under the posterior; on the log scale, and up to a constant."""
        return special.logsumexp(trial.log_weights + target - proposal.log_density(squares))

    options = [
        Proposal(width, df, np.sqrt(1 - 2 / df) * (1 + more / np.sqrt(width)))
        for df in (4.0, 7.0 + width / 2, 15.0 + 2 * width, 30.0 + 10 * width)
        for more in (0.05, 0.2, 0.4)
    ]
    return trial.chart.moved(shift, root), min(options, key=mean_weight)


def _regress(trial: Trial) -> tuple[Chart, Proposal] | None:
    """The spherical normal whose log density fits best. In many dimensions weights say too little."""
    squares, width = _squares(trial.z), len(trial.chart)
    usual = np.isfinite(trial.log_weights) & (squares < width + 4 * np.sqrt(2 * width))
    if usual.sum() < 2 * width + 20:
        return None
    columns = np.column_stack([trial.z, -squares / 2, np.ones(len(squares))])[usual]
    target = (trial.log_weights + trial.proposal.log_density(squares))[usual]
    *slopes, precision, _ = np.linalg.solve(
        columns.T @ columns, columns.T @ (target - target.mean())
    )
    if not 0.25 < precision < 4:
        return None
    root = np.eye(width) / np.sqrt(precision)
    return trial.chart.moved(np.array(slopes) / precision, root), trial.proposal


class Independence:
    name = "independence Metropolis-Hastings"
    most_thinning = MOST_THINNING

    def __init__(self, trial: Trial, chains: int, rng: np.random.Generator) -> None:
        self.chart, self._proposal, self._rng = trial.chart, trial.proposal, rng
        starts = rng.choice(len(trial.z), chains, p=trial.weights)
        self._z, self._log_weight = trial.z[starts], trial.log_weights[starts]
        self._seen = [trial.log_weights]
        self.thinning = int(np.ceil(0.65 / trial.efficiency**1.2))

    def run(self, count: int, thinning: int, advance: Callable[[float], None]) -> Floats:
        """Every `thinning`th state: (chain, count, coordinate)."""
        cells = min(_CELLS_AT_ONCE // self.chart.density.problem.rows.n, 2**20 // len(self.chart))
        size = max(max(cells, 512) // thinning, 1)
        out = np.empty((len(self._z), count, len(self.chart)))
        for chain, states in enumerate(out):
            for at in range(0, count, size):
                part = states[at : at + size]
                part[:] = self._walk(chain, len(part) * thinning)[thinning - 1 :: thinning]
                advance(len(part))
        return out

    def fault(self) -> str | None:
        weights = special.softmax(np.concatenate(self._seen))
        if weights.max() * len(weights) < HARMLESS_WEIGHT or (k := pareto_k(weights)) < MOST_K:
            return None
        return f"its importance weights have a Pareto k of {k:.2f}"

    def _walk(self, chain: int, steps: int) -> Floats:
        trial = Trial.of(self.chart, self._proposal, self._rng, steps)
        self._seen.append(trial.log_weights)
        z = np.vstack([self._z[chain], trial.z])
        log_weights = [float(self._log_weight[chain]), *trial.log_weights.tolist()]
        here, path = 0, []
        for there, slack in enumerate(self._rng.standard_exponential(steps).tolist(), 1):
            if log_weights[there] + slack > log_weights[here]:
                here = there
            path.append(here)
        self._z[chain], self._log_weight[chain] = z[here], log_weights[here]
        return z[path]
