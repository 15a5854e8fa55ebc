"""The four estimators. Each takes arrays, SciPy sparse matrices, and frames with factors."""

from typing import Any, Self

from linkfit.choices import FamilyName, LinkName, PenaltyRule, UnseenLevel
from linkfit.docstrings import documented
from linkfit.families.family import Family
from linkfit.families.links import Link
from linkfit.sklearn.base import SplitterRouter, fit_by_validation, fit_once
from linkfit.sklearn.tasks import Classification, Regression


@documented
class GLMRegressor(Regression):
    """A generalised linear model with an elastic-net penalty.

    Parameters
    ----------
    {family}
    {link}
    {alpha}
    {fit_intercept}
    {unseen_level}
    {threads}

    Attributes
    ----------
    {fitted}

    Examples
    --------
    >>> from linkfit.sklearn import GLMRegressor
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [1, 0, 2, 4, 3, 7]
    >>> GLMRegressor("poisson", alpha=0.1).fit(X, y).coef_.round(2)
    array([0.46])
    """

    def __init__(
        self,
        family: FamilyName | Family = "gaussian",
        link: LinkName | Link | None = None,
        alpha: float = 0.01,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        *,
        unseen: UnseenLevel = "error",
        threads: int | None = None,
    ) -> None:
        self.family, self.link, self.alpha, self.l1_ratio = family, link, alpha, l1_ratio
        self.fit_intercept, self.unseen, self.threads = fit_intercept, unseen, threads

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        {X}
        {regression_target}
        {offset}

        Returns
        -------
        GLMRegressor
            This estimator.

        Examples
        --------
        >>> from linkfit.sklearn import GLMRegressor
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [1, 0, 2, 4, 3, 7]
        >>> GLMRegressor("poisson").fit(X, y, sample_weight=[1, 1, 1, 2, 2, 2]).coef_.round(2)
        array([0.44])
        """
        call = self._call(X, y, sample_weight, offset)
        return self._finish(fit_once(call, self.alpha, self.l1_ratio))


@documented
class GLMClassifier(Classification):
    """Binomial regression for two classes, or softmax regression for more, with an elastic net.

    Parameters
    ----------
    {link}
        More than two classes need "logit".
    {alpha}
    {fit_intercept}
    {unseen_level}
    {threads}

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of `predict_proba`.
    {fitted}

    Examples
    --------
    >>> from linkfit.sklearn import GLMClassifier
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["a", "a", "b", "a", "b", "b"]
    >>> GLMClassifier(link="probit").fit(X, y).coef_.round(2)
    array([[0.75]])
    """

    def __init__(
        self,
        link: LinkName | Link = "logit",
        alpha: float = 0.01,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        *,
        unseen: UnseenLevel = "error",
        threads: int | None = None,
    ) -> None:
        self.link, self.alpha, self.l1_ratio = link, alpha, l1_ratio
        self.fit_intercept, self.unseen, self.threads = fit_intercept, unseen, threads

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        {X}
        {class_target}
        {offset}

        Returns
        -------
        GLMClassifier
            This estimator.

        Examples
        --------
        >>> from linkfit.sklearn import GLMClassifier
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["a", "a", "b", "a", "b", "b"]
        >>> GLMClassifier().fit(X, y).coef_.round(2)
        array([[1.16]])
        """
        call = self._call(X, y, sample_weight, offset)
        return self._finish(fit_once(call, self.alpha, self.l1_ratio))


@documented
class GLMRegressorCV(SplitterRouter, Regression):
    """A `GLMRegressor` whose penalty is chosen by cross-validated deviance along a path.

    Parameters
    ----------
    {family}
    {link}
    {alphas}
    {fit_intercept}
    {cv}
    {unseen_level}
    {threads}

    Attributes
    ----------
    {chosen}
    {fitted}

    Examples
    --------
    >>> from linkfit.sklearn import GLMRegressorCV
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [1, 0, 2, 4, 3, 7]
    >>> GLMRegressorCV("poisson", alphas=[10, 1, 0.1], cv=3).fit(X, y).alpha_
    1.0
    """

    def __init__(
        self,
        family: FamilyName | Family = "gaussian",
        link: LinkName | Link | None = None,
        alphas: Any = None,
        l1_ratio: Any = 0.0,
        fit_intercept: bool = True,
        *,
        cv: Any = 5,
        rule: PenaltyRule = "min",
        unseen: UnseenLevel = "error",
        threads: int | None = None,
    ) -> None:
        self.family, self.link, self.alphas, self.l1_ratio = family, link, alphas, l1_ratio
        self.fit_intercept, self.unseen, self.threads = fit_intercept, unseen, threads
        self.cv, self.rule = cv, rule

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty, and fit the model to all rows with it.

        Parameters
        ----------
        {X}
        {regression_target}
        {offset}
        {groups}

        Returns
        -------
        GLMRegressorCV
            This estimator.

        Examples
        --------
        >>> from linkfit.sklearn import GLMRegressorCV
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [1, 0, 2, 4, 3, 7]
        >>> GLMRegressorCV("poisson", alphas=[10, 1, 0.1], cv=3).fit(X, y).cv_mean_.round(2)
        array([2.18, 0.95, 2.07])
        """
        call = self._call(X, y, sample_weight, offset)
        return self._finish(fit_by_validation(self, call, y, self._for_splitter(groups, params)))


@documented
class GLMClassifierCV(SplitterRouter, Classification):
    """A `GLMClassifier` whose penalty is chosen by cross-validated deviance on stratified folds.

    Parameters
    ----------
    {link}
        More than two classes need "logit".
    {alphas}
    {fit_intercept}
    {cv}
    {unseen_level}
    {threads}

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of `predict_proba`.
    {chosen}
    {fitted}

    Examples
    --------
    >>> from linkfit.sklearn import GLMClassifierCV
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["a", "a", "b", "a", "b", "b"]
    >>> GLMClassifierCV(alphas=[10, 1, 0.1], cv=3).fit(X, y).alpha_
    1.0
    """

    def __init__(
        self,
        link: LinkName | Link = "logit",
        alphas: Any = None,
        l1_ratio: Any = 0.0,
        fit_intercept: bool = True,
        *,
        cv: Any = 5,
        rule: PenaltyRule = "min",
        unseen: UnseenLevel = "error",
        threads: int | None = None,
    ) -> None:
        self.link, self.alphas, self.l1_ratio = link, alphas, l1_ratio
        self.fit_intercept, self.unseen, self.threads = fit_intercept, unseen, threads
        self.cv, self.rule = cv, rule

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty, and fit the model to all rows with it.

        Parameters
        ----------
        {X}
        {class_target}
        {offset}
        {groups}

        Returns
        -------
        GLMClassifierCV
            This estimator.

        Examples
        --------
        >>> from linkfit.sklearn import GLMClassifierCV
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["a", "a", "b", "a", "b", "b"]
        >>> GLMClassifierCV(alphas=[10, 1, 0.1], cv=3).fit(X, y).cv_mean_.round(2)
        array([1.33, 1.15, 1.62])
        """
        call = self._call(X, y, sample_weight, offset)
        return self._finish(fit_by_validation(self, call, y, self._for_splitter(groups, params)))
