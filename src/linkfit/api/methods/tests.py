"""A fit's tables and tests."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from linkfit.api.methods.numbers import FitNumbers
from linkfit.choices import IntervalMethod, SandwichKind
from linkfit.errors import DataError
from linkfit.inference.robust import sandwich
from linkfit.inference.testing import coefficients, hypotheses, terms
from linkfit.models.fitted import Fitted
from linkfit.uncertainty.results import Test


class FitTests(FitNumbers):
    def table(
        self,
        level: float = 0.95,
        exp: bool = False,
        ci: IntervalMethod = "wald",
        reference: bool = False,
    ) -> pd.DataFrame:
        """The coefficients, with the columns estimate, se, statistic, p, lower and upper.

        `exp=True` turns the estimates and limits into ratios. `ci="profile"` takes the limits
        and `p` from the likelihood ratio. `reference=True` adds each factor's base level, and
        every level's rows, events and exposure. A Bayesian fit has posterior means, standard
        deviations and quantiles; a penalised fit has estimates alone.
        """
        return coefficients.table(self._fitted.require("table()"), level, exp, ci, reference)

    def robust(
        self, kind: SandwichKind | None = None, cluster: Any = None, *, df: float | None = None
    ) -> Self:
        """The same fit with a sandwich covariance.

        `kind` is "HC0" to "HC3". It defaults to HC3, which with `cluster` is the cluster jackknife.
        Class and zero models without `cluster`, and sampling weights with it, default to HC0.
        `cluster` is a column's name, a label per row of the data, or a list of these. Tests then
        use t and F on one less than the fewest clusters, or with sampling weights on the design's
        degrees of freedom. `df` overrides that; `float("inf")` gives z and chi-square.
        """
        fitted = self._fitted.require("robust()")
        columns = {} if cluster is None else _cluster_columns(fitted, cluster)
        return type(self)(sandwich.robust(fitted, kind, columns, df))

    def test(self, text: str | Sequence[str]) -> Test:
        """The joint Wald test of linear hypotheses, such as "a = b, 2 * c = 1".

        Write names as `coef` shows them, and `count:age` where they come in groups. An expression
        without "=" is tested against zero.
        """
        return hypotheses.test(self._fitted.require("test()"), text)

    def estimate(
        self, expression: str | Sequence[str], exp: bool = False, level: float = 0.95
    ) -> Any:
        """A linear combination, such as "a + 10 * b", as a row of `table` (a Series).

        A list of them, or several between commas, gives a table. A contrast is finite if the
        data determine it, even though the coefficients in it diverge.
        """
        table = hypotheses.estimate(self._fitted.require("estimate()"), expression, level, exp)
        return table.iloc[0] if isinstance(expression, str) and len(table) == 1 else table

    def drop1(self) -> pd.DataFrame:
        """Test each term that no interaction contains, as `linkfit.compare` would.

        `deviance` is that of the model without the term. After `robust()`, or with sampling
        weights, the tests are Wald's.
        """
        return terms.drop1(self._fitted.require("drop1()"))

    def anova(self) -> pd.DataFrame:
        """Test each term given those before it, at the whole model's dispersion, theta or power.

        `deviance` is what the term takes off. After `robust()`, or with sampling weights, the
        tests are Wald's.
        """
        return terms.anova(self._fitted.require("anova()"))


def _cluster_columns(fitted: Fitted, cluster: Any) -> dict[str, Any]:
    """A list is several ways of clustering, unless it is itself a label for each row."""
    training = fitted.rows_for("robust()")
    frame = training.frame
    if isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        cluster = list(cluster.T)
    elif isinstance(cluster, pd.DataFrame):
        cluster = [column for _, column in cluster.items()]
    several = isinstance(cluster, list | tuple) and (
        (len(cluster) != frame.n and all(isinstance(way, str) for way in cluster))
        or any(np.ndim(way) for way in cluster[:2])
    )
    columns: dict[str, Any] = {}
    for k, way in enumerate(cluster if several else [cluster], 1):
        if isinstance(way, str):
            columns[way] = None
        elif not hasattr(way, "__len__"):
            raise DataError(f"cluster={way!r:.60} is neither a column's name nor a label per row.")
        else:
            training.require_in_memory("cluster= as anything but columns' names")
            name = getattr(way, "name", None)
            name = name if name and isinstance(name, str) and name not in columns else f"array {k}"
            columns[name] = way
    if not columns:
        raise DataError("cluster= is empty. Name at least one column, or leave it out.")
    return columns
