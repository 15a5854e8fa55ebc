"""Predictions, for the training rows or for new ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.choices import RandomChoice, Unseen, UnseenLevel
from linkfit.errors import DataError, counted, listing, require_choice, warn
from linkfit.frames import Frame
from linkfit.frames.frame import union
from linkfit.inference.mixed.averaged import averaged
from linkfit.inference.mixed.rows import RandomRows
from linkfit.inference.predictions.draws import posterior_mean
from linkfit.models.caveats import limits_note
from linkfit.models.fitted import Fitted
from linkfit.solve.dataset import InMemoryData, RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.threads import numerics, thread_count


@dataclass(frozen=True)
class Targets:
    """All the rows of a frame, centred as the fit's were, to be predicted. `y` is a placeholder."""

    frame: Frame
    table: InMemoryData
    missing: Mask | None
    random: RandomRows | None = None  # The table has the modes of their known groups as offsets.

    def collect(self, visit: Callable[[RowBlock], Floats]) -> Floats:
        """Gather results per row on the last axis, with NaN where a needed value is missing."""
        with numerics():
            values = self.table.collect(visit)
        if self.missing is not None:
            values[..., self.missing] = np.nan
        return values


def targets(
    fitted: Fitted,
    data: Any,
    unseen: str = "error",
    arrays: Mapping[str, Any] | None = None,
    random: str = "fitted",
) -> Targets:
    """Encode `data`, or else the training rows. `arrays` may give an offset and an exposure."""
    require_choice("unseen", unseen, Unseen if fitted.random else UnseenLevel)
    require_choice("random", random, RandomChoice)
    training = fitted.rows_for("Predicting without data") if data is None else None
    frame = Frame.of_new(data) if training is None else training.frame
    frame = with_offsets(fitted, frame, arrays or {})
    if training is None:
        return encoded(fitted, frame, unseen, random=random)
    found = encoded(fitted, frame, "nan", training.used, quiet=True, random=random)
    incomplete = None if training.complete is None else ~training.complete
    return replace(found, missing=union([found.missing, incomplete]))


def with_offsets(fitted: Fitted, frame: Frame, arrays: Mapping[str, Any]) -> Frame:
    """Put any offset or exposure among `arrays` in place of the fit's own column."""
    for keyword in ("offset", "exposure"):
        if (values := arrays.get(keyword)) is None:
            continue
        if (name := getattr(fitted.encoding, keyword)) is None:
            raise DataError(f"The model was fitted without {keyword}=, so leave it out here.")
        frame = frame.assign({name: frame.column(values) if isinstance(values, str) else values})
    return frame


def encoded(
    fitted: Fitted,
    frame: Frame,
    unseen: str,
    used: Mask | None = None,
    quiet: bool = False,
    random: str = "fitted",
) -> Targets:
    columns = fitted.encoding.encode(frame, "error" if unseen == "average" else unseen, used)
    if not quiet and (rows := union(columns.unseen.values())) is not None and rows.any():
        result = "NaN" if unseen == "nan" else "the base level's prediction"
        warn(
            f"{counted(int(rows.sum()), 'row has', 'rows have')} a level of "
            f"{listing(columns.unseen)} that the fit never saw, which gives {result}."
        )
    designs = fitted.encoding.designs(columns, frame.n, fitted.estimate.centring.centres)
    training = fitted.training
    threads = thread_count(None) if training is None else training.problem.rows.head.threads
    table = InMemoryData(designs, np.zeros(frame.n), columns.offsets, threads=threads)
    if fitted.random is None or random == "zero":
        return Targets(frame, table, columns.missing)
    own = RandomRows.of(fitted.encoding, fitted.random, frame, random, unseen, used, quiet)
    return Targets(frame, own.with_modes(table), union([columns.missing, own.missing]), own)


def over_new_groups(fitted: Fitted, rows: Targets) -> tuple[Fitted, Targets]:
    """Go to the averaged fit, if some rows' means are averages over the effects of new groups."""
    if rows.random is None or not rows.random.new_predictors or fitted.likelihood.quadratic:
        return fitted, rows
    return averaged(fitted), replace(rows, table=rows.random.with_loadings(rows.table))


def predict(fitted: Fitted, rows: Targets, scale: str) -> Floats:
    """Predict a value per row, or a column per class or part."""
    if fitted.posterior is not None and fitted.glm is not None and scale == "response":
        means = rows.collect(partial(posterior_mean, fitted.glm, fitted.posterior.draws))
        explain_limits(fitted, rows, means[None], np.zeros(len(means), bool))
        return means
    fitted, rows = (fitted, rows) if scale == "link" else over_new_groups(fitted, rows)
    values = rows.collect(partial(_predicted, fitted, scale))
    explain_limits(fitted, rows, values[:-1], values[-1] > 0)
    values = values[:-1]
    return values[0] if len(values) == 1 else np.ascontiguousarray(values.T)


def explain_limits(fitted: Fitted, rows: Targets, values: Floats, diverged: Mask) -> None:
    """Warn of predictions that are limits, or that the fit does not determine."""
    unknown = np.asarray(np.isnan(values).any(axis=0))
    if rows.missing is not None:
        unknown &= ~rows.missing
    if unknown.any():
        warn(
            f"{_which(rows, unknown)} NaN: the row is outside what the fit determines. It breaks "
            "a relation that made columns aliased, rests on a coefficient that diverges either "
            "way, or leaves the link's range."
        )
    if (limits := diverged & ~unknown).any():
        warn(f"{_which(rows, limits)} at a limit under separation. {limits_note(fitted)}")


def _which(rows: Targets, chosen: Mask) -> str:
    count, first = int(chosen.sum()), rows.frame.row_label(int(chosen.argmax()))
    return counted(count, f"prediction, in {first}, is", f"predictions, first in {first}, are")


def _latent(estimate: Estimate, block: RowBlock, eta: Floats) -> tuple[Floats, Floats | None]:
    """Return an ordinal model's x'b on the raw columns, whose centres the cuts took up."""
    design, centre = block.designs[0], estimate.centring.centres[0]
    blocks = [design.uncentred(centre), *block.designs[1:]]
    divergence = estimate.divergence(replace(block, designs=blocks), np.eye(1, len(eta)))
    return eta[:1] + centre @ estimate.coef[: len(centre)], divergence


def _predicted(fitted: Fitted, scale: str, block: RowBlock) -> Floats:
    """Return the predictions, and under them a row that flags the limits."""
    estimate, model = fitted.estimate, fitted.model
    if scale == "link":
        eta = block.eta(estimate.coef)
        if model.implicit_intercept:
            eta, divergence = _latent(estimate, block, eta)
        else:
            divergence = estimate.divergence(block, np.eye(len(eta)))
        values = (eta if divergence is None else eta + divergence)[: model.link_predictors]
    else:
        eta, divergence = estimate.eta_and_divergence(fitted.likelihood, block)
        if scale == "response":
            values = fitted.likelihood.mean(eta)
        else:
            own = partial(model.on_scale, scale)
            values = own(eta) if fitted.averaged is None else fitted.averaged.average(own, eta)
    return np.vstack([values, at_limit(divergence, block)])


def at_limit(divergence: Floats | None, block: RowBlock) -> Mask:
    """Flag the rows whose predictions are limits under separation."""
    if divergence is None:
        return np.zeros(len(block.y), bool)
    return np.asarray(np.isinf(divergence).any(axis=0))
