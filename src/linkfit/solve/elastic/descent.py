"""Following the path: proximal Newton for several lambdas at once, with one Hessian between them.

A pass over the rows costs little more for eight points than for one, so neighbouring lambdas are
predicted from the path so far, checked together and corrected together. Every answer has had its
optimality conditions checked on all columns.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.errors import ConvergenceError
from linkfit.solve.elastic.elastic import Elastic
from linkfit.solve.elastic.extrapolate import ahead, between, onward
from linkfit.solve.elastic.net import Net
from linkfit.solve.elastic.objective import Objective, Point
from linkfit.solve.elastic.quadratic import Quadratic
from linkfit.solve.elastic.tolerance import Tolerance

GROUP = 8
SPAN = 0.45  # a group's last lambda is at least this share of its first
MOST_ROUNDS = 400
NEWCOMERS = 100  # a working set may always grow by this many


@dataclass
class _Search:
    """The work at one lambda."""

    lam: float
    net: Net
    allowed: Floats
    point: Point  # the best so far
    error: float = np.inf  # of that point: at most one when it is good enough
    trial: Floats | None = None
    earlier: list[Point] = field(default_factory=list)
    setbacks: int = 0  # trials in a row that were no better


class Descent:
    def __init__(self, elastic: Elastic, objective: Objective, tolerance: Tolerance) -> None:
        self.elastic, self.objective, self.tolerance = elastic, objective, tolerance
        self.free = elastic.free
        self.done: list[tuple[float, Point]] = []
        self.model: Quadratic | None = None
        self.covered = np.zeros(len(self.free), bool)
        self.wasted = 0.0  # corrections since the Hessian was made

    def follow(self, lambdas: Floats, start: Point) -> Iterator[Point]:
        """The solution at each of the lambdas, which are positive and decrease."""
        at = 0
        while at < len(lambdas):
            size = 1 if self.model is None or not self.model.cost else GROUP
            group = [lam for lam in lambdas[at : at + size].tolist() if lam >= SPAN * lambdas[at]]
            if self.tolerance.too_coarse(self.objective.dtype, group[-1], start):
                self.objective.use(np.float64)
                self.model = None
            for search in self._solve(group, start):
                start = search.point
                self.done = [*self.done[-2 * GROUP :], (search.lam, start)]
                yield start
            at += len(group)

    def _solve(self, group: list[float], start: Point) -> Iterator[_Search]:
        net, allowed = self.elastic.net, self.tolerance.allowed
        searches = [_Search(lam, net.times(lam), allowed(lam, start), start) for lam in group]
        while searches and self._error(searches[0]) <= 1:
            yield searches.pop(0)
        if searches:
            self._predict(searches)
        rounds = 0
        while searches:
            busy = [search for search in searches if search.trial is not None]
            trials = self.objective.evaluate([s.trial for s in busy if s.trial is not None])
            slow = [self._receive(*pair) for pair in zip(busy, trials, strict=True)]
            while searches and searches[0].error <= 1:
                yield searches.pop(0)
                rounds = 0
            rounds += 1
            if searches and (rounds > MOST_ROUNDS or searches[0].setbacks > 60):
                raise self._failure(searches[0].lam)
            if busy := [search for search in searches if search.error > 1]:
                self._correct(busy, rounds > 2 and slow[0])

    def _error(self, search: _Search) -> float:
        slack = search.net.slack(search.point.coef, search.point.score)
        return float((np.abs(slack) / search.allowed).max())

    def _predict(self, searches: list[_Search]) -> None:
        """First trials, from where the path is heading."""
        start, last = searches[0].point, searches[-1]
        guesses = [ahead(self.done, search.lam) or start for search in searches]
        wanted = self._screen(start.coef, guesses[-1].score, last.net)
        if self._is_stale() or (wanted & ~self.covered).any():
            middle = guesses[len(guesses) // 2].coef
            middle = np.where(start.coef * middle > 0, middle, 0.0)
            safe = self.elastic.problem.likelihood.bounded or len(searches) == 1
            self._renew(start.coef if safe else middle, wanted)
        trail = [(lam, point.coef) for lam, point in self.done[-2:]]
        for search, guess in zip(searches, guesses, strict=True):
            begin = onward(trail, search.lam) if trail else start.coef
            search.trial = self._step(search, guess, begin, 0.0 if self._is_exact() else 0.01)
            trail = [*trail[-1:], (search.lam, search.trial)]

    def _receive(self, search: _Search, found: Point) -> bool:
        """Take the trial if it is better. Whether progress was poor."""
        best, before, search.trial = search.point, search.error, None
        old, new = (point.loss + search.net.value(point.coef) for point in (best, found))
        if not new <= old + self.tolerance.loss_rounding(self.objective.dtype, best):
            if np.isfinite(before):  # otherwise it was only a prediction
                search.trial = best.coef + (found.coef - best.coef) / 3
                search.setbacks += 1
            search.error, search.earlier = self._error(search), []
            return True
        search.earlier = [best, *search.earlier[:1]] if np.isfinite(before) else []
        search.point, search.setbacks = found, 0
        search.allowed = self.tolerance.allowed(search.lam, found)
        search.error = self._error(search)
        return search.error > before / 2

    def _correct(self, searches: list[_Search], struggling: bool) -> None:
        """New trials. If the first search struggles, it gets Newton's step from its own Hessian."""
        first = searches[0]
        self.wasted += len(searches) + 2
        lacking = np.zeros(len(self.free), bool)
        if not self.covered.all():
            for search in searches:
                lacking |= np.abs(search.point.score) > search.net.l1 + search.allowed / 2
        renew = self._is_stale() or (struggling and not self._is_exact())
        if (renew or (lacking & ~self.covered).any()) and first.setbacks < 2:
            wanted = np.zeros(len(self.free), bool)
            for search in searches:
                wanted |= self._screen(search.point.coef, search.point.score, search.net)
            self._renew(searches[0 if struggling else len(searches) // 2].point.coef, wanted)
        for search in searches:
            if search.trial is None:
                point = search.point
                base = between(point, search.earlier, search.net)
                share = 0.0 if self._is_exact() else 0.003
                search.trial = self._step(search, base, point.coef, share)

    def _step(self, search: _Search, base: Point, begin: Floats, share: float) -> Floats:
        """The optimum of the quadratic about `base`, sought from `begin`.

        It need only be within a `share` of the error at `begin`, as the quadratic is not exact.
        """
        model = self.model
        assert model is not None
        columns = model.columns
        coef, pull, net = begin[columns], base.score[columns], search.net.take(columns)
        if base.coef is not begin:
            pull -= model.times(coef - base.coef[columns])
        allowed = search.allowed[columns]
        error = (np.abs(net.slack(coef, pull)) / allowed).max()
        model.minimise(coef, pull, net, allowed * max(0.6, min(share, 1e-3) * error))
        trial = np.zeros(len(begin))
        trial[columns] = coef
        return trial

    def _screen(self, coef: Floats, score: Floats, net: Net) -> Mask:
        """The coefficients that are not zero, and those most likely to join them."""
        wanted = self.free & ((coef != 0) | (net.l1 == 0))
        urge = np.abs(score) / net.l1
        near = np.flatnonzero(self.free & ~wanted & (urge > 0.85))
        if len(near) > (most := max(NEWCOMERS, np.count_nonzero(wanted))):
            near = near[np.argpartition(-urge[near], most)[:most]]
        wanted[near] = True
        return wanted

    def _is_exact(self) -> bool:
        return self.elastic.problem.likelihood.quadratic

    def _is_stale(self) -> bool:
        """Whether a new Hessian costs less than the corrections that this one has needed."""
        return self.model is None or (not self._is_exact() and self.wasted >= self.model.cost)

    def _renew(self, coef: Floats, wanted: Mask) -> None:
        self.model = None  # so that two large matrices are not held at once
        self.model, self.wasted = self.objective.quadratic(coef, wanted), 0.0
        self.covered = ~self.free
        self.covered[self.model.columns] = True

    def _failure(self, lam: float) -> ConvergenceError:
        if self.elastic.problem.likelihood.bounded:
            return ConvergenceError(
                f"At lambda {lam:.4g} the optimum is on the edge of the link's range: some row's "
                "mean would have to reach the end of what the family allows. Use a larger "
                "penalty, or the family's default link."
            )
        return ConvergenceError(
            f"The fit did not converge at lambda {lam:.4g}. Use a larger penalty, and look for "
            "outlying values."
        )
