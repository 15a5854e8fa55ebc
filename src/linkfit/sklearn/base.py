"""What the four estimators share: from `fit`'s arguments to a fitter's, and back."""

from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from linkfit.api.fits import Fit, fit_of
from linkfit.api.fitters.assemble import model_frame
from linkfit.api.fitters.classes import multinomial
from linkfit.api.fitters.generalized import glm
from linkfit.api.fitters.penalised import read_lambdas, trace
from linkfit.api.methods.pickling import as_if_loaded
from linkfit.arrays import Floats
from linkfit.choices import PenaltyRule, Scale, UnseenLevel
from linkfit.errors import DataError, require_choice
from linkfit.frames import Frame
from linkfit.models.penalised.folds import Fold, Folds
from linkfit.models.penalised.model import (
    Penalised,
    Recipe,
    read_response,
    require_penalty,
    require_ratio,
)
from linkfit.sklearn.frames import as_data_error, as_frame, per_row
from linkfit.threads import numerics


class Call(NamedTuple):
    """A fitter's arguments."""

    formula: str
    frame: Frame
    family: Any
    link: Any
    event: Any
    options: Any

    def unpenalised(self) -> Fit:
        if self.family == "multinomial":
            return multinomial(self.formula, self.frame, **self.options)
        return glm(*self[:4], event=self.event, **self.options)

    def penalised(self, l1_ratio: float) -> Penalised:
        inputs = model_frame(self.formula, self.frame, self.options)
        coded, model, estimated = read_response(inputs, self.family, self.link, self.event)
        with numerics():
            return Penalised.of(inputs, coded, Recipe(model, estimated, l1_ratio, False))


class BaseGLM(BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool
    unseen: UnseenLevel
    threads: int | None
    result_: Fit

    def _read_target(self, y: Any, weights: Floats | None) -> tuple[Any, Any, Any, Any, str]:
        """Return the response column, the family, the link, the event and the weights' keyword."""
        raise NotImplementedError

    def _call(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Call:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise DataError(f"fit_intercept={self.fit_intercept!r} must be True or False.")
        require_choice("unseen", self.unseen, UnseenLevel)
        frame = as_frame(self, X)
        if frame.n < 2:
            raise DataError("X has 1 sample, which is too few to fit. Give more rows.")
        weights = per_row(sample_weight, "sample_weight", X, frame.n)
        if weights is not None and not weights.any():
            raise DataError("Every sample weight is zero. Give some row a weight above zero.")
        column, family, link, event, meaning = self._read_target(y, weights)
        self._names, name = frame.names, "y"
        while name in frame:
            name += "_"
        options = {meaning: weights, "offset": per_row(offset, "offset", X, frame.n)}
        formula = f"{name} ~ ." + ("" if self.fit_intercept else " - 1")
        options["threads"] = self.threads  # type: ignore[assignment]
        return Call(formula, frame.assign({name: column}), family, link, event, options)

    def _keep(self, result: Fit) -> Floats:
        """Set `result_` and the names, and return a row per predictor, intercept first."""
        self.result_, self.n_iter_ = result, result.iterations
        names = result._fitted.encoding.names(0)
        self.coef_names_ = np.array(names[self.fit_intercept :], dtype=object)
        table = result._fitted.coef.reshape(-1, len(names)).copy()
        return table if self.fit_intercept else np.pad(table, ((0, 0), (1, 0)))

    def _predict(self, X: Any, offset: Any, scale: Scale = "response") -> Floats:
        check_is_fitted(self, "result_")
        frame = as_frame(self, X, names=self._names)
        offset = per_row(offset, "offset", X, frame.n)
        return self.result_.predict(frame, scale, self.unseen, offset=offset)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the training rows out of a pickle, as a saved fit does."""
        state = dict(super().__getstate__())
        if "result_" in state:
            state["result_"] = type(self.result_)(as_if_loaded(self.result_._fitted))
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SplitterRouter:
    """Under scikit-learn's metadata routing, this passes on to `cv` whatever that asks for."""

    cv: Any
    # It is the splitter that asks for groups, so a pipeline needs no request from the estimator.
    __metadata_request__fit: ClassVar = {"groups": False}

    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn which of the arguments of `fit` go to the splitter.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
            The routes to this estimator and to its `cv`.

        Examples
        --------
        >>> from linkfit.sklearn import GLMRegressorCV
        >>> from sklearn.model_selection import GroupKFold
        >>> GLMRegressorCV(cv=GroupKFold()).get_metadata_routing().consumes("fit", ["groups"])
        {'groups'}
        """
        mapping = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        splitter = self.cv if hasattr(self.cv, "split") else None
        return router.add(splitter=splitter, method_mapping=mapping)

    def _for_splitter(self, groups: Any, params: dict[str, Any]) -> dict[str, Any]:
        given = {} if groups is None else {"groups": groups}
        if get_config()["enable_metadata_routing"]:
            return {**process_routing(self, "fit", **params).splitter.split, **given}
        for keyword in params:
            raise TypeError(f"fit() got an unexpected keyword argument '{keyword}'")
        return given


def fit_once(call: Call, alpha: Any, l1_ratio: Any) -> Fit:
    alpha, l1_ratio = require_penalty("alpha", alpha), require_ratio(l1_ratio)
    if alpha == 0:
        return call.unpenalised()
    model = call.penalised(l1_ratio)
    fitted = model.fit(alpha)
    model.warn_of_caveats(fitted)
    return fit_of(fitted)


def fit_by_validation(estimator: Any, call: Call, y: Any, for_splitter: dict[str, Any]) -> Fit:
    """Choose the penalty, and set the attributes that describe the choice."""
    require_choice("rule", estimator.rule, PenaltyRule)
    if isinstance(estimator.alphas, Integral):  # scikit-learn's LassoCV reads it as a grid's size.
        raise DataError(
            f"alphas={estimator.alphas} could be a penalty or a number of them. Give a list of "
            "penalties, or None for a grid of 100."
        )
    alphas, y = read_lambdas(estimator.alphas, "alphas"), np.ravel(np.asarray(y))
    ratios = [require_ratio(ratio) for ratio in np.ravel(np.array(estimator.l1_ratio, object))]
    with as_data_error():
        splitter = check_cv(estimator.cv, y, classifier=is_classifier(estimator))
        splits = list(splitter.split(np.zeros((len(y), 1)), y, **for_splitter))
    if not ratios or len(splits) < 2:
        raise DataError("Cross-validation needs an l1_ratio, and a cv with at least two splits.")
    paths = []
    for ratio in ratios:
        model = call.penalised(ratio)
        with numerics():
            paths.append(trace(model, alphas, Folds(len(splits), partial(_folds, model, splits))))
    best = min(paths, key=lambda path: path.cv_mean.min())
    estimator.alphas_, estimator.l1_ratio_ = best.lambdas, best.l1_ratio
    estimator.cv_mean_, estimator.cv_se_ = best.cv_mean, best.cv_se
    estimator.alpha_ = best.lambda_min if estimator.rule == "min" else best.lambda_1se
    return best.at(estimator.alpha_)


def _folds(model: Penalised, splits: list[Any]) -> Iterator[Fold]:
    inputs = model.inputs

    def counts(chosen: Any) -> Floats:
        times = np.bincount(np.arange(inputs.frame.n)[chosen], minlength=inputs.frame.n)
        times = times if inputs.rows is None else times[inputs.rows]
        return times.astype(float) if inputs.freq is None else times * inputs.freq

    return (Fold(k + 1, counts(train), counts(test)) for k, (train, test) in enumerate(splits))
