"""A fit does only what its allow-lists name."""

import inspect
from dataclasses import replace

import pytest
from every_fit import fit_of

import linkfit as lf
from linkfit.models.types import MODEL_TYPES, ModelType
from linkfit.models.types.generalized import LinearModel

METHODS = [n for n, _ in inspect.getmembers(type(fit_of("lm")), inspect.isfunction) if n[0] != "_"]


class Unproven(LinearModel):
    operations = frozenset()


@pytest.mark.parametrize("name", METHODS)
def test_a_method_that_is_not_listed_is_refused(name):
    fitted = fit_of("lm")._fitted
    fit = type(fit_of("lm"))(replace(fitted, model=Unproven(fitted.response)))
    parameters = inspect.signature(getattr(fit, name)).parameters.values()
    arguments = ["x" for parameter in parameters if parameter.default is parameter.empty]
    with pytest.raises(lf.DataError, match=rf"{name}\(\)"):
        getattr(fit, name)(*arguments)


def test_a_model_that_forgets_a_question_cannot_be_made():
    class Forgetful(ModelType):
        name = "forgetful"

    with pytest.raises(TypeError, match="abstract"):
        Forgetful(None, None)


def test_each_model_has_a_fitter_of_its_name():
    assert set(MODEL_TYPES) <= set(lf.__all__)
