"""Records of an older format as records of today's. A model keeps the meaning that it had."""

from typing import Any

from linkfit.io.saved.values import Fields

_OLD_LANGUAGE = {"language": 1}  # Its formulas keep the rules in formula/version1.py.


def from_version_1(record: object) -> dict[str, Any]:
    """Version 1 had no sums over an exposure, and its sandwiches kept the model's own tests."""
    model = Fields(record, "model")
    statistics = model.fields("statistics")
    checks = dict(statistics.fields("checks").record)
    df = statistics.count("nobs") - statistics.count("rank")
    sandwich: dict[str, Any] | None = None
    posterior: dict[str, Any] | None = None
    if model.take("errors", str) != "model":
        clusters = checks.pop("fewest_clusters", None)
        sandwich = {
            "label": model["errors"],
            "df": None,
            "clusters": int(clusters) if isinstance(clusters, float) else clusters,
            "missed": None,
            "noise": None,
        }
    if model.has("posterior"):
        posterior = model.fields("posterior").record | {"unbounded": []}
    added = {"rows": statistics["nobs"], "missing": {}, "df_pearson": df, "checks": checks}
    formula = model.fields("formula")
    return model.record | {
        "formula": formula.record
        | {
            "scope": formula.fields("scope").record | _OLD_LANGUAGE,
            "parts": [part.record | _OLD_LANGUAGE for part in formula.each("parts")],
        },
        "parts": [part.record | _OLD_LANGUAGE for part in model.each("parts")],
        "response": model.fields("response").record | {"summed": False, "correlated": False},
        "statistics": statistics.record | added,
        "sandwich": sandwich,
        "warnings": [],
        "posterior": posterior,
    }
