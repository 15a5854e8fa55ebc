"""The options that ask for contrasts become calls of `Fit.contrasts`."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import pandas as pd
from typer import Option

from linkfit.api.fits import Fit
from linkfit.cli.groups import chosen, refuse_without


@dataclass(frozen=True)
class Contrasts:
    contrasts: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Compare this variable's levels, in pairs. Repeatable."),
    ] = None
    versus: Annotated[
        str | None, Option(metavar="LEVEL|NUMBER", help="Compare each with this one instead.")
    ] = None
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Compare within groups, and test interaction. Repeatable."),
    ] = None
    kind: Annotated[
        str | None,
        Option(metavar="NAME", help="Of contrast: difference, ratio, link or odds_ratio."),
    ] = None
    adjust: Annotated[
        str | None,
        Option(metavar="NAME", help="tukey (the default for pairs), holm, bonferroni or none."),
    ] = None
    over: Annotated[
        str | None,
        Option(metavar="data|balanced", help="What the compared means are averaged over."),
    ] = None

    def require_variable(self) -> None:
        if not self.contrasts:
            refuse_without("--contrasts", chosen(self))

    def tables(self, fit: Fit, level: float) -> dict[str, pd.DataFrame]:
        return {
            name: fit.contrasts(name, level=level, **self._keywords(name in fit.levels))
            for name in self.contrasts or ()
        }

    def _keywords(self, is_factor: bool) -> dict[str, Any]:
        given = chosen(self, "versus", "by", "kind", "adjust", "over")
        if self.versus is not None and not is_factor:
            with suppress(ValueError):  # The library says what is wrong with any other text.
                given["versus"] = float(self.versus)
        return given
