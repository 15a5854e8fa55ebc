"""Arrays, sparse matrices and frames as the `Frame` that every fitter takes, without a copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.frames import Factor, Frame
from linkfit.frames.frame import Run, require_same_order, unknown_column
from linkfit.models.encoding import refuse_rows


class SparseFrame(Frame):
    """The columns of a sparse matrix of finite numbers. They stay sparse, unless read singly."""

    def __init__(self, matrix: Any, names: list[str]) -> None:
        super().__init__(names, matrix.shape[0])
        # A copy is safe from the caller's later edits.
        self._matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        self._matrix.sum_duplicates()

    @property
    def index(self) -> None:
        return None

    def verify(self) -> None:
        """The matrix is our own copy."""

    def row_label(self, i: int) -> str:
        return f"row {i}"

    def _read(self, names: tuple[str, ...]) -> Iterator[Run]:
        for name in names:
            if name not in self.positions:
                raise DataError(unknown_column(name, self.names))
        matrix = self._matrix
        if list(names) != self.names:
            matrix = matrix[:, [self.positions[name] for name in names]].sorted_indices()
        if names:
            yield Run(names, matrix.T if len(names) > 1 else matrix.T.toarray())


@contextmanager
def as_data_error() -> Iterator[None]:
    """Raise scikit-learn's refusals as ours, in the words that its users know."""
    try:
        yield
    except ValueError as error:
        raise DataError(str(error)) from None


@as_data_error()
def as_frame(estimator: Any, X: Any, *, names: list[str] | None = None) -> Frame:
    """Read `X`, under the fit's `names` when predicting, and refuse missing and infinite values."""
    fitting = names is None
    if hasattr(X, "columns") and len(X) and len(X.columns) and not _all_sparse(X):
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
        frame = Frame.of(X)
        if names is not None and frame.names != names:  # They go by position, as just warned.
            frame = Frame.of(
                {new: frame.column(old) for new, old in zip(names, frame.names, strict=True)}
            )
    else:
        # The frame looks for NaN itself, in the pass that it makes anyway.
        finite = sparse.issparse(X) or _all_sparse(X)
        if np.ma.is_masked(X):  # scikit-learn would read what lies under the mask.
            X = X.astype(float).filled(np.nan)
        options = {"accept_sparse": "csr", "ensure_all_finite": finite, "dtype": "numeric"}
        X = validate_data(estimator, X, reset=fitting, **options)
        known = getattr(estimator, "feature_names_in_", None)
        names = names or ([f"x{j}" for j in range(X.shape[1])] if known is None else list(known))
        if sparse.issparse(X):
            return SparseFrame(X, names)
        frame = Frame.of(pd.DataFrame(X, columns=pd.Index(names, dtype=object), copy=False))
    _require_finite(frame)
    return _flags_as_numbers(frame)


def _flags_as_numbers(frame: Frame) -> Frame:
    """A True/False column has one coefficient, as in scikit-learn, whatever values it holds."""
    flags = {
        run.names[0]: np.array(run.values.levels, float)[run.values.codes]
        for run in frame.runs(tuple(frame.names))
        if isinstance(run.values, Factor) and all(type(v) is bool for v in run.values.levels)
    }
    return frame.assign(flags) if flags else frame


def _all_sparse(X: Any) -> bool:
    if not isinstance(X, pd.DataFrame) or not hasattr(X, "sparse") or X.columns.empty:
        return False
    return all(kind.fill_value == 0 for kind in X.dtypes)


def _require_finite(frame: Frame) -> None:
    for run in frame.runs(tuple(frame.names)):
        if run.missing is None and run.infinite is None:
            continue
        for name in run.names:
            column = frame.runs((name,))[0]
            if column.missing is not None:
                remedy = "Impute it, or use linkfit.glm, which leaves such rows out."
                refuse_rows(frame, column.missing, None, f"'{name}' is missing (NaN)", remedy)
            if column.infinite is not None:
                refuse_rows(frame, column.infinite, None, f"'{name}' is infinite (inf)")


@as_data_error()
def per_row(values: Any, keyword: str, X: Any, n: int) -> Floats | None:
    """Return a finite number for each of the `n` rows of `X`, to which they go by position."""
    if values is None:
        return None
    if isinstance(values, pd.Series) and isinstance(X, pd.DataFrame) and len(values) == n:
        require_same_order(keyword, values.index, X.index)
    values = np.full(n, values) if np.isscalar(values) else values
    values = check_array(values, ensure_2d=False, dtype=np.float64, input_name=keyword)
    if values.shape != (n,):
        raise DataError(
            f"{keyword} has shape {values.shape}, but needs one value for each of {n:,} rows."
        )
    return values
