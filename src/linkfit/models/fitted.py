"""A fitted model as plain data: what inference, presentation and files all work from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError
from linkfit.families.family import QuasiBinomial, QuasiPoisson
from linkfit.frames import Frame
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.models.encoding import Encoding, ModelTerm
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import Dataset, InMemoryData, add
from linkfit.solve.estimate import Estimate
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem

T = TypeVar("T")
S = TypeVar("S", bound=np.generic)
MISSED_OF_COEFFICIENT = 1e-9  # Anything less is rounding.
MISSED_OF_AVERAGE = 0.05  # Missing this share makes a standard error 2.5% too small.
Kind = Literal["lm", "glm", "multinomial", "ordinal", "zeroinfl", "hurdle"]
Method = Literal["ml", "firth", "penalised", "bayes"]


class Response(NamedTuple):
    name: str
    classes: tuple[Any, ...] = ()  # by number; of a labelled binary response, the event is second
    fractional: bool = False  # The family is one of counts, and the values are not whole.


class Labels(NamedTuple):
    """The coefficients that users see. Any beyond them, such as log theta, are a nuisance."""

    names: list[str]
    groups: list[Any] | None = None  # the class or part of each


class Finding(NamedTuple):
    """Something that a reader of the fit should know, and what to do about it."""

    code: str
    message: str
    remedy: str


class Sandwich(NamedTuple):
    """What goes with a robust covariance: its degrees of freedom, and what it cannot tell."""

    label: str
    df: float | None  # None leaves the model's own.
    clusters: int | None = None  # the fewest, of all the ways of clustering
    # A direction that one row or cluster decides leaves no residual, so the sandwich misses its
    # variance. This is the model's own covariance in those directions.
    missed: Covariance | None = None
    noise: Floats | None = None  # By coefficient, a variance that is no more than rounding.
    hotelling: bool = False  # Joint tests may leave `df`, which was not the user's choice.


class Statistics(NamedTuple):
    nobs: int
    rows: int  # the used ones, each counted once
    n_missing: int
    rank: int  # the visible coefficients that are not aliased
    deviance: float
    pearson: float
    dispersion: float
    iterations: int
    # The dispersion's degrees of freedom: `df_resid`, less the separated rows and the coefficients
    # that they absorb. Under a ridge penalty they are the effective ones.
    df_pearson: float
    separated_rows: int = 0
    shape: Literal["theta", "power"] | None = None  # the family's parameter, if it was estimated
    shape_value: float = np.nan
    shape_se: float = np.nan


class Shrinkage(NamedTuple):
    """The elastic net behind a penalised fit."""

    lam: float
    l1_ratio: float


class Posterior(NamedTuple):
    """The estimate and covariance of a Bayesian fit are these draws' mean and covariance."""

    draws: Floats  # (draw, coefficient), in working coordinates; chain after chain
    extras: dict[str, Floats]  # draws of "dispersion", "theta" or "power", where there is one
    ess: Floats  # the effective sample size of each raw coefficient, then of each extra
    chains: int
    sampler: str
    unbounded: tuple[int, ...] = ()  # These have no posterior variance; their estimate is a median.


@dataclass(frozen=True)
class Training:
    """The rows behind a fit. Responses, weights and offsets are ours; columns may be the user's."""

    frame: Frame
    complete: Mask | None  # rows with no missing value, if not all
    used: Mask | None  # those of them with weight, which are the problem's rows
    problem: Problem  # as posed; `solution.problem` is its finite part
    solution: Solution
    clusters: Mapping[str, Any] = field(default_factory=dict)  # as `robust()` was given them

    @cached_property
    def rows(self) -> Ints | None:
        return None if self.used is None else np.flatnonzero(self.used)

    def kept(self, values: NDArray[S]) -> NDArray[S]:
        """Values per input row, on the used rows."""
        return values if self.used is None else values[self.used]

    def spread(self, values: Floats) -> Floats:
        """Values per used row (on the last axis) as values per input row, NaN for the others."""
        if self.used is None:
            return values
        out = np.full((*values.shape[:-1], len(self.used)), np.nan)
        out[..., self.used] = values
        return out

    # The rest is how to reach rows that may lie in a Dask frame. See `PartitionedTraining`.

    @property
    def example(self) -> "Training":
        """Some or all of the rows, in memory, with every level of every factor."""
        return self

    def require_in_memory(self, what: str) -> None:
        """Refuse what is not offered for a Dask frame."""

    def fold(
        self,
        visit: Callable[["Training"], T],
        merge: Callable[[T, T], T] = add,
        also: Sequence[str] = (),
    ) -> T:
        """Merge what `visit` makes of each piece in memory. It may read the columns in `also`."""
        return visit(self)

    def fold_beside(self, other: "Training", visit: Callable[["Training", "Training"], T]) -> T:
        """The sum of what `visit` makes of each piece, and of the same piece of another fit."""
        other.require_in_memory("Comparing it with a fit to rows in memory")
        return visit(self, other)

    def tables(
        self,
        make: Callable[..., InMemoryData],
        other: "Training | None" = None,
        also: Sequence[str] = (),
    ) -> Dataset:
        """The rows that `make` makes of each piece, and of the same piece of any `other`."""
        return make(self) if other is None else make(self, other)


