"""Variance inflation, from the root of the covariance matrix, so that near-exact cases keep digits.

A set of coefficients is inflated by the ratio of its variance to its variance given the others.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import linalg

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError
from linkfit.formula.calls import columns_in
from linkfit.models.encoding import ModelTerm
from linkfit.models.fitted import Fitted
from linkfit.solve.covariance import Covariance
from linkfit.threads import numerics


def vif(fitted: Fitted) -> pd.DataFrame:
    """Compute Fox and Monette's (1992) generalised VIF, for each part of the formula alone."""
    covariance, terms = _model_covariance(fitted), fitted.encoding.terms
    values: list[tuple[float, int]] = []
    with numerics():
        covariance = covariance.to_raw(fitted.estimate.centring)
        estimated = covariance.variances() > 0
        for part in _by_part(terms):
            groups = [term.columns[estimated[term.columns]] for term in part]
            logs = list(_Inflation(covariance, groups).log_determinants())
            values += zip(np.exp(logs).tolist(), map(len, groups), strict=True)
        gvif, df = np.reshape(values, (-1, 2)).T
        gvif = np.where(df > 0, gvif, np.nan)
        table = {"gvif": gvif, "df": df.astype(int), "se_factor": gvif ** (0.5 / np.maximum(df, 1))}
    # A curve's overlap has no one number, and `check` looks for it.
    ordinary = np.array([not fitted.curves_in(term) for term in terms], bool)
    return pd.DataFrame(table, fitted.term_index(terms))[ordinary]


def inflated_terms(fitted: Fitted) -> Iterator[tuple[str, float]]:
    """Yield the largest VIF of any contrast within each variable, among the main effects alone.

    Powers of one variable count as one term, and interactions are set to zero: that they overlap
    with their own variables depends on the origin, and harms nothing.
    """
    covariance = _model_covariance(fitted)
    usable = covariance.variances() > 0
    usable[fitted.estimate.centring.intercept_columns] = False  # A factor may be the intercept.
    for part in _by_part([_without_by(fitted, term) for term in fitted.encoding.terms]):
        mains, products = _main_effects([t for t in part if usable[t.columns].any()])
        if len(mains) > 1:
            groups = [_columns(terms, usable) for terms in mains]
            inflation = _Inflation(_given(covariance, _columns(products, usable)), groups)
            labels = (" + ".join(term.label for term in terms) for terms in mains)
            yield from zip(labels, inflation.largest(), strict=True)


def _without_by(fitted: Fitted, term: ModelTerm) -> ModelTerm:
    """Leave a factor `by` out of a smooth's variables, as its curves make up one main effect."""
    curves = fitted.curves_in(term)
    if not curves or curves[0].level is None:
        return term
    return term._replace(variables=tuple(n for v in curves[0].variables for n in columns_in(v)))


def _model_covariance(fitted: Fitted) -> Covariance:
    """Return the model-based covariance. A sandwich measures more, and may be singular."""
    covariance = _whole_covariance(fitted)
    return covariance if fitted.absorbed is None else covariance.leading(len(fitted.coef))


def _whole_covariance(fitted: Fitted) -> Covariance:
    covariance = fitted.require("vif()").covariance
    if fitted.posterior is not None and len(fitted.posterior.draws) <= 2 * len(covariance.root):
        raise DataError("vif() needs more than two draws per coefficient. Raise draws=.")
    if fitted.posterior is not None or (fitted.training is None and fitted.sandwich is None):
        return covariance
    if fitted.training is None:
        raise DataError("A saved fit with sandwich errors cannot give vif(). Fit it again.")
    return fitted.training.solution.inverse


def _by_part(terms: Sequence[ModelTerm]) -> list[list[ModelTerm]]:
    parts = dict.fromkeys(term.part for term in terms)
    return [[term for term in terms if term.part == part] for part in parts]


