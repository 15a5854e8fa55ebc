"""docs/api.md names everything public, and the signatures that it shows are the real ones."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import linkfit as lf
from linkfit.models.frame import Options

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
SECTIONS = dict(part.split("\n", 1) for part in PAGE.split("\n## ")[1:])
TOP_LEVEL = lf.__all__
CLASSES = {
    "A fit": [lf.LinearFit, lf.MultinomialFit, lf.OrdinalFit, lf.ZeroFit, lf.BayesFit],
    "A path": [lf.PenaltyPath],
    "Families and links": [lf.Family, lf.Link],
}


def missing(names, text):
    named = set(re.findall(r"`(\w+)[`(]", text))
    return sorted(name for name in set(names) - named if not name.startswith("_"))


def shown_signatures(section):
    """The calls in a section's first table column, as {name: [(parameter, default), ...]}."""
    cells = [line.split("|")[1] for line in SECTIONS[section].splitlines() if line.startswith("|")]
    found = {}
    for call in re.findall(r"`(\w+\([^`.]*(?:\.\d[^`.]*)*\))`", " ".join(cells)):
        node = ast.parse(call, mode="eval").body
        required = [(arg.id, inspect.Parameter.empty) for arg in node.args]
        optional = [(k.arg, ast.literal_eval(k.value)) for k in node.keywords if k.arg]
        found[node.func.id] = required + optional
    return found


def real_signature(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.default) for p in parameters if p.name != "self" and p.kind != p.VAR_KEYWORD]


def test_every_top_level_name_and_fitter_keyword_is_listed():
    assert missing(TOP_LEVEL, PAGE) == []
    assert missing(Options.__annotations__, SECTIONS["Functions"]) == []


def test_every_metric_is_listed():
    assert missing(lf.metrics.__all__, SECTIONS["`linkfit.metrics`"]) == []


def test_every_estimator_is_listed():
    pytest.importorskip("sklearn")
    from linkfit import sklearn

    assert missing(sklearn.__all__, SECTIONS["`linkfit.sklearn`"]) == []


@pytest.mark.parametrize("section", CLASSES)
def test_every_attribute_is_listed(section):
    names = [name for owner in CLASSES[section] for name in dir(owner)]
    assert missing(names, SECTIONS[section]) == []


@pytest.mark.parametrize("section", ["Functions", *CLASSES])
def test_signatures_are_the_real_ones(section):
    owners, shown = CLASSES.get(section, [lf]), shown_signatures(section)
    assert shown
    for name, signature in shown.items():
        owner = next(owner for owner in owners if hasattr(owner, name))
        assert signature == real_signature(getattr(owner, name)), name
