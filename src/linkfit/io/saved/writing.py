"""A fitted model becomes the record that is saved."""

from typing import Any

import numpy as np

from linkfit.inference import criteria
from linkfit.inference.diagnostics.findings import cheap_findings
from linkfit.inference.mixed.shares import link_variances
from linkfit.io.saved import schema
from linkfit.io.saved.absorbed import write_absorbed
from linkfit.io.saved.formulas import write_encoder, write_formula
from linkfit.io.saved.random import write_random
from linkfit.io.saved.values import to_json
from linkfit.models.fitted import Fitted
from linkfit.models.smooth.curves import Smooths
from linkfit.solve.covariance import Covariance
from linkfit.solve.recession import RecessionCone


def to_record(fitted: Fitted) -> dict[str, Any]:
    cheap_findings(fitted)  # This computes the diagnostics that the summary needs of the rows.
    model, encoding = fitted.model, fitted.encoding
    response, known = fitted.response, fitted.deferred
    parts, random = zip(model.parts, encoding.encoders, strict=True), fitted.random
    saved = schema.SavedModel(
        model=model.record(),
        method=fitted.method,
        ancillary=None if model.ancillary is None else schema.AncillaryRecord(*model.ancillary),
        response=schema.ResponseRecord(
            response.name, response.classes, response.fractional, encoding.summed, fitted.whitened
        ),
        formula=write_formula(encoding.formula),
        parts=[schema.PartRecord(name, write_encoder(encoder)) for name, encoder in parts],
        row_columns=schema.RowColumns(
            *(encoding.offset, encoding.exposure),
            *(encoding.weights, encoding.freq, encoding.sampling_weights, encoding.subset),
        ),
        coefficients=_coefficients(fitted),
        uncertainty=_uncertainty(fitted),
        statistics=_statistics(fitted),
        diagnostics=schema.DiagnosticsRecord(
            *(known.outcomes, known.excess_spread, known.inflation, known.effective_clusters),
            link_variances=None if random is None else link_variances(fitted),
            information=known.information,
        ),
        warnings=[schema.FindingRecord(*finding) for finding in fitted.warned],
        random=None if random is None else write_random(encoding.groupings, random),
        smooths=None if fitted.smooths is None else _smooths(fitted.smooths),
        absorbed=write_absorbed(fitted),
    )
    return to_json(saved)


def _smooths(own: Smooths) -> schema.SmoothsRecord:
    return schema.SmoothsRecord(
        own.shares, own.test_shares, own.grams, own.edf, own.corrected_edf, own.criterion
    )


def _coefficients(fitted: Fitted) -> schema.CoefficientsRecord:
    estimate = fitted.estimate
    return schema.CoefficientsRecord(
        names=fitted.labels.names,
        groups=fitted.labels.groups,
        estimates=fitted.coef,
        centres=np.concatenate(estimate.centring.centres)[: _ordinary(fitted)],
        centred=estimate.coef,
        aliased=estimate.aliased.tolist(),
        aliasing=_cone(estimate.aliasing),
        separation=_cone(estimate.separation),
    )


def _ordinary(fitted: Fitted) -> int:
    """Count the coefficients that are not absorbed levels."""
    return len(fitted.coef if fitted.absorbed else fitted.estimate.coef)


def _cone(cone: RecessionCone | None) -> schema.ConeRecord | None:
    return None if cone is None else schema.ConeRecord(_sparse(cone.directions), _sparse(cone.cone))


def _sparse(matrix: Any) -> schema.SparseRecord:
    """Keep the order of storage, on which the rounding of a product depends."""
    cells = matrix.tocsr().tocoo()
    values = cells.data.astype(float)
    return schema.SparseRecord(cells.shape, cells.row.tolist(), cells.col.tolist(), values)


def _uncertainty(fitted: Fitted) -> schema.UncertaintyRecord:
    if (penalty := fitted.shrinkage) is not None:
        return schema.PenaltyRecord(penalty.lam, penalty.l1_ratio)
    if (posterior := fitted.posterior) is not None:
        return schema.PosteriorRecord(
            sampler=posterior.sampler,
            chains=posterior.chains,
            unbounded=posterior.unbounded,
            ess=posterior.ess,
            draws=posterior.draws,
            extras=list(posterior.extras.items()),  # type: ignore[arg-type]
        )
    count = _ordinary(fitted)
    covariance, df = _covariance(fitted.covariance.leading(count)), float(fitted.uncertainty.df)
    if fitted.random is not None:
        return schema.SatterthwaiteRecord(covariance)
    if (sandwich := fitted.sandwich) is None:
        return schema.WaldRecord(covariance, df)
    return schema.SandwichRecord(
        covariance=covariance,
        df=df,
        label=sandwich.label,
        clusters=sandwich.clusters,
        strata=sandwich.strata,
        missed=None if sandwich.missed is None else _covariance(sandwich.missed.leading(count)),
        noise=None if sandwich.noise is None else sandwich.noise[:count],
        hotelling=sandwich.hotelling,
    )


def _covariance(covariance: Covariance) -> schema.CovarianceRecord:
    return schema.CovarianceRecord(covariance.root, covariance.diagonal, covariance.signs)


def _statistics(fitted: Fitted) -> schema.StatisticsRecord:
    statistics = fitted.statistics
    return schema.StatisticsRecord(
        nobs=statistics.nobs,
        rows=statistics.rows,
        n_missing=statistics.n_missing,
        missing=dict(fitted.missing),
        rank=statistics.rank,
        df_pearson=float(statistics.df_pearson),
        iterations=statistics.iterations,
        separated_rows=statistics.separated_rows,
        deviance=statistics.deviance,
        null_deviance=criteria.null_deviance(fitted),
        loglik=criteria.loglik(fitted),
        pearson_chi2=statistics.pearson,
        dispersion=statistics.dispersion,
    )