def _main_effects(terms: Sequence[ModelTerm]) -> tuple[list[list[ModelTerm]], list[ModelTerm]]:
    """Group terms by the variables that they read, and set apart those that reuse a group's."""
    mains: dict[frozenset[str], list[ModelTerm]] = {}
    products, seen = [], set[str]()
    for term in sorted(terms, key=lambda term: len(term.variables)):
        variables = frozenset(term.variables)
        if variables in mains or seen.isdisjoint(variables):
            mains.setdefault(variables, []).append(term)
            seen |= variables
        else:
            products.append(term)
    return list(mains.values()), products


def _columns(terms: Sequence[ModelTerm], usable: Mask) -> Ints:
    columns = np.concatenate([np.zeros(0, int), *(term.columns for term in terms)])
    return columns[usable[columns]]


def _of_wide_factor(covariance: Covariance) -> Mask:
    diagonal = covariance.diagonal
    return np.zeros(len(covariance.root), bool) if diagonal is None else diagonal > 0


def _given(covariance: Covariance, columns: Ints) -> Covariance:
    """Return the covariance of the other coefficients, conditional on these."""
    root, wide = covariance.root, _of_wide_factor(covariance)[columns]
    if covariance.diagonal is not None and wide.any():
        levels = root[columns[wide]] / np.sqrt(covariance.diagonal[columns[wide], None])
        factor = _triangle(np.hstack([np.eye(root.shape[1]), levels.T]))
        root = linalg.solve_triangular(factor, root.T, trans="T").T
    if not wide.all():
        basis = np.linalg.qr(root[columns[~wide]].T, mode="complete")[0]
        root = root @ basis[:, np.count_nonzero(~wide) :]
    return Covariance(root, covariance.diagonal)


def _triangle(rows: Floats) -> Floats:
    """Return the upper triangular T for which T'T equals `rows @ rows.T`."""
    if len(rows) == 1:
        return np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(np.linalg.qr(rows.T, mode="r"))


def _log_det(rows: Floats) -> float:
    return 2 * float(np.log(np.abs(_triangle(rows).diagonal())).sum()) if len(rows) else 0.0


class _Inflation:
    """Variance inflation of groups of coefficients. An eliminated factor is never made dense."""

    def __init__(self, covariance: Covariance, groups: Sequence[Ints]) -> None:
        wide, columns = _of_wide_factor(covariance), np.concatenate(groups)
        narrow = columns[~wide[columns]]
        self.has_wide = [bool(wide[group].any()) for group in groups]
        ends = np.cumsum([np.count_nonzero(~wide[group]) for group in groups])
        self.places = np.split(np.arange(len(narrow)), ends[:-1])
        # Roots, with a row per narrow column: of their covariance, of that given the wide factor,
        # and of the precision, whose blocks invert the covariances given all else.
        self.marginal = covariance.root[narrow]
        self.given_wide = _given(covariance, columns[wide[columns]]).root[narrow]
        self.precision = np.zeros((0, 0))
        if len(narrow):
            triangle = _triangle(self.given_wide)
            if triangle.shape[0] < len(narrow) or not (np.abs(triangle.diagonal()) > 0).all():
                raise DataError("The fit's covariance is singular, so it has no vif(). Fit again.")
            self.precision = linalg.solve_triangular(triangle, np.eye(len(narrow)))

    def log_determinants(self) -> Iterator[float]:
        for own, has_wide in zip(self.places, self.has_wide, strict=True):
            if has_wide:  # the ratio is symmetric, so take it from the other columns' side
                others = _log_det(np.delete(self.marginal, own, axis=0))
                yield others + _log_det(self.given_wide[own]) - _log_det(self.given_wide)
            else:
                yield _log_det(self.marginal[own]) + _log_det(self.precision[own])

    def largest(self) -> Iterator[float]:
        """Yield each group's largest VIF. The wide factor gets 1: its overlap shows in others."""
        for own, has_wide in zip(self.places, self.has_wide, strict=True):
            if has_wide:
                yield 1.0
            else:
                product = _triangle(self.marginal[own]) @ _triangle(self.precision[own]).T
                yield float(product[0, 0] if len(own) == 1 else np.linalg.norm(product, 2)) ** 2
