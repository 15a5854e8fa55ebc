"""The four estimators. Each takes arrays, SciPy sparse matrices, and frames with factors."""

from typing import Any, Self

from linkfit.choices import FamilyName, LinkName, PenaltyRule, Unseen
from linkfit.families.family import Family
from linkfit.families.links import Link
from linkfit.sklearn.base import SplitterRouter, fit_by_validation, fit_once
from linkfit.sklearn.tasks import Classification, Regression


class GLMRegressor(Regression):
    """A generalised linear model with an elastic-net penalty.

    `family` and `link` are `linkfit.glm`'s. `alpha` is `linkfit.path`'s lambda on the columns as
    they are given; `alpha=0` is maximum likelihood, with standard errors. `l1_ratio` runs from
    ridge (0) to lasso (1). `unseen` says what a new level predicts: "error", "nan" or "base".

    After `fit`: `coef_`, `coef_names_`, `intercept_`, and the whole fit as `result_`.
    """

    def __init__(
        self,
        family: FamilyName | Family = "gaussian",
        link: LinkName | Link | None = None,
        alpha: float = 0.01,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        *,
        unseen: Unseen = "error",
        threads: int | None = None,
    ) -> None:
        self.family, self.link, self.alpha, self.l1_ratio = family, link, alpha, l1_ratio
        self.fit_intercept, self.unseen, self.threads = fit_intercept, unseen, threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """`sample_weight` are precision weights. `offset` adds to the linear predictor."""
        call = self._call(X, y, sample_weight, offset)
        return self._finish(fit_once(call, self.alpha, self.l1_ratio))


class GLMClassifier(Classification):
    """Binomial regression for two classes, with any link; softmax regression for more.

    The parameters and attributes are `GLMRegressor`'s, and `classes_`.
    """

    def __init__(
        self,
        link: LinkName | Link = "logit",
        alpha: float = 0.01,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        *,
        unseen: Unseen = "error",
        threads: int | None = None,
    ) -> None:
        self.link, self.alpha, self.l1_ratio = link, alpha, l1_ratio
        self.fit_intercept, self.unseen, self.threads = fit_intercept, unseen, threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Whole `sample_weight` count repeated rows; others are sampling weights."""
        call = self._call(X, y, sample_weight, offset)
        return self._finish(fit_once(call, self.alpha, self.l1_ratio))


class GLMRegressorCV(SplitterRouter, Regression):
    """`GLMRegressor` with its penalty chosen by cross-validated deviance along a path.

    `alphas` defaults to `linkfit.path`'s grid. `l1_ratio` may be a list to choose from. `cv` is
    anything that scikit-learn takes. `rule="1se"` picks the largest penalty within a standard
    error of the best. After `fit`, also: `alpha_`, `l1_ratio_`, `alphas_`, `cv_mean_`, `cv_se_`.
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
        unseen: Unseen = "error",
        threads: int | None = None,
    ) -> None:
        self.family, self.link, self.alphas, self.l1_ratio = family, link, alphas, l1_ratio
        self.fit_intercept, self.unseen, self.threads = fit_intercept, unseen, threads
        self.cv, self.rule = cv, rule

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """As `GLMRegressor.fit`. `groups`, and routed `params`, go to the splitter."""
        call = self._call(X, y, sample_weight, offset)
        return self._finish(fit_by_validation(self, call, y, self._for_splitter(groups, params)))


class GLMClassifierCV(SplitterRouter, Classification):
    """`GLMClassifier` with its penalty chosen as `GLMRegressorCV` does, on stratified folds."""

    def __init__(
        self,
        link: LinkName | Link = "logit",
        alphas: Any = None,
        l1_ratio: Any = 0.0,
        fit_intercept: bool = True,
        *,
        cv: Any = 5,
        rule: PenaltyRule = "min",
        unseen: Unseen = "error",
        threads: int | None = None,
    ) -> None:
        self.link, self.alphas, self.l1_ratio = link, alphas, l1_ratio
        self.fit_intercept, self.unseen, self.threads = fit_intercept, unseen, threads
        self.cv, self.rule = cv, rule

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """As `GLMClassifier.fit`. `groups`, and routed `params`, go to the splitter."""
        call = self._call(X, y, sample_weight, offset)
        return self._finish(fit_by_validation(self, call, y, self._for_splitter(groups, params)))
