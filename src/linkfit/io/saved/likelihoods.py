"""A saved model's family and link: by name, or by a few of their values if they are the user's."""

from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.families.family import FAMILIES, Family, NegativeBinomial, Tweedie
from linkfit.families.links import LINKS, Cumulative, Link
from linkfit.formula import Functions
from linkfit.io.saved.values import Fields, write_array
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.likelihoods.multinomial import Multinomial
from linkfit.likelihoods.ordinal import Ordinal
from linkfit.likelihoods.zeros import Hurdle, TwoPart, ZeroInflated

_PROBES = (0.25, 0.5, 0.75, 2.0)


class Own(NamedTuple):
    """The user's code, which a file cannot hold."""

    family: Family | None = None
    link: Link | None = None
    functions: Functions | None = None


class OwnCodeError(DataError):
    """The file is sound, but the caller did not pass the family or link that goes with it."""


def write_likelihood(likelihood: Likelihood) -> dict[str, Any]:
    if isinstance(likelihood, Multinomial):
        return {"base": likelihood.base}
    if isinstance(likelihood, Ordinal):
        return {"link": _write_link(likelihood.link), "nonparallel": likelihood.nonparallel}
    if isinstance(likelihood, TwoPart):
        return {"counts": "negbin" if likelihood.negbin else "poisson"}
    assert isinstance(likelihood, GLM)
    return {"family": _write_family(likelihood.family), "link": _write_link(likelihood.link)}


def read_likelihood(record: Fields, kind: str, classes: int, own: Own) -> tuple[Likelihood, int]:
    """The likelihood, and how many linear predictors it takes."""
    if kind in ("zeroinfl", "hurdle"):
        negbin = record.choice("counts", ("poisson", "negbin")) == "negbin"
        return (ZeroInflated if kind == "zeroinfl" else Hurdle)(negbin), 2 + negbin
    if kind == "multinomial":
        base = record.count("base", 0, classes - 1) if record.has("base") else None
        return Multinomial(classes, base), classes - (base is not None)
    link = _read_link(record.fields("link"), own.link)
    if kind == "ordinal":
        record.ensure(isinstance(link, Cumulative), "link")
        assert isinstance(link, Cumulative)
        nonparallel = record.take("nonparallel", bool)
        return Ordinal(classes, link, nonparallel), 1 + (classes - 1) * (1 + nonparallel)
    family = _read_family(record.fields("family"), own.family)
    record.ensure(kind != "lm" or (family.name, link.name) == ("gaussian", "identity"), "family")
    return GLM(family, link), 1


def require_used(own: Own, likelihood: Likelihood) -> None:
    """Refuse a family or link that was passed, but is not the model's."""
    for keyword in ("family", "link"):
        given = getattr(own, keyword)
        if given is not None and given != getattr(likelihood, keyword, None):
            raise OwnCodeError(f"The model has no {keyword} of your own, so leave out {keyword}=.")


def _write_family(family: Family) -> dict[str, Any]:
    if type(family) is NegativeBinomial:
        return {"name": "negbin", "theta": family.theta}
    if type(family) is Tweedie:
        return {"name": "tweedie", "power": family.power}
    return {"name": family.name} if FAMILIES.get(family.name) == family else _write_own(family)


def _read_family(record: Fields, given: Family | None) -> Family:
    if "own" in record.record:
        return _read_own(record, "family", Family, given)
    name = record.choice("name", (*FAMILIES, "negbin", "tweedie"))
    if name == "negbin":
        return NegativeBinomial(record.number("theta"))
    return Tweedie(record.number("power")) if name == "tweedie" else FAMILIES[name]


def _write_link(link: Link) -> dict[str, Any]:
    return {"name": link.name} if LINKS.get(link.name) == link else _write_own(link)


def _read_link(record: Fields, given: Link | None) -> Link:
    if "own" in record.record:
        return _read_own(record, "link", Link, given)
    return LINKS[record.choice("name", LINKS)]


def _probed(code: Family | Link) -> Floats:
    with np.errstate(all="ignore"):
        values = (code.variance if isinstance(code, Family) else code.mean)(np.array(_PROBES))
    return np.broadcast_to(values, len(_PROBES)).astype(float)


def _write_own(code: Family | Link) -> dict[str, Any]:
    return {"name": str(code.name), "own": write_array(_probed(code))}


def _read_own(record: Fields, keyword: str, kind: type, given: Any) -> Any:
    name, values = record.take("name", str), record.vector("own", len(_PROBES), finite=False)
    if not isinstance(given, kind):
        raise OwnCodeError(
            f"The model has a {keyword} of your own, '{name:.60}', and a file holds no code. "
            f"Pass it again: linkfit.load(path, {keyword}=...)."
        )
    assert isinstance(given, Family | Link)
    if not np.allclose(_probed(given), values, rtol=1e-9, atol=0, equal_nan=True):
        raise OwnCodeError(
            f"The {keyword} that was passed gives other values than the model's, '{name:.60}'. "
            "Pass the one that it was fitted with, with the same parameters."
        )
    return given
