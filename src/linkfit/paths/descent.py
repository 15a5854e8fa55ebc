"""Following the path by proximal Newton, for several lambdas at once with one Hessian.

A pass over the rows costs little more for eight points than for one, so a window of neighbouring
lambdas slides along the path. Each is predicted from those before it, and corrected until its KKT
conditions hold on every column and its coefficients are accurate.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import ConvergenceError
from linkfit.paths.accuracy import COARSE, Accuracy, has_flat_direction
from linkfit.paths.elastic_net import ElasticNet
from linkfit.paths.extrapolate import AffineCombination, best_combination, extrapolate
from linkfit.paths.objective import Objective, Point
from linkfit.paths.problem import PathProblem
from linkfit.paths.quadratic import Quadratic
from linkfit.paths.tolerance import Tolerance

REMEMBERED = 5  # This many solutions are kept, and every other one goes into a prediction.
SPAN = 0.45  # The window's last lambda is at least this share of its first.
NEAR = 0.9  # A coefficient joins the working set when its score is this share of its penalty.
DUE = 0.95  # A predicted share of this much is worth a pass to widen the working set.
SPARE = 24  # At least this many join, since a pass for one column costs as much.
NEWCOMERS = 100  # A working set may double, or grow by this many.
DOUBTFUL = 0.97  # A zero coefficient whose score is below this share of its penalty is safe.
STALE = 2.0  # The aim for the coefficients allows for a Hessian this many times too large.
CLOSE = 30  # A point whose error is below this has nearly the Hessian of the solution.
SAVED = 0.6  # A new Hessian would have saved this share of a repeated correction.
# One lambda may take this many rounds. Single precision soon gives way to double.
MOST_ROUNDS: dict[type, int] = {np.float32: 20, np.float64: 400}
MOST_REJECTIONS = 60  # This many rejected trials in a row shrink the step to rounding.
MOST_PENDING = 12  # This many coarsely checked solutions share one search for a flat direction.


@dataclass
class _Search:
    """It holds the state of the search for one lambda's solution."""

    lam: float
    point: Point  # the best so far
    has_moved: bool = False  # until it has, the point is a neighbour's
    error: float = np.inf  # of that point: at most one when it is good enough
    lacking: Ints | None = None  # if the working set is too small, the columns that it must gain
    trial: Floats | None = None
    enough: Floats | None = None  # the KKT residuals that would prove the trial accurate, if known
    refined: Floats | None = None  # where the check of its accuracy led from the point
    earlier: list[Point] = field(default_factory=list)
    length: float = np.inf  # of the last Newton step that was measured
    is_slow: bool = False  # the last trial did not halve the error
    rejections: int = 0  # trials in a row that were no better


