"""A fitted model is rebuilt from its record. Entries that disagree raise a ValueError."""

from dataclasses import replace
from itertools import accumulate
from typing import Any, cast

import numpy as np
from msgspec.structs import asdict
from scipy import sparse

from linkfit.arrays import Floats
from linkfit.families.family import PowerVariance
from linkfit.families.records import OwnCode, OwnCodeError
from linkfit.formula import Functions, Part
from linkfit.formula.random import RandomTerm
from linkfit.io.saved import schema
from linkfit.io.saved.absorbed import read_factors, with_absorbed
from linkfit.io.saved.formulas import read_encoder, read_formula
from linkfit.io.saved.random import read_groupings, read_random
from linkfit.io.saved.values import LARGEST, ensure, from_json, require_whole_characters
from linkfit.models.encoding import Encoding
from linkfit.models.fitted import Deferred, Finding, Fitted, LinkVariances, Statistics
from linkfit.models.response import Response
from linkfit.models.smooth.curves import Smooths, curves_of
from linkfit.models.types import MODEL_TYPES
from linkfit.models.types.base import Ancillary, ModelType, OutcomeCounts
from linkfit.solve.centring import Centring
from linkfit.solve.covariance import Covariance
from linkfit.solve.estimate import Estimate
from linkfit.solve.recession import RecessionCone
from linkfit.uncertainty.base import Unavailable, Uncertainty
from linkfit.uncertainty.posterior import Posterior
from linkfit.uncertainty.sandwich import Sandwich
from linkfit.uncertainty.wald import Wald


def from_record(record: object, code: OwnCode, functions: Functions | None) -> Fitted:
    saved = from_json(record, schema.SavedModel)
    model = _model(saved, code)
    encoding = _encoding(saved, model, functions)
    estimate = _estimate(saved.coefficients, model, encoding)
    uncertainty = _uncertainty(saved, model, len(estimate.coef) - estimate.levels, estimate.levels)
    fitted = Fitted(
        *(model, encoding, estimate, uncertainty),
        statistics=_statistics(saved, model, len(estimate.coef)),
        method=saved.method,
        whitened=saved.response.correlated,
        warned=tuple(Finding(**asdict(finding)) for finding in saved.warnings),
        missing=saved.statistics.missing,
        deferred=_deferred(saved.statistics, saved.diagnostics),
    )
    _check_coefficients(saved.coefficients, fitted)
    ensure(
        any(e.learned.terms.smooths for e in encoding.encoders) == bool(saved.smooths), "smooths"
    )
    fitted = fitted if saved.smooths is None else _with_smooths(saved.smooths, fitted)
    fitted = fitted if saved.absorbed is None else with_absorbed(saved.absorbed, fitted)
    return fitted if saved.random is None else _with_random(saved.random, fitted)


def _with_smooths(record: schema.SmoothsRecord, fitted: Fitted) -> Fitted:
    is_plain = fitted.method == "ml" and not (fitted.whitened or fitted.sampling or fitted.sandwich)
    ensure(is_plain and fitted.covariance.signs is None, "smooths")
    curves = list(curves_of(fitted.encoding, fitted.labels))
    ensure([gram.shape for gram in record.grams] == [(c.basis.width,) * 2 for c in curves], "grams")
    ensure(all((abs(gram) < LARGEST).all() for gram in record.grams), "grams")
    for shares in (record.shares, record.test_shares):
        _vector(shares, len(fitted.coef), "shares")
    columns = np.sort(np.concatenate([curve.columns for curve in curves]))
    smooths = Smooths(**asdict(record), columns=columns)
    return replace(fitted, smooths=smooths, uncertainty=replace(fitted.wald, has_likelihood=False))


def _with_random(record: schema.RandomRecord, fitted: Fitted) -> Fitted:
    covariance, is_linear = fitted.covariance, fitted.likelihood.quadratic
    ensure(fitted.method == "ml" and not (fitted.whitened or fitted.sampling), "random")
    ensure(covariance.diagonal is None and covariance.signs is None, "covariance")
    is_smooth = fitted.smooths is not None
    ensure((record.points is None) == is_linear and record.reml <= is_linear + is_smooth, "points")
    ensure(fitted.deferred.link_variances, "link_variances")
    random = read_random(record, fitted.encoding.groupings, covariance.root)
    uncertainty = replace(random.uncertainty(covariance), has_likelihood=not is_smooth)
    return replace(fitted, random=random, uncertainty=uncertainty)


