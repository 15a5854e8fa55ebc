"""The options that choose a model become a call of its fitter."""

import csv
from dataclasses import dataclass
from inspect import signature
from typing import Annotated, Any

from typer import Option

import linkfit
from linkfit.api.fits import Fit
from linkfit.api.fitters.generalized import glm
from linkfit.cli.console import tell
from linkfit.cli.groups import chosen, refuse_others
from linkfit.errors import DataError, require_choice
from linkfit.families.family import FAMILIES, NegativeBinomial, Tweedie
from linkfit.families.links import LINKS
from linkfit.models.types import MODEL_TYPES

_FAMILIES = (*FAMILIES, "negbin", "tweedie")
_GLM = {"family", "link", "event", "theta", "power"}
_FOLDS = "10"


@dataclass(frozen=True)
class Model:
    model: Annotated[
        str | None,
        Option(
            metavar="KIND", help=f"{', '.join(MODEL_TYPES)}. Default: lm, or glm with --family."
        ),
    ] = None
    family: Annotated[str | None, Option(metavar="NAME", help=f"{', '.join(_FAMILIES)}.")] = None
    link: Annotated[str | None, Option(metavar="NAME", help=f"{', '.join(LINKS)}.")] = None
    theta: Annotated[float | None, Option(help="Fix negbin's theta; else it is estimated.")] = None
    power: Annotated[float | None, Option(help="Fix tweedie's power; else it is estimated.")] = None
    event: Annotated[
        str | None, Option(metavar="LEVEL", help="The value that a binary response models.")
    ] = None
    base: Annotated[str | None, Option(metavar="LEVEL", help="Multinomial: the base class.")] = None
    order: Annotated[
        str | None, Option(metavar="LOW,...,HIGH", help="Ordinal: the classes, lowest first.")
    ] = None
    nonparallel: Annotated[
        list[str] | None, Option(metavar="TERM", help="Ordinal: a slope per cut. Repeatable.")
    ] = None

    @property
    def kind(self) -> str:
        if self.model is not None:
            require_choice("model", self.model, MODEL_TYPES)
            return self.model
        if self.family in MODEL_TYPES:
            return str(self.family)
        return "glm" if chosen(self, *_GLM) else "lm"

    def keywords(self) -> dict[str, Any]:
        """Return the keywords for this model's fitter."""
        kind, given = self.kind, chosen(self)
        named_by = {"model", "family"} if self.family == kind else {"model"}
        takes = _GLM if kind == "glm" else set(signature(getattr(linkfit, kind)).parameters)
        refuse_others(self, takes | named_by, f"--model {kind}")
        for name, owner, fixed in (
            ("theta", "negbin", NegativeBinomial),
            ("power", "tweedie", Tweedie),
        ):
            if name in given:
                if self.family != owner:
                    raise DataError(f"--{name} goes with --family {owner}.")
                given["family"] = fixed(given.pop(name))
        if self.order is not None:
            cells = next(csv.reader([" ".join(self.order.splitlines())], skipinitialspace=True))
            given["order"] = [cell.strip() for cell in cells]
        return {name: value for name, value in given.items() if name not in named_by}


