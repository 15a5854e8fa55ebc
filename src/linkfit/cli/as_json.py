"""A fit's results are written as JSON for another program to read."""

import json
import math
from dataclasses import astuple
from typing import Any

import pandas as pd

from linkfit.api.fits import Fit
from linkfit.inference.diagnostics.findings import cheap_findings
from linkfit.inference.testing import coefficients
from linkfit.io.saved.values import to_json
from linkfit.present.absorbed import absorbed_counts
from linkfit.present.facts import title
from linkfit.present.random import mixed_r2, plain_icc

_STATISTICS = (
    *("df_resid", "deviance", "null_deviance", "loglik", "aic", "bic", "dispersion"),
    *("theta", "theta_se", "power", "r2", "adj_r2", "sigma"),
)
_NOT_MIXED = ("df_resid", "null_deviance", "r2", "adj_r2")


def as_json(fit: Fit, level: float, exp: bool, ci: str, contrasts: dict[str, pd.DataFrame]) -> str:
    """Write one JSON object. A number that does not exist is null; an infinite one is a string."""
    fitted, table = fit._fitted, coefficients.table(fit._fitted, level, exp, ci)
    lacking = () if fitted.random is None else _NOT_MIXED
    statistics = {name: getattr(fit, name, None) for name in _STATISTICS if name not in lacking}
    if fitted.random is not None:
        statistics |= {f"{kind}_r2": share for kind, share in mixed_r2(fitted)._asdict().items()}
        statistics |= {"reml": fitted.random.reml, "quadrature": fitted.random.points}
        statistics["random"] = _random(fit)
    if fitted.absorbed is not None:
        statistics["absorbed"] = {n: own._asdict() for n, own in absorbed_counts(fitted).items()}
        statistics["redundant_is_exact"] = fitted.absorbed.is_exact
        statistics["within_r2"] = getattr(fit, "within_r2", None)
    if fitted.smooths is not None:
        statistics |= {"edf": fit.edf, "smooths": fit.smooths.to_dict("index")}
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
    if contrasts:
        results["contrasts"] = {name: _records(table) for name, table in contrasts.items()}
    return json.dumps(_standard(results), indent=2, allow_nan=False)


def _random(fit: Fit) -> dict[str, Any]:
    icc, counts = plain_icc(fit._fitted), (own.count for own in fit._fitted.encoding.groupings)
    return {
        name: {
            "levels": n,
            "sd": own.sd.to_dict(),
            "corr": own.corr.to_dict(),
            "icc": icc.get(name),
        }
        for (name, own), n in zip(fit.random.items(), counts, strict=True)
    }


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Give each contrast its label, and its group and class under `group`."""
    keys = table.index.to_frame(index=False).astype(str).to_numpy().tolist()
    outer = [str(name or "part") for name in table.index.names[:-1]]
    return [
        {"contrast": key[-1], "group": dict(zip(outer, key, strict=False)), **row}
        for key, row in zip(keys, table.to_dict("records"), strict=True)
    ]


def _by_name(fit: Fit, values: list[Any]) -> dict[str, Any]:
    """Key the values by name, and nest them by class or part if the model has those."""
    keys = fit.coef.index
    if keys.nlevels == 1:
        return dict(zip(keys, values, strict=True))
    nested: dict[str, Any] = {}
    for (group, name), value in zip(keys, values, strict=True):
        nested.setdefault(str(group), {})[name] = value
    return nested


def _standard(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _standard(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_standard, value))
    if isinstance(value, float):
        return None if math.isnan(value) else to_json(value)
    return value
