"""The same model under sum contrasts, where a term's effect is its average over other factors."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg, sparse

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.formula import Encoder
from linkfit.formula.algebra import Product
from linkfit.formula.contrasts import MAX_LEVELS
from linkfit.formula.encoder import Learned
from linkfit.formula.term_columns import TermColumns
from linkfit.inference.testing.hypotheses import MOST_JOINT
from linkfit.models.encoding import Encoding, ModelTerm
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.solve.dataset import InMemoryData
from linkfit.solve.firth import FirthProblem
from linkfit.solve.optimum import solve
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities

_ROUNDING = 1e-9


@dataclass(frozen=True)
class SumCoding:
    fitted: Fitted
    encoding: Encoding
    shift: Any  # This CSR array times the raw coefficients is what the new contrasts add to them.

    @staticmethod
    def of(fitted: Fitted) -> "SumCoding":
        old = fitted.encoding
        new = replace(old, encoders=tuple(map(_recoded, old.encoders)))
        with numerics():
            shifts = list(map(_shift, old.encoders, new.encoders))
        blocks: list[Any] = []
        for part, columns, _ in old.predictors:
            shift = sparse.csr_array((1, 1)) if part is None else shifts[part]
            if columns is not None:
                own = list(columns)
                if shift[own].nnz + shift[1:][:, own].nnz > 2 * shift[own][:, own].nnz:
                    raise DataError(
                        "A type 3 test needs an interaction and its margins to be all parallel, or "
                        "all in nonparallel=. Change that, or use type=2."
                    )
                shift = shift[own][:, own]
            blocks.append(shift)
        if old.absorbed is not None:  # What the levels take up of the constant bears on no test.
            blocks.append(sparse.csr_array((old.absorbed.width,) * 2))
        return SumCoding(fitted, new, sparse.block_diag(blocks, "csr"))

    def changes(self, term: ModelTerm) -> bool:
        """Say whether leaving the term out gives another model under the new contrasts."""
        return not np.isin(self.shift[term.columns].indices, term.columns).all()

    def hypothesis(self, term: ModelTerm) -> Quantities:
        """Return the term's new coefficients or, if cells are empty, what is estimable of them."""
        estimate, weights = self.fitted.estimate, self.shift[term.columns].toarray()
        weights[np.arange(len(weights)), term.columns] += 1
        functionals = estimate.centring.functional(weights)
        if estimate.aliasing is not None:
            directions = estimate.aliasing.directions
            gross = (np.abs(functionals) @ abs(directions)).max(axis=0)
            axes, sizes, _ = np.linalg.svd(functionals @ directions / np.where(gross, gross, 1))
            functionals = axes[:, np.count_nonzero(sizes > 1e-7) :].T @ functionals
        return Quantities(self.fitted.estimate.limits(functionals), functionals)

    def refitted(self, training: Training) -> Training:
        """Pose and solve the problem under the new contrasts, starting from the old optimum."""
        estimate = self.fitted.estimate
        expand = all(d.is_dense for d in training.problem.rows.head.designs)
        make = partial(_rows, self.encoding, estimate.centring.centres, None if expand else False)
        problem = replace(training.problem, rows=training.map_rows(make))
        if self.fitted.method == "firth":
            problem = FirthProblem.of(problem)
        raw = estimate.centring.to_raw(estimate.coef)
        start = problem.centring.to_centred(raw + self.shift @ raw)
        solution = solve(problem, None if estimate.cones else start, complete=True)
        return replace(training, problem=problem, solution=solution)


def _rows(
    encoding: Encoding, centres: Sequence[Floats], expand: bool | None, piece: Training
) -> InMemoryData:
    columns = encoding.encode(piece.frame, used=piece.used)
    designs = encoding.designs(columns, piece.frame.n, centres, piece.rows, expand)
    return piece.data.with_designs(designs)


def _recoded(encoder: Encoder) -> Encoder:
    """Give sum contrasts to the factors whose treatment contrasts bear on another term."""
    state, layout = encoder.learned, _layout(encoder.learned)
    codings = dict(state.codings)
    for term, block in layout.blocks.items():
        for variable, full in zip(term, block.full, strict=True):
            coding = codings.get(variable)
            bears = len(term) > 1 or not (encoder.intercept or state.terms.beside_levels)
            if bears and not full and coding is not None and coding.contrast == "treatment":
                _require_size(len(coding.levels), MAX_LEVELS["sum"], "levels of a factor")
                codings[variable] = replace(coding, contrast="sum")
    return Encoder(state._replace(codings=codings))