@dataclass(frozen=True)
class Mixed:
    reml: Annotated[
        bool | None,
        Option("--reml/--no-reml", help="Random effects in a linear model: REML (default), or ML."),
    ] = None
    quadrature: Annotated[
        int | None,
        Option(metavar="N", help="In other models: the points of quadrature; 1 is Laplace."),
    ] = None

    def keywords(self, model: Model, method: "Method", has_random: bool) -> dict[str, Any]:
        """Return the keywords that were given, if the fit would use them."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        is_linear = model.kind == "lm" or (
            model.kind == "glm"
            and model.family in (None, "gaussian")
            and model.link in (None, "identity")
        )
        for name, value in given.items():
            flag = "--no-reml" if value is False else f"--{name}"
            if not has_random:
                raise DataError(f"{flag} needs a random term, such as (1 | group). Leave it out.")
            if is_linear != (name == "reml"):
                which = "models that are not linear" if is_linear else "linear models"
                raise DataError(f"{flag} is for {which}. Leave it out.")
        # The other fitters refuse random terms themselves, with the reason.
        return {} if chosen(method) or model.kind == "multinomial" else given


@dataclass(frozen=True)
class Weighting:
    weights: Annotated[
        str | None, Option(metavar="COLUMN", help="Precision weights, or binomial trials.")
    ] = None
    freq: Annotated[
        str | None, Option(metavar="COLUMN", help="How many times each row counts.")
    ] = None
    sampling_weights: Annotated[
        str | None, Option(metavar="COLUMN", help="Survey weights, which bring robust errors.")
    ] = None
    offset: Annotated[
        str | None, Option(metavar="COLUMN", help="Added to the linear predictor.")
    ] = None
    exposure: Annotated[
        str | None, Option(metavar="COLUMN", help="Its log is added to the linear predictor.")
    ] = None
    subset: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Fit the rows where it is true; a survey keeps its design."),
    ] = None


@dataclass(frozen=True)
class Method:
    firth: Annotated[
        bool, Option("--firth", help="Firth's bias reduction: finite under separation.")
    ] = False
    ridge: Annotated[
        float | None, Option(metavar="LAMBDA", min=0, help="A ridge penalty of this size.")
    ] = None
    l1_ratio: Annotated[
        float | None, Option(help="An elastic net, from 0 (ridge) to 1 (lasso, the default).")
    ] = None
    lam: Annotated[
        float | None,
        Option(
            "--lambda", metavar="LAMBDA", min=0, help="The net's size; else it is cross-validated."
        ),
    ] = None
    cv: Annotated[
        str | None,
        Option(metavar="N|COLUMN", help=f"Its folds: how many ({_FOLDS}), or a column of labels."),
    ] = None
    one_se: Annotated[
        bool, Option("--one-se", help="Take the largest lambda within one error of the best.")
    ] = False
    penalize: Annotated[
        list[str] | None, Option(metavar="TERM", help="Penalise only this term. Repeatable.")
    ] = None
    bayes: Annotated[
        bool, Option("--bayes", help="Posterior draws, under weakly informative priors.")
    ] = False
    draws: Annotated[int | None, Option(help="How many posterior draws (4000).")] = None

    @property
    def fold_column(self) -> list[str]:
        return [] if self.cv is None or self.cv.isdecimal() else [self.cv]


def fit_model(
    formula: str, data: Any, model: Model, method: Method, seed: int, options: dict[str, Any]
) -> Fit:
    """Call the fitter that the options choose. Every fitter takes the keywords in `options`."""
    kind, keywords = model.kind, model.keywords() | options
    if not chosen(method):
        return getattr(linkfit, kind)(formula, data, **keywords)
    if kind not in ("lm", "glm"):
        penalties = set(vars(method)) - {"firth", "bayes", "draws"}
        refuse_others(method, penalties if kind == "multinomial" else set(), f"--model {kind}")
    if method.firth:
        refuse_others(method, {"firth"}, "--firth")
        return glm(formula, data, method="firth", **keywords)
    if method.bayes:
        from linkfit.api.fitters.bayesian import bayes

        refuse_others(method, {"bayes", "draws"}, "--bayes")
        return bayes(formula, data, seed=seed, **chosen(method, "draws"), **keywords)
    if method.draws is not None:
        raise DataError("--draws goes with --bayes.")
    if kind != "multinomial" and chosen(method).keys() == {"ridge"}:
        return glm(formula, data, **chosen(method), **keywords)
    if kind == "multinomial":
        refuse_others(model, {"model", "family"}, "a penalty, which needs no base class")
        keywords["family"] = kind
    return _penalised(formula, data, method, seed, keywords | chosen(method, "penalize"))


def _penalised(formula: str, data: Any, method: Method, seed: int, keywords: dict[str, Any]) -> Fit:
    from linkfit.api.fitters.penalised import path

    lam, mix = method.lam, 1.0 if method.l1_ratio is None else method.l1_ratio
    if method.ridge is not None:
        refuse_others(method, {"ridge", "penalize"}, "--ridge, which is --l1-ratio 0 --lambda")
        lam, mix = method.ridge, 0.0
    elif lam is not None:
        refuse_others(method, {"lam", "l1_ratio", "penalize"}, "--lambda")
    if lam is not None:
        return path(formula, data, l1_ratio=mix, lambdas=[lam], **keywords).at(lam)
    folds = method.cv if method.fold_column else int(method.cv or _FOLDS)
    found = path(formula, data, l1_ratio=mix, cv=folds, seed=seed, **keywords)
    tell(
        f"Cross-validation: the best lambda is {found.lambda_min:.4g}, and the largest within "
        f"one standard error of it (--one-se) is {found.lambda_1se:.4g}."
    )
    return found.at(found.lambda_1se if method.one_se else found.lambda_min)
