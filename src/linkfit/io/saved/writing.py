"""A fitted model as the record that docs/saving.md describes. The names here are fixed for good."""

from typing import Any

from linkfit.inference import criteria
from linkfit.inference.diagnostics.findings import cheap_findings
from linkfit.io.saved.likelihoods import write_likelihood
from linkfit.io.saved.values import write_array, write_number, write_sparse
from linkfit.models.fitted import Fitted, Posterior, Sandwich
from linkfit.solve.covariance import Covariance
from linkfit.solve.recession import RecessionCone

ROW_COLUMNS = ("offset", "exposure", "weights", "freq", "sampling_weights")


def to_record(fitted: Fitted) -> dict[str, Any]:
    encoding, estimate, shrinkage = fitted.encoding, fitted.estimate, fitted.shrinkage
    return {
        "kind": fitted.kind,
        "method": fitted.method,
        "response": {
            "name": fitted.response.name,
            "classes": list(fitted.response.classes),
            "summed": encoding.summed,
            "fractional": fitted.response.fractional,
            "correlated": fitted.whitened,
        },
        "likelihood": write_likelihood(fitted.likelihood),
        "coefficients": {
            "names": fitted.labels.names,
            "groups": fitted.labels.groups,
            "estimates": write_array(fitted.coef),
        },
        "statistics": _statistics(fitted),
        "formula": encoding.formula.to_record(),
        "parts": [encoder.to_record() for encoder in encoding.encoders],
        "row_columns": {keyword: getattr(encoding, keyword) for keyword in ROW_COLUMNS},
        "predictors": _predictors(fitted),
        "aliased": estimate.aliased.tolist(),
        "aliasing": _limit(estimate.aliasing),
        "separation": _limit(estimate.separation),
        "sandwich": _sandwich(fitted.sandwich),
        "warnings": [finding._asdict() for finding in fitted.warned],
        "covariance": _covariance(fitted.covariance),
        "penalty": shrinkage and {"lambda": float(shrinkage[0]), "l1_ratio": float(shrinkage[1])},
        "posterior": _posterior(fitted.posterior),
    }


def _statistics(fitted: Fitted) -> dict[str, Any]:
    cheap_findings(fitted)  # leaves what it learns from the rows in `known`
    checks = [key for key in fitted.known if key not in ("null_deviance", "loglik")]
    numbers = fitted.numbers
    shape = {
        "name": numbers.shape,
        "estimate": write_number(numbers.shape_value),
        "se": write_number(numbers.shape_se),
    }
    return {
        "nobs": int(numbers.nobs),
        "rows": int(numbers.rows),
        "n_missing": int(numbers.n_missing),
        "missing": dict(fitted.missing),
        "rank": int(numbers.rank),
        "df_pearson": write_number(numbers.df_pearson),
        "iterations": int(numbers.iterations),
        "separated_rows": int(numbers.separated_rows),
        "deviance": write_number(numbers.deviance),
        "null_deviance": write_number(criteria.null_deviance(fitted)),
        "loglik": write_number(criteria.loglik(fitted)),
        "pearson_chi2": write_number(numbers.pearson),
        "dispersion": write_number(numbers.dispersion),
        "shape": numbers.shape and shape,
        "checks": {key: write_number(fitted.known[key]) for key in checks},
    }


def _predictors(fitted: Fitted) -> list[dict[str, Any]]:
    centring = fitted.estimate.centring
    return [
        {
            "part": part,
            "columns": None if columns is None else [int(j) for j in columns],
            "takes_offset": offset,
            "centres": write_array(centre),
            "coefficients": write_array(fitted.estimate.coef[span]),
            "intercepts": [int(j) for j in intercept.columns],
            "sign": int(intercept.sign),
        }
        for (part, columns, offset), centre, span, intercept in zip(
            fitted.encoding.predictors,
            centring.centres,
            centring.parts,
            centring.intercepts,
            strict=True,
        )
    ]


def _limit(limit: RecessionCone | None) -> dict[str, Any] | None:
    if limit is None:
        return None
    return {"directions": write_sparse(limit.directions), "cone": write_sparse(limit.cone)}


def _covariance(covariance: Covariance | None) -> dict[str, Any] | None:
    if covariance is None:
        return None
    arrays = {"root": covariance.root, "diagonal": covariance.diagonal, "signs": covariance.signs}
    return {key: None if array is None else write_array(array) for key, array in arrays.items()}


def _sandwich(sandwich: Sandwich | None) -> dict[str, Any] | None:
    if sandwich is None:
        return None
    return {
        "label": sandwich.label,
        "df": None if sandwich.df is None else write_number(sandwich.df),
        "clusters": sandwich.clusters,
        "hotelling": sandwich.hotelling,
        "missed": _covariance(sandwich.missed),
        "noise": None if sandwich.noise is None else write_array(sandwich.noise),
    }


def _posterior(posterior: Posterior | None) -> dict[str, Any] | None:
    if posterior is None:
        return None
    return {
        "sampler": posterior.sampler,
        "chains": int(posterior.chains),
        "unbounded": list(posterior.unbounded),
        "ess": write_array(posterior.ess),
        "draws": write_array(posterior.draws),
        "extras": [
            {"name": name, "draws": write_array(draws)} for name, draws in posterior.extras.items()
        ],
    }
