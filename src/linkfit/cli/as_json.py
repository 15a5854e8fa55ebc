"""A fit's results are written as JSON for another program to read."""

import json
import math
from dataclasses import astuple
from typing import Any

from linkfit.api.fits import Fit
from linkfit.inference.diagnostics.findings import cheap_findings
from linkfit.inference.testing import coefficients
from linkfit.io.saved.values import to_json
from linkfit.present.facts import title

_STATISTICS = (
    *("df_resid", "deviance", "null_deviance", "loglik", "aic", "bic", "dispersion"),
    *("theta", "theta_se", "power", "r2", "adj_r2", "sigma"),
)


def as_json(fit: Fit, level: float, exp: bool, ci: str) -> str:
    """Write one JSON object. A number that does not exist is null; an infinite one is a string."""
    fitted, table = fit._fitted, coefficients.table(fit._fitted, level, exp, ci)
    statistics = {name: getattr(fit, name, None) for name in _STATISTICS}
    if fitted.shrinkage is not None:
        statistics["lambda"], statistics["l1_ratio"] = astuple(fitted.shrinkage)
    results = {
        "model": title(fitted),
        "formula": fit.formula,
        "nobs": int(fit.nobs),
        "n_missing": int(fit.n_missing),
        "coef": _by_name(fit, fit.coef.tolist()),
        "se": _by_name(fit, fit.se.tolist()),
        "table": _by_name(fit, table.to_dict("records")),
        "level": level,
        "exp": exp,
        "ci": ci,
        "errors": "model" if fitted.sandwich is None else fitted.sandwich.label,
        **{name: value for name, value in statistics.items() if value is not None},
        "classes": fit.classes,
        "levels": fit.levels,
        "findings": [finding._asdict() for finding in cheap_findings(fitted)],
    }
    return json.dumps(_standard(results), indent=2, allow_nan=False)


def _by_name(fit: Fit, values: list[Any]) -> dict[str, Any]:
    """Key the values by name, and nest them by class or part if the model has those."""
    names, groups = fit._fitted.labels
    if groups is None:
        return dict(zip(names, values, strict=True))
    nested: dict[str, Any] = {}
    for group, name, value in zip(groups, names, values, strict=True):
        nested.setdefault(str(group), {})[name] = value
    return nested


def _standard(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _standard(item) for key, item in value.items()}
    if isinstance(value, float):
        return None if math.isnan(value) else to_json(value)
    return value
