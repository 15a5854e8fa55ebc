"""What differs between regression and classification: the target, and what is predicted."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from linkfit.api.fits import Fit, GLMFit
from linkfit.arrays import Floats
from linkfit.design.design import Design
from linkfit.design.pieces import Intercept
from linkfit.docstrings import documented
from linkfit.errors import DataError, listing
from linkfit.families.family import FAMILIES, Family
from linkfit.frames import Factor
from linkfit.frames.columns import plain
from linkfit.likelihoods.glm import GLM
from linkfit.sklearn.base import BaseGLM
from linkfit.sklearn.frames import as_data_error, per_row
from linkfit.solve.centring import InterceptIndex
from linkfit.solve.dataset import InMemoryData
from linkfit.solve.optimum import solve
from linkfit.solve.problem import Problem


@as_data_error()
def _numbers(y: Any) -> Floats:
    y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    return column_or_1d(y, warn=True)


def _null_means(fit: GLMFit, y: Floats, weights: Floats | None, offset: Floats | None) -> Floats:
    ones = Design.of([Intercept()], len(y))
    rows = InMemoryData((ones,), y, (offset,), weights)
    found = solve(Problem(GLM(fit.family, fit.link), rows, (InterceptIndex((0,)),)), complete=True)
    return fit.link.mean(found.estimate.raw[0] + offset)


class Regression(RegressorMixin, BaseGLM):  # type: ignore[misc]
    family: Any
    link: Any
    result_: GLMFit

    def _read_target(self, y: Any, weights: Floats | None) -> tuple[Any, Any, Any, Any, str]:
        if self.family == "multinomial":
            raise DataError("family='multinomial' models classes. Use GLMClassifier.")
        return _numbers(y), self.family, self.link, None, "weights"

    def _finish(self, result: Fit) -> Self:
        (row,) = self._keep(result)
        self.intercept_, self.coef_ = float(row[0]), row[1:]
        return self

    @documented
    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Predict the mean response.

        Parameters
        ----------
        {X}
        {offset}

        Returns
        -------
        ndarray
            The mean of each row.

        Examples
        --------
        >>> from linkfit.sklearn import GLMRegressor
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [1, 0, 2, 4, 3, 7]
        >>> GLMRegressor("poisson").fit(X, y).predict([[2], [5]]).round(2)
        array([1.05, 4.23])
        """
        return self._predict(X, offset)

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Measure the share of the deviance that is explained, which is R² for the Gaussian.

        The yardstick is the model of these rows' own intercept and the offset, so that the offset
        earns no credit.

        Parameters
        ----------
        {X}
        {regression_target}
        {offset}

        Returns
        -------
        float
            The share, which is 1 for perfect predictions.

        Examples
        --------
        >>> from linkfit.sklearn import GLMRegressor
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [1, 0, 2, 4, 3, 7]
        >>> round(GLMRegressor("poisson").fit(X, y).score(X, y), 2)
        0.73
        """
        predicted, y, family = self.predict(X, offset), _numbers(y), self.result_.family
        if len(y) != len(predicted) or not family.support.contains(y).all():
            raise DataError(f"y must have a value {family.support} for each row of X.")
        weights = per_row(sample_weight, "sample_weight", X, len(y))
        constant = np.full(len(y), np.average(y, weights=weights))
        if offset is not None and y.any():
            constant = _null_means(self.result_, y, weights, per_row(offset, "offset", X, len(y)))
        with np.errstate(all="ignore"):
            left, total = (
                np.average(family.unit_deviance(y, mu), weights=weights)
                for mu in (predicted, constant)
            )
        return float(1 - left / total) if total > 0 else float(left == 0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        family = FAMILIES.get(self.family) if isinstance(self.family, str) else self.family
        tags.target_tags.positive_only = not isinstance(family, Family) or family.support.low >= 0
        return tags


class Classification(ClassifierMixin, BaseGLM):  # type: ignore[misc]
    link: Any

    @as_data_error()
    def _read_target(self, y: Any, weights: Floats | None) -> tuple[Any, Any, Any, Any, str]:
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        counted = y if weights is None or len(y) != len(weights) else y[weights != 0]
        self.classes_ = classes = np.unique(counted)
        check_classification_targets(classes[:20] if classes.dtype.kind != "f" else y)
        if len(classes) < 2:
            raise DataError(f"y has only one class, {listing(classes)}. It needs two or more.")
        if len(classes) > 2 and self.link != "logit":
            raise DataError(
                f"y has {len(classes):,} classes, and link={self.link!r} is for two. Use 'logit'."
            )
        codes = np.minimum(np.searchsorted(classes, y), len(classes) - 1)
        labels = tuple(map(plain, classes))
        whole = weights is None or (weights == np.rint(weights)).all()
        family, event = ("binomial", labels[1]) if len(classes) == 2 else ("multinomial", None)
        meaning = "freq" if whole else "sampling_weights"
        return Factor(codes, labels, declared=True), family, self.link, event, meaning

    def _finish(self, result: Fit) -> Self:
        table = self._with_base(self._keep(result).T).T
        self.intercept_, self.coef_ = table[:, 0].copy(), table[:, 1:].copy()
        return self

    def _with_base(self, columns: Floats) -> Floats:
        """Without a penalty the first of several classes is the base, and has zeros."""
        lacks_base = 1 < columns.shape[1] < len(self.classes_)
        return np.pad(columns, ((0, 0), (1, 0))) if lacks_base else columns

    @documented
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        {X}
        {offset}

        Returns
        -------
        ndarray
            A column for each of `classes_`.

        Examples
        --------
        >>> from linkfit.sklearn import GLMClassifier
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["a", "a", "b", "a", "b", "b"]
        >>> GLMClassifier().fit(X, y).predict_proba([[2]]).round(2)
        array([[0.85, 0.15]])
        """
        p = self._predict(X, offset)
        return p if p.ndim == 2 else np.column_stack([1 - p, p])

    @documented
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """Predict the log of the probability of each class.

        Parameters
        ----------
        {X}
        {offset}

        Returns
        -------
        ndarray
            A column for each of `classes_`.

        Examples
        --------
        >>> from linkfit.sklearn import GLMClassifier
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["a", "a", "b", "a", "b", "b"]
        >>> GLMClassifier().fit(X, y).predict_log_proba([[2]]).round(2)
        array([[-0.16, -1.9 ]])
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    @documented
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """Compute the linear predictors.

        Parameters
        ----------
        {X}
        {offset}

        Returns
        -------
        ndarray
            A column per class. For two classes it is one value per row, which is zero at even odds.

        Examples
        --------
        >>> from linkfit.sklearn import GLMClassifier
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["a", "a", "b", "a", "b", "b"]
        >>> GLMClassifier().fit(X, y).decision_function([[2], [5]]).round(2)
        array([-1.74,  1.74])
        """
        eta = self._predict(X, offset, "link")
        if not isinstance(self.result_, GLMFit):
            return self._with_base(eta)
        return eta - self.result_.link.link(np.array([0.5]))

    @documented
    def predict(self, X: Any, offset: Any = None) -> Any:
        """Predict the likeliest class.

        Parameters
        ----------
        {X}
        {offset}

        Returns
        -------
        ndarray
            One of `classes_` for each row.

        Examples
        --------
        >>> from linkfit.sklearn import GLMClassifier
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["a", "a", "b", "a", "b", "b"]
        >>> GLMClassifier().fit(X, y).predict([[2], [5]]).tolist()
        ['a', 'b']
        """
        p = self.predict_proba(X, offset)
        if (unknown := np.isnan(p).any(axis=1)).any():
            raise DataError(
                f"The fit does not determine the class of row {unknown.argmax()}. "
                "predict_proba gives NaN for such rows."
            )
        return self.classes_[p.argmax(axis=1)]

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Measure the accuracy of `predict`.

        Parameters
        ----------
        {X}
        {class_target}
        {offset}

        Returns
        -------
        float
            The weighted share of rows that are classified correctly.

        Examples
        --------
        >>> from linkfit.sklearn import GLMClassifier
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["a", "a", "b", "a", "b", "b"]
        >>> round(GLMClassifier().fit(X, y).score(X, y), 2)
        0.67
        """
        predicted = self.predict(X, offset)
        weights = per_row(sample_weight, "sample_weight", X, len(predicted))
        return float(accuracy_score(y, predicted, sample_weight=weights))
