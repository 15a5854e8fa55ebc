"""Comparisons of marginal means: all pairs, or each against one, and whether groups differ."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Ints
from linkfit.choices import Adjustment, ContrastKind
from linkfit.errors import DataError, require_choice
from linkfit.frames import Level
from linkfit.inference.effects.averages import factorises
from linkfit.inference.effects.interaction import InteractionTest, interactions
from linkfit.inference.effects.margins import logs_of
from linkfit.inference.effects.means import MarginalMeans, Means, determined
from linkfit.inference.effects.reference_grid import Group, ReferenceGrid
from linkfit.inference.effects.settings import checked_values
from linkfit.inference.effects.tables import NotedFrame, class_index, explain, stacked
from linkfit.models.fitted import Fitted
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.multiplicity import ADJUSTMENTS, adjusted
from linkfit.uncertainty.results import exponentiated, require_level

MOST_CONTRASTS = 500_000  # All the pairs of 1,000 levels are fewer.
_GRID_STEPS = 20  # A number's range is divided into at most so many round steps.
_CELLS = 2**19  # The contrasts' gradients are formed so many cells at a time.


def contrasts(
    fitted: Fitted,
    reference: ReferenceGrid,
    name: Any,
    versus: Any = "pairs",
    kind: str = "difference",
    by: Any = None,
    at: Any = None,
    over: str = "data",
    adjust: str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    _require_kind(fitted, kind)
    require_level(level)
    asked = MarginalMeans(fitted, reference, [name], by, at, over)
    in_pairs = isinstance(versus, str) and versus == "pairs"
    base = None if in_pairs else _base(asked, versus)
    levels = _levels(asked, base)
    comparison = _Comparison(fitted, name, kind, base, _adjustment(fitted, adjust, in_pairs), level)
    comparison.require_size([len(levels)])
    with numerics():
        found = comparison.comparable(asked.at_levels(levels, comparison.on_link))
        tables = {key: comparison.table(means) for key, means in found.items()}
        tests = interactions(asked, levels, found, comparison.on_link)
    if asked.by:
        tables = {key: one.assign(p_interaction=tests[key].p) for key, one in tables.items()}
    table = explain(fitted, stacked(tables, asked.keys))
    table = exponentiated(table) if kind in ("ratio", "odds_ratio") else table
    return NotedFrame.of(table, _note(comparison, asked, table, tests.values()))


def _require_kind(fitted: Fitted, kind: str) -> None:
    require_choice("kind", kind, ContrastKind)
    has_odds = fitted.model.ratio == "odds ratio" or fitted.model.base_class is not None
    if kind == "odds_ratio" and not has_odds:
        raise DataError(
            "kind='odds_ratio' needs a logit link and, for unordered classes, a base class. This "
            f"model is {fitted.model.description}. Use kind='ratio' or kind='link'."
        )


def _adjustment(fitted: Fitted, adjust: str | None, in_pairs: bool) -> str:
    has_tests = fitted.allows("test()")
    if adjust is None:
        return "tukey" if in_pairs and has_tests else "none"
    require_choice("adjust", adjust, Adjustment)
    if adjust != "none" and not has_tests:
        subject = fitted.uncertainty.allow_list.subject
        raise DataError(f"adjust='{adjust}' adjusts tests, and {subject} has none. Leave it out.")
    if adjust == "tukey" and not in_pairs:
        raise DataError("Tukey's method is for versus='pairs'. Use adjust='holm'.")
    return adjust


def _base(asked: MarginalMeans, versus: Any) -> Level:
    focus = asked.focus
    if np.ndim(versus) or isinstance(versus, Mapping | set | None):
        raise DataError(
            f"versus= takes 'pairs' or one value of '{focus.name}'; not {versus!r:.60}."
        )
    levels = None if focus.numeric else asked.reference.levels(focus)
    return checked_values("versus=", focus.name, [versus], levels)[0]


def _levels(asked: MarginalMeans, base: Level | None) -> list[Level]:
    """List the values to be compared, with any base first."""
    focus = asked.focus
    needs_grid = focus.numeric and base is not None and focus.name not in asked.at
    levels = _grid(asked) if needs_grid else asked.levels_of(focus)
    levels = levels if base is None else [base, *(level for level in levels if level != base)]
    if len(levels) < 2:
        raise DataError(
            f"'{focus.name}' has only the value {levels[0]!r} here, so there is nothing to "
            "compare. Give it more with at=."
        )
    return levels


def _grid(asked: MarginalMeans) -> list[Level]:
    """Space round values over a number's range. They are whole if all its own are."""
    (x,) = asked.reference.extents([asked.focus.name])
    if x.only_ends:
        return asked.levels_of(asked.focus)
    least = max((x.high - x.low) / _GRID_STEPS, float(x.whole))
    power = int(np.floor(np.log10(least)))
    step = next(m * 10.0**power for m in (1, 2, 5, 10) if m * 10.0**power >= least)
    multiples = range(int(np.ceil(x.low / step - 1e-9)), int(np.floor(x.high / step + 1e-9)) + 1)
    return [round(k * step, -power) for k in multiples]


