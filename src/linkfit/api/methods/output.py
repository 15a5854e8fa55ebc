"""Printing, drawing and saving a fit."""

import os
from typing import TYPE_CHECKING, Any

from linkfit.api.methods.numbers import FitNumbers
from linkfit.choices import IntervalMethod, PlotKind
from linkfit.dask.rowwise import require_in_memory

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from linkfit.present.summary import Summary


class FitOutput(FitNumbers):
    def summary(
        self,
        level: float = 0.95,
        exp: bool | None = None,
        ci: IntervalMethod = "wald",
        rows: int | None = 60,
    ) -> "Summary":
        """What `print(fit)` shows: the model, its coefficients, its fit and what to look out for.

        Ratios are shown where they mean something, and the intervals are then theirs; with
        `exp=False` they are the coefficients'. `level` and `ci` are as in `table`. A table of more
        than `rows` coefficients is shortened; None shows all.
        """
        from linkfit.present.summary import summarise

        return summarise(self._fitted.require("summary()"), level, exp, ci, rows)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its training rows, as JSON that `linkfit.load` reads."""
        from linkfit.io.saved.envelope import write_model
        from linkfit.io.saved.writing import to_record

        write_model(path, to_record(self._fitted.require("save()")))

    def plot(
        self,
        kind: PlotKind | None = None,
        ax: "Axes | None" = None,
        data: Any = None,
        variable: str | None = None,
    ) -> "Figure":
        """Draw on `ax`, or on a new figure, from `data` or the training rows.

        `kind` is "residuals", "qq", "influence", "forest", "effect" (of `variable`), "roc", "pr",
        "calibration", "rootogram" or "lift". The default is "forest"; with `variable` it is
        "effect", and with only `data`, "calibration".
        """
        from linkfit.present.plots import chosen_kind, plot

        chosen = chosen_kind(self._fitted.require("plot()"), kind, data, variable)
        if chosen != "forest":
            require_in_memory(self._fitted, f"plot('{chosen}')", data)
        return plot(self._fitted, chosen, ax, data, variable)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: the model, its findings, effects and plots."""
        from linkfit.present.report import write_report

        require_in_memory(self._fitted, "report()")
        write_report(self._fitted.require("report()"), path)
