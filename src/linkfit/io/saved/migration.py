"""A record of version 1 is migrated to version 2. The model keeps the meaning that it had.

Version 1 had no sums over an exposure, and its sandwiches kept the model's own tests. A record
that lacks an entry raises a KeyError or a TypeError here, and the schema checks the rest.
"""

from typing import Any

from linkfit.families.records import FamilyRecord, OwnCode
from linkfit.formula import Functions
from linkfit.io.saved.formulas import read_encoder
from linkfit.io.saved.schema import EncoderRecord
from linkfit.io.saved.values import from_json

_OUTCOMES = "rarest_outcomes", "commonest_outcomes", "total_outcomes"
_INFLATION = "inflation of "
_LANGUAGE = {"language": 1}  # Its formulas keep the rules in formula/version1.py.


def from_version_1(old: Any, code: OwnCode, functions: Functions | None) -> dict[str, Any]:
    statistics, likelihood, predictors = old["statistics"], old["likelihood"], old["predictors"]
    df, checks = statistics["nobs"] - statistics["rank"], statistics["checks"]
    formula, parts = old["formula"], [part | _LANGUAGE for part in old["parts"]]
    sides = [side | _LANGUAGE for side in formula["parts"]]
    model = {"type": old["kind"], **likelihood}
    if old["kind"] == "ordinal":
        own = set(predictors[1]["columns"]) if likelihood["nonparallel"] else set()
        terms = read_encoder(from_json(parts[0], EncoderRecord), functions).terms
        model["nonparallel"] = [term.label for term in terms if own.intersection(term.columns)]
    family = likelihood.get("family") and FamilyRecord(**likelihood["family"]).family(code)
    names = ["count", "zero"] if "counts" in likelihood else ["mean"]
    inflation = {k.removeprefix(_INFLATION): v for k, v in checks.items() if _INFLATION in k}
    return {
        "model": model,
        "method": old["method"],
        "ancillary": statistics["shape"],
        "response": old["response"] | dict.fromkeys(("fractional", "summed", "correlated"), False),
        "formula": formula | {"scope": formula["scope"] | _LANGUAGE, "parts": sides},
        "parts": [{"name": n, "terms": part} for n, part in zip(names, parts, strict=True)],
        "row_columns": old["row_columns"],
        "coefficients": old["coefficients"]
        | {key: old[key] for key in ("aliased", "aliasing", "separation")}
        | {
            "centres": [value for own in predictors for value in own["centres"]],
            "centred": [value for own in predictors for value in own["coefficients"]],
        },
        "uncertainty": _uncertainty(old, df if family and family.estimates_dispersion else "inf"),
        "statistics": statistics | {"rows": statistics["nobs"], "missing": {}, "df_pearson": df},
        "diagnostics": {
            "outcomes": [checks[key] for key in _OUTCOMES] if _OUTCOMES[0] in checks else None,
            "excess_spread": checks.get("excess_spread"),
            "inflation": inflation or None,
            "effective_clusters": None,
        },
        "warnings": [],
    }


def _uncertainty(old: Any, df: float | str) -> dict[str, Any]:
    if old["penalty"] is not None:
        return {"type": "unavailable", **old["penalty"]}
    if (posterior := old["posterior"]) is not None:
        extras = [(extra["name"], extra["draws"]) for extra in posterior["extras"]]
        return {**posterior, "type": "posterior", "unbounded": [], "extras": extras}
    wald = {"type": "wald", "covariance": {"type": "root", **old["covariance"]}, "df": df}
    if old["errors"] == "model":
        return wald
    clusters = old["statistics"]["checks"].get("fewest_clusters")
    robust = {"label": old["errors"], "clusters": clusters, "missed": None, "noise": None}
    return wald | robust | {"type": "sandwich", "hotelling": False}
