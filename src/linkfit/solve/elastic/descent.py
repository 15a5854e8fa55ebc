"""Following the path: proximal Newton for several lambdas at once, with one Hessian between them.

A pass over the rows costs little more for eight points than for one, so neighbouring lambdas are
predicted from the path so far, checked together and corrected together. Every answer has had its
optimality conditions checked on all columns.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.errors import ConvergenceError
from linkfit.solve.elastic.elastic import Elastic
from linkfit.solve.elastic.extrapolate import Mixture, ahead, between, onward
from linkfit.solve.elastic.objective import Objective, Point
from linkfit.solve.elastic.quadratic import Quadratic
from linkfit.solve.elastic.tolerance import Tolerance

REMEMBERED = 9  # points of the path
SPAN = 0.45  # a group's last lambda is at least this share of its first
NEAR = 0.9  # a coefficient joins the working set when its score is this share of its penalty
SPARE = 24  # and at least this many join, since each pass for more is dear
NEWCOMERS = 100  # a working set may double, or grow by this many
MOST_ROUNDS = 400
MOST_BACKTRACKS = 60


@dataclass
class _Search:
    """The work at one lambda."""

    lam: float
    point: Point  # the best so far
    error: float = np.inf  # of that point: at most one when it is good enough
    lacking: bool = False  # a column outside the working set is part of the error
    trial: Floats | None = None
    earlier: list[Point] = field(default_factory=list)
    backtracks: int = 0  # trials in a row that were no better


class Descent:
    def __init__(self, elastic: Elastic, objective: Objective, tolerance: Tolerance) -> None:
        self.elastic, self.objective, self.tolerance = elastic, objective, tolerance
        self.free, self.net = elastic.free, elastic.net
        self.is_quadratic = elastic.problem.likelihood.quadratic
        self.done: list[tuple[float, Point]] = []
        self.model: Quadratic | None = None
        self.made_at = elastic.origin.coef
        self.covered = ~self.free
        self.wasted = 0.0  # corrections since the Hessian was made

    def follow(self, lambdas: Floats, start: Point) -> Iterator[Point]:
        """The solution at each of the lambdas, which are positive and decrease."""
        at = 0
        while at < len(lambdas):
            size = 1 if self.model is None else self.model.shared_by
            group = [lam for lam in lambdas[at : at + size].tolist() if lam >= SPAN * lambdas[at]]
            for lam, point in zip(group, self._solve_safely(group, start), strict=True):
                self.done, start = [*self.done[1 - REMEMBERED :], (lam, point)], point
                yield point
            at += len(group)

    def _solve_safely(self, group: list[float], start: Point) -> Iterable[Point]:
        """In single precision only while its rounding is well within the tolerance."""
        if self.objective.dtype is np.float32:
            if not self.tolerance.needs_float64(group[-1], start):
                with suppress(ConvergenceError):
                    points = list(self._solve([_Search(lam, start) for lam in group]))
                    if not self.tolerance.needs_float64(group[-1], points[-1]):
                        return points
            self.objective.use(np.float64)
            self.model, (start,) = None, self.objective.evaluate([start.coef])
        return self._solve([_Search(lam, start) for lam in group])

    def _solve(self, searches: list[_Search]) -> Iterator[Point]:
        while searches and self._judge(searches[0]) <= 1:
            yield searches.pop(0).point
        if searches:
            searches[0].error = np.inf
            self._predict(searches)
        rounds, is_first = 0, True
        while searches:
            busy = [search for search in searches if search.trial is not None]
            trials = self.objective.evaluate([s.trial for s in busy if s.trial is not None])
            slow = [self._receive(*pair) for pair in zip(busy, trials, strict=True)]
            while searches and searches[0].error <= 1:
                yield searches.pop(0).point
                rounds = 0
            rounds += 1
            if searches and (rounds > MOST_ROUNDS or searches[0].backtracks > MOST_BACKTRACKS):
                raise self._failure(searches[0].lam)
            if busy := [search for search in searches if search.error > 1]:
                # A prediction misses for other reasons than an old Hessian.
                self.wasted += (len(busy) + 2) * (0.25 if is_first else 1)
                self._correct(busy, rounds > 2 and slow[0])
            is_first = False

    def _judge(self, search: _Search) -> float:
        """Check the optimality conditions of the search's point, on every column."""
        point, lam = search.point, search.lam
        doubtful = np.abs(point.score) > lam * self.net.l1
        doubtful[point.support] = True
        columns = doubtful.nonzero()[0]
        residual = (
            self.net.take(columns)
            .times(lam)
            .kkt_residual(point.coef[columns], point.score[columns])
        )
        errors = np.abs(residual) / self.tolerance.allowed(lam, point, columns)
        search.lacking = not self.covered[columns[errors > 0.7]].all()
        search.error = float(errors.max(initial=0.0))
        return search.error

    def _predict(self, searches: list[_Search]) -> None:
        """First trials, from where the path is heading."""
        start, every = searches[0].point, slice(None)
        guesses = [ahead(self.done, search.lam) or Mixture([start]) for search in searches]
        priority = np.abs(guesses[-1].score(every)) / (searches[-1].lam * self.net.l1)
        active = start.coef != 0
        if self._is_stale():
            middle = guesses[len(guesses) // 2].coef(every)
            middle = np.where((start.coef * middle > 0) | (self.net.l1 == 0), middle, 0.0)
            safe = self.elastic.problem.likelihood.bounded or len(searches) == 1
            self._renew(start.coef if safe else middle, self._screen(active, priority))
        elif ((priority > 0.95) & ~self.covered).any():
            self._widen(start.coef, self._screen(active, priority))
        assert self.model is not None
        columns = self.model.columns
        known = self.done[-2:] or [(np.inf, start)]
        trail = [(lam, point.coef[columns]) for lam, point in known]
        for search, guess in zip(searches, guesses, strict=True):
            coef = self._step(search, guess, onward(trail, search.lam))
            trail = [trail[-1], (search.lam, coef)]

    def _receive(self, search: _Search, found: Point) -> bool:
        """Take the trial if it is better. Whether progress was poor."""
        best, before, search.trial = search.point, search.error, None
        if not self._is_better(search.lam, best, found):
            if before < np.inf and not search.earlier:  # else it rested on a guess; step afresh
                search.trial = best.coef + (found.coef - best.coef) / 3
                search.backtracks += 1
            search.earlier = []
            self._judge(search)
            return True
        search.earlier = [best, *search.earlier[:1]] if before < np.inf else []
        search.point, search.backtracks = found, 0
        return self._judge(search) > before / 2

    def _is_better(self, lam: float, old: Point, new: Point) -> bool:
        columns = (new.coef != old.coef).nonzero()[0]
        before, after = old.coef[columns], new.coef[columns]
        penalty = self.net.take(columns).times(lam).change(before, after)
        rise = new.loss - old.loss + penalty
        if rise <= self.tolerance.loss_rounding(self.objective.dtype, old):
            return True
        # A deviance can be a difference of large terms; then the slopes tell small gains better.
        slope = (old.score[columns] + new.score[columns]) / 2
        return bool(rise <= 1e-6 * abs(old.loss) and slope @ (after - before) >= penalty)

    def _correct(self, searches: list[_Search], struggling: bool) -> None:
        """New trials. If the first search struggles, it gets Newton's step from its own Hessian."""
        renew = self._is_stale() or (struggling and not self.is_quadratic)
        if (renew and searches[0].backtracks < 2) or any(search.lacking for search in searches):
            active, score = np.zeros(len(self.free), bool), np.zeros(len(self.free))
            for search in searches:
                active[search.point.support] = True
                if search.trial is not None:
                    active |= search.trial != 0
                np.maximum(score, np.abs(search.point.score) / search.lam, out=score)
            coef = searches[0 if struggling else len(searches) // 2].point.coef
            (self._renew if renew else self._widen)(coef, self._screen(active, score / self.net.l1))
        assert self.model is not None
        columns = self.model.columns
        for search in searches:
            if search.trial is None:
                net = self.net.take(columns).times(search.lam)
                base = between([search.point, *search.earlier], net, columns)
                self._step(search, base, search.point.coef[columns])

    def _step(self, search: _Search, base: Mixture, coef: Floats) -> Floats:
        """Try the optimum of the quadratic about `base`. `coef` is moved there in place."""
        model = self.model
        assert model is not None
        columns = model.columns
        score, net = base.score(columns), self.net.take(columns).times(search.lam)
        if (away := coef - base.coef(columns)).any():
            score = score - model.times(away)
        allowed = self.tolerance.allowed(search.lam, search.point, columns)
        # Far from the answer the quadratic is itself in error, and is not worth solving well.
        error = (
            0.0 if self.is_quadratic else (np.abs(net.kkt_residual(coef, score)) / allowed).max()
        )
        model.minimise(coef, score, net, allowed * max(0.6, 1e-3 * error))
        search.trial = np.zeros(len(self.free))
        search.trial[columns] = coef
        return coef

    def _screen(self, active: Mask, priority: Floats) -> Mask:
        """The coefficients that are not zero, and those most likely to join them."""
        wanted = self.free & (active | (self.net.l1 == 0))
        others = np.flatnonzero(self.free & ~wanted)
        count = max(int(np.count_nonzero(priority[others] > NEAR)), SPARE)
        count = min(count, max(NEWCOMERS, int(np.count_nonzero(wanted))))
        if count < len(others):
            others = others[np.argpartition(-priority[others], count)[:count]]
        wanted[others] = True
        return wanted

    def _is_stale(self) -> bool:
        """Whether a new Hessian costs less than the corrections that this one has needed."""
        return self.model is None or (not self.is_quadratic and self.wasted >= self.model.cost)

    def _widen(self, coef: Floats, wanted: Mask) -> None:
        assert self.model is not None
        if self.covered[wanted].all():
            return
        if (model := self.objective.widened(self.model, self.made_at, wanted)) is None:
            self._renew(coef, wanted)
        else:
            self._adopt(model)

    def _renew(self, coef: Floats, wanted: Mask) -> None:
        self.model = None  # so that two large matrices are not held at once
        self.made_at, self.wasted = coef, 0.0
        self._adopt(self.objective.quadratic(coef, wanted))

    def _adopt(self, model: Quadratic) -> None:
        self.model, self.covered = model, ~self.free
        self.covered[model.columns] = True
        self.tolerance.follow(model)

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