def _model(saved: schema.SavedModel, code: OwnCode) -> ModelType:
    classes = saved.response.classes
    require_whole_characters(*classes)
    response = Response(saved.response.name, classes, saved.response.fractional)
    kind = next(kind for kind in MODEL_TYPES.values() if type(saved.model) is kind.Record)
    model = kind.from_record(saved.model, response, code)
    is_binary = model.is_binomial and len(classes) == 2
    ensure(len(set(classes)) == len(classes) * (model.has_classes or is_binary), "classes")
    ensure(saved.method in ("ml", "penalised") or model.glm is not None, "method")
    for keyword, given in code._asdict().items():
        if given is not None and given != getattr(model.likelihood, keyword, None):
            raise OwnCodeError(f"The model has no {keyword} of your own, so leave out {keyword}=.")
    if (own := saved.ancillary) is None:
        return model
    ensure(not (own.estimate < 0 or own.se < 0), "ancillary")
    return replace(model, ancillary=Ancillary(own.name, own.estimate, own.se))


def _encoding(saved: schema.SavedModel, model: ModelType, functions: Functions | None) -> Encoding:
    formula, summed = read_formula(saved.formula, functions), saved.response.summed
    names = tuple(part.name for part in saved.parts)
    ensure(names == model.parts and len(formula.parts) == len(names), "parts")
    has_power = model.glm is not None and isinstance(model.glm.family, PowerVariance)
    ensure(not summed or (has_power and saved.row_columns.exposure), "summed")
    encoders = tuple(read_encoder(part.terms, functions) for part in saved.parts)
    ensure(encoders[0].intercept or not model.implicit_intercept, "parts")
    predictors = tuple(model.predictors(encoders))
    encoding = Encoding(formula, encoders, predictors, summed, **asdict(saved.row_columns))
    ensure(encoders[0].learned.terms.beside_levels == bool(saved.absorbed), "beside_levels")
    if saved.absorbed is not None:
        factors = read_factors(saved.absorbed)
        formula = replace(formula, absorbed=tuple(own.variables for own in factors.factors))
        encoding = replace(encoding, formula=formula, absorbed=factors)
    if saved.random is None:
        return encoding
    groupings = read_groupings(saved.random, len(names), functions)
    terms = tuple(
        RandomTerm(cast(Part, encoder.learned.terms), own.variables, independent, own.part)
        for own in groupings
        for encoder, independent in zip(own.encoders, own.independent, strict=True)
    )
    return replace(encoding, formula=replace(formula, random=terms), groupings=groupings)


def _estimate(record: schema.CoefficientsRecord, model: ModelType, encoding: Encoding) -> Estimate:
    *starts, width = accumulate(len(encoding.names(k)) for k in range(len(encoding.predictors)))
    levels = 0 if encoding.absorbed is None else encoding.absorbed.width
    centres = tuple(
        np.split(np.pad(_vector(record.centres, width, "centres"), (0, levels)), starts)
    )
    intercepts = model.intercepts(encoding)
    pairs = zip(intercepts, centres, strict=True)
    ensure(levels or all(own.columns or not centre.any() for own, centre in pairs), "centres")
    aliased = record.aliased
    ensure(aliased == sorted(set(aliased)) and max(aliased, default=-1) < width, "aliased")
    return Estimate(
        Centring(centres, intercepts),
        _vector(record.centred, width + levels, "centred"),
        np.array(aliased, np.intp),
        _cone(record.aliasing, width + levels),
        _cone(record.separation, width + levels),
        levels=levels,
    )


def _vector(values: Floats, size: int, entry: str, finite: bool = True) -> Floats:
    ensure(values.shape == (size,) and (not finite or np.isfinite(values).all()), entry)
    return values


def _cone(record: schema.ConeRecord | None, width: int) -> RecessionCone | None:
    if record is None:
        return None
    directions, cone = _sparse(record.directions), _sparse(record.cone)
    ensure(directions.shape[0] == width and 0 < directions.shape[1] <= width, "directions")
    ensure(cone.shape[1] == directions.shape[1] and np.diff(cone.indptr).all(), "cone")
    return RecessionCone(directions, cone)


def _sparse(record: schema.SparseRecord) -> Any:
    values = _vector(record.values, len(record.rows), "values")
    for places, size in zip((record.rows, record.columns), record.shape, strict=True):
        ensure(len(places) == len(values) and max(places, default=-1) < size, "shape")
    ensure(record.rows == sorted(record.rows), "rows")
    starts = np.searchsorted(record.rows, np.arange(record.shape[0] + 1))
    return sparse.csr_array((values, np.array(record.columns, np.intp), starts), record.shape)


def _check_coefficients(record: schema.CoefficientsRecord, fitted: Fitted) -> None:
    """Check that the estimates written for other readers are the ones that the rest implies."""
    ensure((record.names, record.groups) == fitted.labels, "names")
    written = _vector(record.estimates, len(record.names), "estimates", finite=False)
    with np.errstate(all="ignore"):
        rounding = 1e-9 * np.abs(record.centres * record.centred[: len(record.centres)]).sum()
        agree = np.isfinite(rounding) and np.allclose(fitted.coef, written, 1e-9, rounding, True)
    ensure(agree, "estimates")


