"""The random effects of rows that are to be predicted: their modes, their errors, or new draws."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.design import Design
from linkfit.design.pieces import DenseColumns
from linkfit.errors import DataError, counted, warn
from linkfit.formula.grouping import MISSING, UNSEEN
from linkfit.formula.random import GroupEncoder
from linkfit.frames import Frame
from linkfit.frames.frame import union
from linkfit.inference.mixed.averaged import loadings
from linkfit.models.encoding import Encoding
from linkfit.models.mixed.effects import RandomEffects
from linkfit.solve.dataset import InMemoryData, RowBlock


@dataclass(frozen=True)
class RandomRows:
    """A row has its level's mode or, where its code is negative, the effect of a new group."""

    encoding: Encoding
    random: RandomEffects
    codes: list[Ints]  # by grouping
    covariates: Floats  # (column, row)
    missing: Mask | None

    @staticmethod
    def of(
        encoding: Encoding,
        random: RandomEffects,
        frame: Frame,
        choice: str,
        unseen: str,
        used: Mask | None = None,
        quiet: bool = False,
    ) -> "RandomRows":
        """Read the rows for `random="fitted"` or "average". Only `used` rows can raise an error."""
        policy = "error" if unseen == "average" else unseen
        columns = [grouping.covariates(frame, policy, used) for grouping in encoding.groupings]
        codes, missing = [], union(own.missing for own in columns)
        for grouping in encoding.groupings:
            if choice == "average":
                codes.append(np.full(frame.n, UNSEEN))
                continue
            codes.append(own := _codes(grouping, frame))
            if unseen != "average":
                _report_unseen(grouping, frame, own == UNSEEN, unseen, used, quiet)
            lacking = own == MISSING if unseen == "average" else own < 0
            missing = union([missing, lacking if lacking.any() else None])
            own[lacking] = 0
        covariates = np.vstack([own.values for own in columns])
        if missing is not None:
            covariates[:, missing] = 0
        return RandomRows(encoding, random, codes, covariates, missing)

    @property
    def new_predictors(self) -> set[int]:
        """The predictors in which some row has the effect of a new group."""
        pairs = zip(self.encoding.groupings, self.codes, strict=True)
        return {grouping.part for grouping, codes in pairs if (codes < 0).any()}

    def with_modes(self, table: InMemoryData) -> InMemoryData:
        """Add the known groups' modes to the offsets."""
        structure, offsets = self.random.structure, list(table.offsets)
        for k, modes in enumerate(structure.by_grouping(self.random.modes)):
            codes, a = self.codes[k], structure.groupings[k].predictor
            own = np.einsum("ai,ai->i", modes[:, codes], self.covariates[structure.columns[k]])
            own[codes < 0] = 0
            offsets[a] = own if (offset := offsets[a]) is None else own + offset
        return replace(table, offsets=tuple(offsets))

    def with_loadings(self, table: InMemoryData) -> InMemoryData:
        """Add the predictors of the averaged fit, which are zero where a row's group is known."""
        extra = [
            Design.of([DenseColumns(self.covariates[rows] * (self.codes[k] < 0))], table.n)
            for k, _, rows, _ in loadings(self.encoding)
        ]
        offsets = table.offsets + (None,) * len(extra)
        return replace(table, designs=(*table.designs, *extra), offsets=offsets)

    def errors(self, block: RowBlock, weights: Floats) -> tuple[Floats, Floats]:
        """Return the error of the known groups' part in a weighted sum of each row's predictors.

        It has two independent pieces: how the modes follow each column of the parameters' root, and
        the variance that the effects have given the parameters.
        """
        slopes, factored = self.random.slopes.value.modes, self.random.factored
        loading = self._loadings(self.random.factor, block, weights, known=True)
        structure, variance = self.random.structure, np.zeros(len(block.y))
        places = np.vstack(
            [structure.unknowns(k, np.maximum(c[block.rows], 0)) for k, c in enumerate(self.codes)]
        )
        for a, b in product(range(len(places)), repeat=2):
            if a <= b and len(rows := np.flatnonzero(both := loading[a] * loading[b])):
                cells = factored.inverse_entries(places[a, rows], places[b, rows])
                variance[rows] += (2 - (a == b)) * both[rows] * cells
        moves = sum(own[:, None] * slopes[at] for own, at in zip(loading, places, strict=True))
        return np.asarray(moves), variance

    def new_variance(self, block: RowBlock) -> tuple[Floats, Floats]:
        """Return the variance that new groups add to the first predictor, and its derivatives."""
        first, random = np.eye(len(block.designs), 1), self.random
        own = self._loadings(random.factor, block, first, known=False)
        moved = (self._loadings(one, block, first, False) for one in random.slopes.value.factor)
        slopes = np.reshape([2 * (own * one).sum(axis=0) for one in moved], (-1, len(block.y)))
        return np.square(own).sum(axis=0), slopes

    def _loadings(self, factor: Floats, block: RowBlock, weights: Floats, known: bool) -> Floats:
        structure = self.random.structure
        out = factor.T @ self.covariates[:, block.rows]
        for grouping, own, codes in zip(
            structure.groupings, structure.columns, self.codes, strict=True
        ):
            out[own] *= weights[grouping.predictor] * ((codes[block.rows] >= 0) == known)
        return out

    def new_groups(self, frame: Frame) -> list[Ints]:
        """Number the new groups of each grouping. A row without a level is a group of its own."""
        found = []
        for grouping in self.encoding.groupings:
            numbers = np.arange(frame.n)
            if all(name in frame for name in grouping.variables):
                codes = pd.DataFrame(
                    {name: frame.factor(name).codes for name in grouping.variables}
                )
                shared = codes.groupby(list(codes.columns)).ngroup().to_numpy()
                numbers = np.where((codes < 0).any(axis=1), frame.n + numbers, shared)
            found.append(pd.factorize(numbers)[0])
        return found

    def draw(self, groups: list[Ints], eta: Floats, rng: np.random.Generator) -> Floats:
        """Add to the predictors one draw of the new groups' effects."""
        structure, eta = self.random.structure, eta.copy()
        for k, (grouping, own) in enumerate(
            zip(structure.groupings, structure.columns, strict=True)
        ):
            u = rng.standard_normal((grouping.width, groups[k].max(initial=0) + 1))
            effects = (self.random.factor[own, own] @ u)[:, groups[k]] * (self.codes[k] < 0)
            eta[grouping.predictor] += (effects * self.covariates[own]).sum(axis=0)
        return eta


def _codes(grouping: GroupEncoder, frame: Frame) -> Ints:
    if lacking := [name for name in grouping.variables if name not in frame]:
        raise DataError(
            f"The data have no column '{lacking[0]}', which says whose random effects to use. Add "
            "it, or pass random='average' for a new group, or random='zero' for a typical one."
        )
    return grouping.codes(frame)


def _report_unseen(
    grouping: GroupEncoder, frame: Frame, rows: Mask, unseen: str, used: Mask | None, quiet: bool
) -> None:
    if quiet or not (rows := rows if used is None else rows & used).any():
        return
    if unseen == "nan":
        warn(
            f"{counted(int(rows.sum()), 'row has', 'rows have')} a level of '{grouping.name}' "
            "that the fit never saw, which gives NaN."
        )
        return
    row = int(rows.argmax())
    raise DataError(
        f"'{grouping.name}' has level '{grouping.label(frame, row)}' in {frame.row_label(row)}, "
        "which the fit did not see. Correct the level, or pass unseen='average' to treat it as a "
        "new group."
    )