class Descent:
    """It follows the path by proximal Newton, sharing solutions and a Hessian among lambdas."""

    def __init__(self, elastic: PathProblem, objective: Objective, tolerance: Tolerance) -> None:
        self.elastic, self.objective, self.tolerance = elastic, objective, tolerance
        self.free, self.net = elastic.free, elastic.net
        self.is_quadratic = elastic.problem.likelihood.quadratic
        self.done: deque[_Search] = deque(maxlen=REMEMBERED)
        self.may_be_coarse, self.was_coarse = not tolerance.exact, False

    def follow(self, lambdas: Floats, coef: Floats | None) -> Iterator[Point]:
        """Yield the solution at each positive, decreasing lambda, from `coef` or the origin."""
        at = int(np.count_nonzero(lambdas >= self.elastic.lambda_max * (1 - 1e-13)))
        start = self.elastic.origin if at or coef is None else self.objective.evaluate([coef])[0]
        if at:
            self.done.append(_Search(float(lambdas[at - 1]), start))
            yield from [start] * at
        if self.may_be_coarse:
            with suppress(ConvergenceError):  # double precision and thorough checks take over
                for point in self._verified(lambdas[at:], start):
                    at, start = at + 1, point
                    yield point
                return
            self.may_be_coarse = False
            if self.was_coarse:
                self.done.clear()
            if self.objective.dtype is np.float32:
                self.objective.use(np.float64)
                (start,) = self.objective.evaluate([start.coef])
        yield from self._solve(lambdas[at:], start)

    def _verified(self, lambdas: Floats, start: Point) -> Iterator[Point]:
        """Hold coarsely checked solutions back until no flat direction can hide an error."""
        pending = []
        for k, point in enumerate(self._solve(lambdas, start)):
            pending.append((float(lambdas[k]), point))
            # The caller may stop at any point, so do not run far ahead of it in cost.
            has_doubled = len(point.support) > 2 * len(pending[0][1].support)
            if (
                self.was_coarse
                and len(pending) < MOST_PENDING
                and k + 1 < len(lambdas)
                and not has_doubled
            ):
                continue
            if self.was_coarse and has_flat_direction(self.elastic, self.objective, pending):
                raise ConvergenceError("Coarse checks could miss an error from here on.")
            yield from (point for _, point in pending)
            pending = []

    def _solve(self, lambdas: Floats, start: Point) -> Iterator[Point]:
        """Slide the window along the lambdas, with one pass over the rows in each round."""
        waiting, rounds, struggling = deque(lambdas.tolist()), 0, False
        window: list[_Search] = []
        if waiting:
            priority = np.abs(start.score) / (waiting[0] * self.net.l1)
            self._renew(start, self._screen(start.coef != 0, priority), np.inf)
        while waiting or window:
            while waiting and len(window) < self.model.shared_by and not struggling:
                if window and waiting[0] < SPAN * window[0].lam:
                    break
                window.append(_Search(waiting.popleft(), window[-1].point if window else start))
            if self._needs_no_prediction(window):
                self._extrapolate(window[0])
            else:
                self._propose(window, struggling)
            busy = [search for search in window if search.trial is not None]
            trials = self._evaluate([s.trial for s in busy if s.trial is not None])
            for search, found in zip(busy, trials, strict=True):
                self._receive(search, found)
            while window and window[0].error <= 1:
                start, rounds = window[0].point, 0
                self.done.append(window.pop(0))
                yield start
            rounds += 1
            # The more a Hessian costs, the longer a slow search is left with the old one.
            struggling = rounds > 2 + self.model.cost // 32 and busy[0].is_slow
            most = MOST_ROUNDS[self.objective.dtype]
            if window and (rounds > most or window[0].rejections > MOST_REJECTIONS):
                raise self._failure(window[0].lam)

    def _evaluate(self, trials: list[Floats]) -> list[Point]:
        if not self.model.is_iterative:
            return self.objective.evaluate(trials)
        intercepts = self.elastic.free_intercepts
        return [self.objective.evaluate_by_column(trial, intercepts) for trial in trials]

    def _needs_no_prediction(self, window: list[_Search]) -> bool:
        """Say whether a new search should skip the model's prediction, which costs many sweeps."""
        is_new = len(window) == 1 and window[0].error == np.inf and len(self.done) > 1
        return is_new and self.model.is_iterative and not self.is_quadratic

    def _extrapolate(self, search: _Search) -> None:
        """Try the line through the last two solutions as it is, and make the next Hessian there.

        One Newton step from that trial is then mostly enough.
        """
        search.trial = self._spread(extrapolate(self._trail(), search.lam))
        self.wasted = self.model.cost

    def _trail(self) -> list[tuple[float, Floats]]:
        """Return the last two lambdas, each with the best estimate of its working set's solution.

        A line through them magnifies their errors, so refined coefficients save sweeps.
        """
        return [
            (s.lam, (s.point.coef if s.refined is None else s.refined)[self.model.columns])
            for s in list(self.done)[-2:]
        ]

    def _propose(self, window: list[_Search], struggling: bool) -> None:
        """Give a trial to each search that needs one: a prediction at first, then corrections."""
        known = [*(s.point for s in self.done), *(s.point for s in window if s.has_moved)]
        guesses = {}
        for k, search in enumerate(window):
            if search.error == np.inf:  # for a quadratic loss, only screening needs the combination
                count = 1 if self.is_quadratic and search is not window[-1] else 3
                points = known[::-2][:count] or [search.point]
                guesses[k] = best_combination(points, self._net(search), self.model.columns)
        self._update_model(window, guesses.get(len(window) - 1), struggling)
        columns, trail = self.model.columns, self._trail()
        for k, search in enumerate(window):
            coef = (search.point.coef if search.trial is None else search.trial)[columns]
            if k in guesses:
                coef = extrapolate(trail, search.lam) if trail else coef
                self._step(search, guesses[k], coef)
            elif search.error > 1 and search.trial is None:
                self._step(search, self._secant(search), coef)
            trail = [*trail[-1:], (search.lam, coef)]

    def _update_model(
        self, window: list[_Search], guess: AffineCombination | None, struggling: bool
    ) -> None:
        """Renew a Hessian that has wasted its cost in corrections, or widen its working set.

        `guess` predicts the window's last point. If the first search struggles, the Hessian is
        made at its own point, which gives it a true Newton step.
        """
        is_stale = not self.is_quadratic and (struggling or self.wasted >= self.model.cost)
        renew = is_stale and window[0].rejections < 3
        score = window[-1].point.score if guess is None else guess.score(slice(None))
        priority = np.abs(score) / (window[-1].lam * self.net.l1)
        is_due = guess is not None and ((priority > DUE) & ~self.covered).any()
        if not (renew or is_due or any(search.lacking is not None for search in window)):
            return
        active = np.zeros(len(self.free), bool)
        for search in window:
            active[search.point.support] = True
            if search.trial is not None:
                active |= search.trial != 0
            if search.lacking is not None:
                active[search.lacking] = True
                own = np.abs(search.point.score) / (search.lam * self.net.l1)
                np.fmax(priority, own, out=priority)
        wanted = self._screen(active, priority)
        if not renew and self.covered[wanted].all():
            return
        if renew or (model := self.objective.widened(self.model, self.made_at, wanted)) is None:
            close = [
                s for s in window[: 1 if struggling else len(window) // 2 + 1] if s.error < CLOSE
            ]
            search = close[-1] if close else window[0]
            self._renew(search.point, wanted, search.lam if close else np.inf)
        else:
            self._adopt(model)

    def _screen(self, active: Mask, priority: Floats) -> Mask:
        """Return the coefficients that are not zero, and those most likely to join them."""
        wanted = self.free & (active | (self.net.l1 == 0))
        others = np.flatnonzero(self.free & ~wanted)
        count = max(int(np.count_nonzero(priority[others] > NEAR)), SPARE)
        count = min(count, max(NEWCOMERS, int(np.count_nonzero(wanted))))
        if count < len(others):
            others = others[np.argpartition(-priority[others], count)[:count]]
        wanted[others] = True
        return wanted

    def _renew(self, point: Point, wanted: Mask, lam: float) -> None:
        """Make the Hessian at `point`, which nearly solves `lam`; that is infinite if unknown."""
        self.made_at = point.coef
        self.made_for = next((s.lam for s in self.done if s.point is point), lam)
        self.wasted = 0.0  # in evaluations of the loss, as the model's cost is
        self._adopt(self.objective.quadratic(point.coef, wanted))

    def _adopt(self, model: Quadratic) -> None:
        self.model, self.covered = model, ~self.free
        self.covered[model.columns] = True
        if self.may_be_coarse and model.is_iterative:
            model.resolution, self.was_coarse = COARSE, True
        self.tolerance.follow(model)
        self.accuracy = Accuracy(self.elastic, self.tolerance, model)

    def _net(self, search: _Search) -> ElasticNet:
        """Return the penalty at the search's lambda, on the working set."""
        return self.accuracy.net.times(search.lam)

    def _secant(self, search: _Search) -> AffineCombination:
        """Combine the search's point with its earlier ones and, if near, the last solution.

        An old Hessian is most wrong along the path, where that solution shows the true curvature.
        """
        if self.model.is_iterative and self.made_at is search.point.coef:
            return AffineCombination([search.point])  # A Hessian made here needs no correction.
        others = list(search.earlier)
        if self.done and search.lam >= SPAN * self.done[-1].lam and not search.is_slow:
            others.append(self.done[-1].point)
        return best_combination([search.point, *others], self._net(search), self.model.columns)

    def _step(self, search: _Search, base: AffineCombination, coef: Floats) -> None:
        """Make the optimum of the quadratic about `base` the trial, moving `coef` there."""
        columns, net = self.model.columns, self._net(search)
        score = base.score(columns) - self.model.times(coef - base.coef(columns))
        allowed = self.tolerance.allowed(search.lam, search.point, columns)
        if self.is_quadratic:  # the model is the loss itself, so one thorough step is enough
            self.model.minimise(coef, score, net, 0.2 * allowed)
            search.enough = self.accuracy.refine(coef, score, search.lam, search.point)
        else:  # far from the answer the model is itself in error, and not worth solving well
            error = (np.abs(net.kkt_residual(coef, score)) / allowed).max()
            self.model.minimise(coef, score, net, max(0.6, 1e-3 * error) * allowed)
        search.trial = self._spread(coef)

    def _spread(self, coef: Floats) -> Floats:
        """Return all the coefficients, given those of the working set."""
        out = np.zeros(len(self.free))
        out[self.model.columns] = coef
        return out

    def _receive(self, search: _Search, found: Point) -> None:
        """Take the trial if it is better, or else backtrack."""
        best, before, search.trial = search.point, search.error, None
        if is_better := self._is_better(self._net(search), best, found):
            search.earlier = [best, *search.earlier[:1]] if before < np.inf else []
            search.point, search.has_moved, search.rejections = found, True, 0
        else:
            if search.rejections:  # the first trial rested on a combination, and gets a plain step
                search.trial = best.coef + (found.coef - best.coef) / 3
            search.earlier, search.enough, search.rejections = [], None, search.rejections + 1
        self._judge(search)
        if search.error > 1:  # a prediction mostly misses for other reasons than an old Hessian
            self.wasted += SAVED if before < np.inf else SAVED / 4
        search.is_slow = not is_better or search.error > before / 2

    def _is_better(self, net: ElasticNet, old: Point, new: Point) -> bool:
        """Return whether the objective has not risen by more than rounding."""
        columns = self.model.columns
        before, after = old.coef[columns], new.coef[columns]
        penalty = net.change(before, after)
        rise = new.loss - old.loss + penalty
        if rise <= self.tolerance.loss_rounding(self.objective.dtype, old):
            return True
        # A deviance can be a difference of large terms; then the slopes tell small gains better.
        slope = (old.score[columns] + new.score[columns]) / 2
        return bool(rise <= 1e-6 * abs(old.loss) and slope @ (after - before) >= penalty)

    def _judge(self, search: _Search) -> None:
        """Set the search's error: that of its KKT conditions, or else of its coefficients."""
        enough, search.enough = search.enough, None
        search.error, search.lacking = self._kkt_error(search.lam, search.point)
        if search.error > 1:
            return
        point, columns, net = search.point, self.model.columns, self._net(search)
        coef, score = point.coef[columns], point.score[columns]
        if enough is None or (np.abs(net.kkt_residual(coef, score)) > enough).any():
            length = self.accuracy.error(coef, score, search.lam, point)
            search.error, search.length = length * self._understatement(search, length), length
        if search.error <= 1:
            search.trial = None
            search.refined = self._spread(coef) if self.model.is_iterative else None
        elif search.trial is None:
            search.trial = self._spread(coef)

    def _understatement(self, search: _Search, length: float) -> float:
        """Return the factor by which a step from an old Hessian may fall short of the optimum.

        Steps that shrink slowly add up to a geometric series. And where rows are nearly
        separated, the curvature has fallen in proportion to lambda since the Hessian was made.
        """
        if self.is_quadratic or self.tolerance.exact:
            return 1.0
        series = 1 / max(1 - length / search.length, 0.1)
        return series * min(max(self.made_for / search.lam / STALE, 1.0), 1e3)

    def _kkt_error(self, lam: float, point: Point) -> tuple[float, Ints | None]:
        """Return the worst KKT residual over its allowance, and what the working set lacks."""
        doubtful = np.abs(point.score) > DOUBTFUL * lam * self.net.l1
        doubtful[point.support] = True
        columns, tolerance = (doubtful & self.free).nonzero()[0], self.tolerance
        net, score = self.net.take(columns).times(lam), point.score[columns]
        residual = np.abs(net.kkt_residual(point.coef[columns], score))
        allowed, outside = tolerance.allowed(lam, point, columns), ~self.covered[columns]
        rounding = tolerance.rounding(self.objective.dtype, point, columns)
        if self.objective.dtype is np.float32:
            tolerance.require_float32_suffices(rounding, allowed)
        if (error := float((residual / allowed).max(initial=0.0))) > 1:
            return error, columns[:0] if (outside & (residual > 0.7 * allowed)).any() else None
        # A near copy of an active column may take over its whole coefficient for a tiny gain, so
        # every column whose score could yet reach its penalty must be in the working set.
        extent = tolerance.extent[columns]
        reach = np.abs(score) + 2 * (residual / extent).max(initial=0.0) * extent + rounding
        tied = columns[outside & (reach > net.l1)]
        return (2.0, tied) if len(tied) else (error, None)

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