def _uncertainty(
    saved: schema.SavedModel, model: ModelType, width: int, levels: int
) -> Uncertainty:
    """The record has `width` coefficients. Any absorbed `levels` follow them, with no variance."""
    record, method = saved.uncertainty, saved.method
    ensure(isinstance(record, schema.PenaltyRecord) == (method == "penalised"), "uncertainty")
    ensure(isinstance(record, schema.PosteriorRecord) == (method == "bayes"), "uncertainty")
    ensure(isinstance(record, schema.SatterthwaiteRecord) == bool(saved.random), "uncertainty")
    if isinstance(record, schema.SatterthwaiteRecord):  # The random effects will add the df.
        return Wald(_covariance(record.covariance, width))
    if isinstance(record, schema.PenaltyRecord):
        return Unavailable(record.lam, record.l1_ratio)
    if isinstance(record, schema.PosteriorRecord):
        return _posterior(record, width)
    ensure(not record.df < -width - levels, "df")
    covariance = _covariance(record.covariance, width, levels)
    if not isinstance(record, schema.SandwichRecord):
        return Wald(covariance, record.df, method != "firth" or model.likelihood.canonical)
    ensure(record.strata <= (record.clusters or saved.statistics.nobs), "strata")
    noise = None if record.noise is None else _vector(record.noise, width, "noise", False)
    return Sandwich(
        covariance,
        record.df,
        label=record.label,
        clusters=record.clusters,
        strata=record.strata,
        missed=None if record.missed is None else _covariance(record.missed, width, levels),
        noise=None if noise is None else np.pad(noise, (0, levels)),
        hotelling=record.hotelling,
    )


def _covariance(record: schema.CovarianceRecord, width: int, levels: int = 0) -> Covariance:
    root, diagonal, signs = record.root, record.diagonal, record.signs
    root = root.reshape(0, 0) if root.shape == (0,) else root
    ensure(root.ndim == 2 and len(root) == width, "root")
    for cells in root, root if diagonal is None else _vector(diagonal, width, "diagonal", False):
        # All are NaN in a fit with no residual degrees of freedom.
        ensure((abs(cells) < LARGEST).all() or np.isnan(cells).all(), "covariance")
    ensure(signs is None or (abs(_vector(signs, root.shape[1], "signs")) == 1).all(), "signs")
    padded = np.zeros((width + levels, root.shape[1]))  # Zeros take no memory until written.
    padded[:width] = root
    return Covariance(padded, None if diagonal is None else np.pad(diagonal, (0, levels)), signs)


def _posterior(record: schema.PosteriorRecord, width: int) -> Posterior:
    draws, chains = record.draws, record.chains
    ensure(draws.shape[1:] == (width,) and np.isfinite(draws).all(), "draws")
    ensure(len(draws) >= 4 * chains and len(draws) % chains == 0, "chains")
    ensure(max(record.unbounded, default=-1) < width, "unbounded")
    extras: dict[str, Floats] = {
        name: _vector(values, len(draws), "extras") for name, values in record.extras
    }
    ess = _vector(record.ess, width + len(extras), "ess", finite=False)
    return Posterior(draws, extras, ess, chains, record.sampler, record.unbounded)


def _statistics(saved: schema.SavedModel, model: ModelType, width: int) -> Statistics:
    record = saved.statistics
    negative = record.pearson_chi2 < 0 or record.dispersion < 0 or record.df_pearson < -width
    negative |= record.deviance < 0 and model.likelihood.is_deviance and saved.random is None
    ensure(record.rank <= width and not negative, "statistics")
    return Statistics(
        nobs=record.nobs,
        rows=record.rows,
        n_missing=record.n_missing,
        rank=record.rank,
        deviance=record.deviance,
        pearson=record.pearson_chi2,
        dispersion=record.dispersion,
        iterations=record.iterations,
        df_pearson=record.df_pearson,
        separated_rows=record.separated_rows,
    )


def _deferred(statistics: schema.StatisticsRecord, record: schema.DiagnosticsRecord) -> Deferred:
    counts = None if record.outcomes is None else OutcomeCounts(*record.outcomes)
    ensure(not counts or 0 <= counts[0] <= counts[1] <= counts[2] < np.inf, "outcomes")
    shares = record.link_variances and LinkVariances(*record.link_variances)
    ensure(not shares or not (any(part < 0 for part in shares) or shares[2] == 0), "link_variances")
    return Deferred(
        loglik=statistics.loglik,
        null_deviance=statistics.null_deviance,
        outcomes=counts,
        excess_spread=record.excess_spread,
        inflation=record.inflation,
        effective_clusters=record.effective_clusters,
        link_variances=shares,
        information=record.information,
    )
