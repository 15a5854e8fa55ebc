"""The fits that the fitters return: what all share, and each model's own."""

import numpy as np

from linkfit.api.methods.checking import FitChecking
from linkfit.api.methods.draws import FitDraws
from linkfit.api.methods.output import FitOutput
from linkfit.api.methods.predictions import FitPredictions
from linkfit.api.methods.tests import FitTests
from linkfit.families.family import Family
from linkfit.families.links import Link
from linkfit.inference import criteria
from linkfit.inference.testing import terms
from linkfit.inference.testing.brant import BrantTest, brant
from linkfit.models.fitted import Fitted
from linkfit.models.types.classes import MultinomialModel, OrdinalModel
from linkfit.models.types.generalized import GeneralizedLinearModel, LinearModel
from linkfit.models.types.zeros import ZeroModel
from linkfit.uncertainty.results import Test


class Fit(FitTests, FitPredictions, FitChecking, FitOutput):
    """A fitted model. It is immutable: methods that change something return a new fit."""


class GLMFit(Fit):
    """A generalised linear model."""

    @property
    def family(self) -> Family:
        assert self._fitted.glm is not None
        return self._fitted.glm.family

    @property
    def link(self) -> Link:
        assert self._fitted.glm is not None
        return self._fitted.glm.link

    @property
    def power(self) -> float | None:
        """The power of the mean that the variance follows, if it follows one."""
        return self._ancillary("power")

    @property
    def pearson_chi2(self) -> float:
        return self._fitted.statistics.pearson


class LinearFit(GLMFit):
    """A linear model. Without an intercept, `r2` and `f_test` compare it with predicting zero."""

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares."""
        return self.deviance

    @property
    def sigma(self) -> float:
        """The residual standard deviation."""
        return float(np.sqrt(self.dispersion))

    @property
    def r2(self) -> float:
        return criteria.r2(self._fitted)

    @property
    def adj_r2(self) -> float:
        return criteria.adj_r2(self._fitted)

    def f_test(self) -> Test:
        """The test that every slope is zero: Wald's, after `robust()` or with sampling weights."""
        return terms.overall(self._fitted.require("f_test()"))


class BayesFit(GLMFit, FitDraws):
    """A posterior, as draws. `coef`, `se` and `vcov` are their mean, spread and covariance."""


class MultinomialFit(Fit):
    """A softmax regression."""


class OrdinalFit(Fit):
    """A cumulative link model."""

    def brant(self) -> BrantTest:
        """Brant's test that the slopes are the same at every cut; `.by_term` has each term's."""
        return brant(self._fitted.require("brant()"))


class ZeroFit(Fit):
    """A zero-inflated or hurdle model."""


_FITS: dict[type, type[Fit]] = {
    LinearModel: LinearFit,
    GeneralizedLinearModel: GLMFit,
    MultinomialModel: MultinomialFit,
    OrdinalModel: OrdinalFit,
    ZeroModel: ZeroFit,
}


def fit_of(fitted: Fitted) -> Fit:
    """Wrap a fitted model in the class that has its model's own methods, if it has any."""
    if fitted.posterior is not None:
        return BayesFit(fitted)
    return next((fit for kind, fit in _FITS.items() if isinstance(fitted.model, kind)), Fit)(fitted)