@dataclass(frozen=True)
class _Comparison:
    """Differences of means on the scale where `kind` is one: theirs, their logs' or the link's."""

    fitted: Fitted
    name: str
    kind: str
    base: Level | None  # It is the first of the levels, unless all pairs are compared.
    adjust: str
    level: float

    @property
    def on_link(self) -> bool:
        """Under the identity link, a difference of means is also one of predictors."""
        glm = self.fitted.glm
        is_linear = glm is not None and factorises(glm) and self.fitted.model.has_identity_link
        return self.kind in ("link", "odds_ratio") or (self.kind == "difference" and is_linear)

    @property
    def outputs(self) -> pd.Index | None:
        """The classes, parts or cuts, if each has contrasts of its own."""
        fitted = self.fitted
        if not self.on_link:
            return class_index(fitted) if fitted.model.has_classes else None
        names = fitted.model.link_names(fitted.labels)
        name = fitted.response.name if fitted.model.has_classes else None
        return None if names is None else pd.CategoricalIndex(names, names, name=name)

    def require_size(self, sizes: Sequence[int]) -> None:
        count = sum(k * (k - 1) // 2 if self.base is None else k - 1 for k in sizes)
        if count > MOST_CONTRASTS:
            raise DataError(
                f"'{self.name}' would have {count:,} contrasts; the limit is {MOST_CONTRASTS:,}. "
                "Compare with one level by versus=, or choose some with at=."
            )

    def comparable(self, found: Mapping[Group, Means]) -> dict[Group, Means]:
        """Put the means on the scale. A nested factor may leave a group nothing to compare."""
        kept = {
            key: Means(
                levels, logs_of(self.fitted, self.name, one) if self.kind == "ratio" else one
            )
            for key, (levels, one) in found.items()
            if len(levels) > 1 and self.base in (None, levels[0])
        }
        if not kept:
            raise DataError(
                f"'{self.name}' is nested, and no group has two of its levels to compare. Leave "
                "out by= or at=."
            )
        self.require_size([len(means.levels) for means in kept.values()])
        return kept

    def table(self, means: Means) -> pd.DataFrame:
        count, outputs = len(means.levels), self.outputs
        later, earlier = np.arange(1, count), np.zeros(count - 1, int)
        if self.base is None:
            later, earlier = np.tril_indices(count, -1)
        names = [f"{v:.15g}" if isinstance(v, float) else str(v) for v in means.levels]
        labels = [f"{names[b]} vs {names[a]}" for b, a in zip(later, earlier, strict=True)]
        index = pd.Index(labels, name=self.name)
        each = zip(means.found.value.T, means.found.detail.swapaxes(0, 1), strict=True)
        table = pd.concat([self._family(Quantities(*one), later, earlier) for one in each])
        index = index if outputs is None else pd.MultiIndex.from_product([outputs, index])
        return table.set_axis(index)

    def _family(self, means: Quantities, later: Ints, earlier: Ints) -> pd.DataFrame:
        """Test the comparisons of one output in one group, each on its own degrees of freedom."""
        uncertainty, size = self.fitted.uncertainty, max(_CELLS // means.detail.shape[1], 1)
        tables, df = [], []
        for rows in (slice(start, start + size) for start in range(0, len(later), size)):
            gaps = Quantities(*(part[later[rows]] - part[earlier[rows]] for part in means))
            gaps = determined(self.fitted, gaps) if self.on_link else gaps
            index = pd.RangeIndex(len(gaps.value))
            tables.append(uncertainty.table(gaps, self.level, index, averages=True))
            df.append(np.broadcast_to(uncertainty.df_of(gaps.detail), len(index)))
        table = pd.concat(tables)
        tested = table["p"].notna().to_numpy()
        compared = len(np.union1d(later[tested], earlier[tested]))
        return adjusted(table, self.adjust, self.level, np.concatenate(df), compared)


def _note(
    comparison: _Comparison,
    asked: MarginalMeans,
    table: pd.DataFrame,
    tests: Collection[InteractionTest],
) -> str:
    fitted, kind = comparison.fitted, comparison.kind
    model = fitted.model
    mean = "probabilities" if model.is_classifier else "means"
    what = {
        "difference": f"Differences of marginal {mean}",
        "ratio": f"{'Ratios' if asked.balanced else 'Marginal ratios'} of {mean}",
        "link": "Differences of linear predictors",
        "odds_ratio": "Conditional odds ratios",
    }[kind]
    if comparison.on_link and model.base_class is not None:
        what += f" against '{fitted.response.classes[model.base_class]}'"
    elif comparison.on_link and model.is_ordered:
        what += " for a higher class"
    rows = "each group's rows" if asked.by else "the rows"
    lines = [f"{what}, averaged over {'a balanced grid' if asked.balanced else rows}."]
    if kind in ("ratio", "odds_ratio") and table["se"].notna().any():
        lines.append("se is that of the ratio's logarithm.")
    families = len(tests) * (1 if comparison.outputs is None else len(comparison.outputs))
    if len(table) > families and table["se"].notna().any():
        is_split = families > 1 and comparison.adjust != "none"
        outer = " and ".join(str(name or "part") for name in table.index.names[:-1])
        lines.append(ADJUSTMENTS[comparison.adjust] + f", within each {outer}" * is_split + ".")
    if asked.by and table["p_interaction"].notna().any():
        moved = not comparison.on_link and any(test.on_link for test in tests)
        tested = "curves, on the link's scale," if moved else "contrasts"
        lines.append(f"p_interaction tests that the {tested} are the same in every group.")
    elif asked.by and table["p"].notna().all():
        lines.append("p_interaction is NaN: the fit has no interaction that it can test.")
    return "\n".join(lines)