def _require_size(count: int, most: int, what: str) -> None:
    if count > most:
        raise DataError(
            f"A type 3 test averages over up to {most:,} {what}, and this model has {count:,}. "
            "Use type=2."
        )


def _layout(state: Learned) -> TermColumns:
    return TermColumns(state.terms, state.codings, state.widths, state.kept)


def _shift(old: Encoder, new: Encoder) -> Any:
    """Solve new @ (I + shift) = old, with the columns of both written in one basis."""
    state, width = old.learned, len(old.names)
    changed = {v for v, coding in state.codings.items() if coding != new.learned.codings[v]}
    reach = [set(term) for term in state.terms.products if not changed.isdisjoint(term)]
    if not reach:
        return sparse.csr_array((width, width))
    places: dict[Product, Iterable[int]] = {(): range(1)} if old.intercept else {}
    for term, named in zip(state.terms.products, old.terms, strict=True):
        # A term can take up only what is left of a changed one when some factors are averaged out.
        numbers = set(term) - state.codings.keys()
        is_constant = not old.intercept and named.columns == old.constant
        if is_constant or any(
            numbers == wide - state.codings.keys() and not wide.isdisjoint(term) for wide in reach
        ):
            places[term] = named.columns
    columns = np.concatenate([list(own) for own in places.values()])
    _require_size(len(columns), MOST_JOINT, "coefficients of interactions and their margins")
    before, after = (_in_basis(encoder.learned, list(places)) for encoder in (old, new))
    if state.terms.beside_levels:  # They make the constant, which is the basis's first row.
        before, after = before[1:], after[1:]
    shift = linalg.lstsq(after, before - after, cond=_ROUNDING, lapack_driver="gelsy")[0]
    if np.abs(after @ shift + after - before).max() > _ROUNDING:
        raise DataError(
            "An interaction lacks a margin, so sum contrasts would give another model, and there "
            "is no type 3 test. Cross the terms with *, or use type=2."
        )
    rows, own = np.nonzero(np.abs(shift) > _ROUNDING)
    return sparse.csr_array((shift[rows, own], (columns[rows], columns[own])), (width, width))


def _in_basis(state: Learned, terms: Sequence[Product]) -> Floats:
    """Write the terms' columns as sums of products of numbers and of dummies for later levels."""
    blocks, parts = _layout(state).blocks, []
    basis: dict[frozenset[Any], int] = {frozenset(): 0}
    for term in terms:
        full = blocks[term].full if term in blocks else (False,) * len(term)
        own = list(_variables_in_basis(state, term, full))[::-1]  # The first changes fastest.
        keys = (frozenset(filter(None, cell)) for cell in product(*(names for names, _ in own)))
        rows = [basis.setdefault(key, len(basis)) for key in keys]
        matrix: Any = np.ones((1, 1))
        for _, columns in own:
            matrix = np.kron(matrix, columns)
        parts.append((rows, matrix))
    found = [np.zeros((len(basis), matrix.shape[1])) for _, matrix in parts]
    for whole, (rows, matrix) in zip(found, parts, strict=True):
        whole[rows] = matrix
    return np.hstack(found)


def _variables_in_basis(
    state: Learned, term: Product, full: Sequence[bool]
) -> Iterator[tuple[list[Any], Floats]]:
    """Yield each variable's own basis, in which None is the constant, and its columns in that."""
    for variable, whole in zip(term, full, strict=True):
        if (coding := state.codings.get(variable)) is None:
            width = state.widths.get(variable, 1)
            yield [(variable, j) for j in range(width)], np.eye(width)
            continue
        by_level = np.eye(len(coding.levels))
        if not whole:
            by_level = by_level[:, 1:] if coding.contrast == "treatment" else coding.matrix().T
        dummies = [(variable, j) for j in range(1, len(by_level))]
        yield [None, *dummies], np.vstack([by_level[:1], by_level[1:] - by_level[:1]])
