"""`pool`, and the pooled fit that it returns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from linkfit.api.fits import Fit
from linkfit.api.methods.pickling import as_if_loaded
from linkfit.docstrings import documented
from linkfit.errors import DataError
from linkfit.inference.pooling import rubin
from linkfit.inference.pooling.agreement import require_poolable
from linkfit.models.fitted import Fitted
from linkfit.uncertainty.results import Test

if TYPE_CHECKING:
    from linkfit.present.summary import Summary


@documented
def pool(fits: Iterable[Fit]) -> "PooledFit":
    """Combine the fits of one model to several imputations of a data set, by Rubin's rules.

    Parameters
    ----------
    fits : list of Fit
        Two or more, with the same formula, family, levels, knots and kind of errors.

    Returns
    -------
    PooledFit
        The pooled estimates, which print as a summary.

    Examples
    --------
    {imputed}
    >>> lf.pool(fits).table()[["estimate", "se", "fmi"]].round(2)
               estimate    se   fmi
    Intercept     75.85  8.89  0.02
    Solar.R        0.10  0.03  0.08
    Wind          -5.25  0.66  0.02
    """
    given: Any = fits.values() if isinstance(fits, Mapping) else fits
    listed = list(given) if isinstance(given, Iterable) else [given]
    for k, fit in enumerate(listed, 1):
        if not isinstance(fit, Fit):
            raise DataError(
                f"Item {k} is a {type(fit).__name__}, and pool() takes fits that have standard "
                "errors. Fit the model to each imputed data set, and pass the fits in a list."
            )
    fitted = [fit._fitted for fit in listed]
    require_poolable(fitted)
    # Errors and tests need no rows, and a pickle should hold none.
    return PooledFit([as_if_loaded(fit.without_rows) for fit in fitted])


@documented
class PooledFit:
    """Fits to imputed data, combined as `pool` returns them. It prints as a summary.

    Examples
    --------
    {imputed}
    >>> lf.pool(fits).table()["df"].round(1)
    Intercept    109.9
    Solar.R       89.9
    Wind         110.2
    Name: df, dtype: float64
    """

    def __init__(self, fits: Sequence[Fitted]) -> None:
        self._fits = tuple(fits)

    @property
    @documented
    def coef(self) -> pd.Series:
        """The mean of the fits' coefficients.

        Examples
        --------
        {imputed}
        >>> lf.pool(fits).coef.round(2)
        Intercept    75.85
        Solar.R       0.10
        Wind         -5.25
        dtype: float64
        """
        return self.table()["estimate"].rename(None)

    @property
    @documented
    def se(self) -> pd.Series:
        """The standard errors, from the variance within the fits and between them.

        Examples
        --------
        {imputed}
        >>> lf.pool(fits).se.round(2)
        Intercept    8.89
        Solar.R      0.03
        Wind         0.66
        dtype: float64
        """
        return self.table()["se"].rename(None)

    @property
    @documented
    def vcov(self) -> pd.DataFrame:
        """The total covariance of the coefficients.

        Examples
        --------
        {imputed}
        >>> lf.pool(fits).vcov.round(3)
                   Intercept  Solar.R   Wind
        Intercept     79.052   -0.148 -4.680
        Solar.R       -0.148    0.001  0.002
        Wind          -4.680    0.002  0.437
        """
        return rubin.vcov(self._fits)

    @documented
    def table(self, level: float = 0.95, exp: bool = False) -> pd.DataFrame:
        """Tabulate the pooled coefficients with their t tests and intervals.

        Parameters
        ----------
        {level}
        exp : bool
            Whether to turn the estimates and limits into ratios. `se` stays the coefficient's.

        Returns
        -------
        DataFrame
            The columns of `Fit.table`, then df, which are Barnard and Rubin's degrees of freedom,
            and fmi, the fraction of missing information.

        Examples
        --------
        {imputed}
        >>> lf.pool(fits).table().round(2)
                   estimate    se  statistic    p  lower  upper      df   fmi
        Intercept     75.85  8.89       8.53  0.0  58.23  93.47  109.92  0.02
        Solar.R        0.10  0.03       3.65  0.0   0.04   0.15   89.93  0.08
        Wind          -5.25  0.66      -7.94  0.0  -6.56  -3.94  110.23  0.02
        """
        return rubin.table(self._fits, level, exp)

    @documented
    def estimate(
        self, expression: str | Sequence[str], exp: bool = False, level: float = 0.95
    ) -> Any:
        """Estimate a linear combination of the coefficients, on its own degrees of freedom.

        Parameters
        ----------
        expression : str or list of str
            A combination such as "a + 10 * b", or several in a list or between commas.
        exp : bool
            Whether to turn the estimate and its limits into ratios.
        {level}

        Returns
        -------
        Series or DataFrame
            A row like those of `table`, or a table of them for several expressions.

        Examples
        --------
        {imputed}
        >>> lf.pool(fits).estimate(["100 * Solar.R"]).round(2)
                       estimate    se  statistic    p  lower  upper     df   fmi
        100 * Solar.R      9.76  2.67       3.65  0.0   4.44  15.07  89.93  0.08
        """
        table = rubin.estimate(self._fits, expression, level, exp)
        return table.iloc[0] if isinstance(expression, str) and len(table) == 1 else table

    @documented
    def test(self, text: str | Sequence[str]) -> Test:
        """Test linear hypotheses about the coefficients jointly.

        Parameters
        ----------
        text : str or list of str
            The hypotheses, as `Fit.test` takes them.

        Returns
        -------
        Test
            The pooled Wald test, which is known as D1.

        Examples
        --------
        {imputed}
        >>> lf.pool(fits).test("Solar.R = 0, Wind = -5")
        Pooled Wald test (F): statistic 7.1609 on 2 and 104.185 df, p = 0.001219
        """
        return rubin.test(self._fits, text)

    @documented
    def summary(
        self, level: float = 0.95, exp: bool | None = None, rows: int | None = 60
    ) -> "Summary":
        """Summarise the model and its pooled coefficients.

        Parameters
        ----------
        {level}
        exp : bool, optional
            Whether to show ratios. By default they are shown wherever they mean something.
        rows : int or None
            A table of more coefficients than this is shortened. None shows them all.

        Returns
        -------
        Summary
            What `print` shows.

        Examples
        --------
        {imputed}
        >>> lf.pool(fits).summary()
        Linear regression of Ozone
          Formula  Ozone ~ Solar.R + Wind
          Rows     116 used, none missing
          Pooled   3 imputations; fmi is the fraction of missing information
        <BLANKLINE>
                   estimate       se      t         p     df   fmi      2.5%    97.5%
        Intercept  75.85     8.891     8.53  8.8e-14   109.9  0.02  58.23     93.47
        Solar.R     0.09756  0.02674   3.65  0.000442   89.9  0.08   0.04443   0.1507
        Wind       -5.249    0.6608   -7.94  1.8e-12   110.2  0.02  -6.558    -3.939
        """
        from linkfit.present.pooled import summarise

        return summarise(self._fits, level, exp, rows)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
