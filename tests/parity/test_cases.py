"""linkfit gives R's answers: one test per case in cases/. README.md describes the format."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from parity.datasets import load

import linkfit as lf

CASES = [
    case
    for path in sorted(Path(__file__).with_name("cases").glob("*.json"))
    for case in json.loads(path.read_text(encoding="utf-8"))
]


def assert_matches(got, want, rtol, atol, where):
    """Labels and their order, shapes and values must all agree."""
    if isinstance(want, dict):
        labels = got.keys()
        if isinstance(labels, pd.MultiIndex):
            labels = labels.unique(level=0)
        assert [str(label) for label in labels] == list(want), where
        for label, value in zip(labels, want.values(), strict=True):
            assert_matches(got[label], value, rtol, atol, f"{where}[{label!r}]")
        return
    actual = np.asarray(got)
    assert not any(value is None or isinstance(value, str) for value in actual.flat), where
    expected = np.array(want, dtype=float)  # also reads "NaN", "Inf" and "-Inf"
    np.testing.assert_allclose(
        actual.astype(float), expected, rtol=rtol, atol=atol, err_msg=where, strict=True
    )


def run_check(check, names):
    if "raises" in check:
        with pytest.raises(getattr(lf, check["raises"])) as raised:
            eval(check["expr"], names)
        for word in check.get("mentions", []):
            assert word in str(raised.value), check["expr"]
    else:
        got = eval(check["expr"], names)
        assert_matches(got, check["want"], check["rtol"], check["atol"], check["expr"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    names = {"lf": lf, "np": np, "pd": pd, "data": load(case["data"])}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lf.LinkfitWarning)
        warnings.simplefilter("error", RuntimeWarning)
        exec(case["run"], names)
        for check in case["checks"]:
            run_check(check, names)
    said = " ".join(str(w.message) for w in caught if issubclass(w.category, lf.LinkfitWarning))
    for word in case.get("warns", []):
        assert word in said, f"no LinkfitWarning mentions {word!r}"