@dataclass(frozen=True)
class Fitted:
    kind: Kind
    encoding: Encoding
    response: Response
    likelihood: Likelihood
    labels: Labels
    estimate: Estimate
    covariance: Covariance | None  # of the working coefficients; a penalised fit has none
    numbers: Statistics
    method: Method = "ml"
    sandwich: Sandwich | None = None  # if the covariance is a robust one
    sampling: bool = False  # the weights are survey weights
    whitened: bool = False  # by GLS, so that the problem's rows are no longer the frame's
    shrinkage: Shrinkage | None = None
    posterior: Posterior | None = None
    warned: tuple[Finding, ...] = ()  # what the fitter saw that the estimate does not show
    missing: Mapping[str, int] = field(default_factory=dict)  # how many values each column lacks
    training: Training | None = None  # a loaded fit has none
    known: dict[str, float] = field(default_factory=dict)  # numbers worked out on demand

    def rows_for(self, what: str) -> Training:
        """The training rows, checked to be as they were."""
        if self.training is None:
            raise DataError(
                f"{what} needs the rows that the model was fitted to, and a saved model holds "
                "none. Fit it again, or pass data= where the method takes it."
            )
        self.training.frame.verify()
        return self.training

    @property
    def without_rows(self) -> "Fitted":
        """What a visitor of rows may carry with it."""
        return replace(self, training=None)

    @property
    def glm(self) -> GLM | None:
        """The family and link, if the model has them."""
        return self.likelihood if isinstance(self.likelihood, GLM) else None

    @property
    def is_binomial(self) -> bool:
        """Or quasibinomial."""
        return self.glm is not None and isinstance(self.glm.family, QuasiBinomial)

    @property
    def has_counts(self) -> bool:
        """Whether the response counts events, with no upper limit."""
        if self.glm is None:
            return self.has_zero_part
        return self.glm.family.counts or isinstance(self.glm.family, QuasiPoisson)

    @property
    def has_classes(self) -> bool:
        """Whether it predicts a probability for each class."""
        return self.kind in ("multinomial", "ordinal")

    @property
    def is_classifier(self) -> bool:
        return self.is_binomial or self.has_classes

    @property
    def has_zero_part(self) -> bool:
        return self.kind in ("zeroinfl", "hurdle")

    @property
    def has_log_link(self) -> bool:
        """Whether exp(offset) is an exposure. A zero model's count part has that link."""
        return self.has_zero_part if self.glm is None else self.glm.link.name == "log"

    @property
    def estimates_dispersion(self) -> bool:
        return self.glm is not None and self.glm.family.estimates_dispersion

    @property
    def df_resid(self) -> int:
        return self.numbers.nobs - self.numbers.rank

    @property
    def errors(self) -> str:
        """The kind of sandwich, or "model"."""
        return "model" if self.sandwich is None else self.sandwich.label

    @property
    def df_dispersion(self) -> float:
        """The degrees of freedom of the dispersion, which are infinite where it is known."""
        return self.numbers.df_pearson if self.estimates_dispersion else np.inf

    @property
    def df(self) -> float:
        """The degrees of freedom of tests and intervals, which are infinite for z."""
        own = None if self.sandwich is None else self.sandwich.df
        return self.df_dispersion if own is None else own

    @cached_property
    def index(self) -> pd.Index:
        names, groups = self.labels
        if groups is None:
            return pd.Index(names, dtype=object)
        return pd.MultiIndex.from_arrays([groups, names])

    def term_index(self, terms: Sequence[ModelTerm]) -> pd.Index:
        """For a table with a row per term."""
        labels = pd.Index([term.label for term in terms], dtype=object)
        if not self.has_zero_part:
            return labels
        return pd.MultiIndex.from_arrays([[("count", "zero")[t.part] for t in terms], labels])

    @property
    def coef(self) -> Floats:
        return self.estimate.raw[: len(self.labels.names)]

    @cached_property
    def se(self) -> Floats:
        if self.covariance is None:
            return np.full(len(self.coef), np.nan)
        centring = self.estimate.centring
        variances = self.variances(lambda covariance: covariance.to_raw(centring).variances())
        if self.posterior is not None:
            variances[list(self.posterior.unbounded)] = np.nan
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(self.coef), np.sqrt(variances[: len(self.coef)]), np.nan)

    def variances(self, of: Callable[[Covariance], Floats], averages: bool = False) -> Floats:
        """Apply `of` to the covariance, with NaN for a variance that a sandwich cannot give.

        A coefficient has none if one row or cluster decides any part of it. Predictions and
        `averages` nearly always depend a little on such a row, so they may miss a small share.
        """
        assert self.covariance is not None
        found, sandwich = of(self.covariance), self.sandwich
        if sandwich is not None and sandwich.missed is not None:
            share = MISSED_OF_AVERAGE if averages else MISSED_OF_COEFFICIENT
            found = np.where(of(sandwich.missed) > share * found, np.nan, found)
        if sandwich is not None and sandwich.noise is not None and not averages:
            noise = of(Covariance(self.covariance.root[:, :0], sandwich.noise))
            found = np.where(found > noise, found, np.nan)
        return found

    def describe(self, columns: Ints) -> list[str]:
        """Coefficients as a message names them."""
        names, groups = self.labels
        return [names[j] if groups is None else f"{groups[j]}: {names[j]}" for j in columns]

    def need_covariance(self, what: str) -> Covariance:
        if self.covariance is None:
            raise DataError(
                f"{what} needs standard errors, which a penalised fit does not have: its "
                "estimates are biased on purpose. Fit without a penalty, or use linkfit.bayes."
            )
        return self.covariance
