"""A family or a link in a saved model: by name or, if it is the user's own, by a few values."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from linkfit.errors import DataError
from linkfit.families.family import FAMILIES, Family, NegativeBinomial, Tweedie
from linkfit.families.links import LINKS, Link

_PROBES = np.array([0.25, 0.5, 0.75, 2.0])


class OwnCode(NamedTuple):
    """It carries the user's own family and link, which a file cannot hold."""

    family: Family | None = None
    link: Link | None = None


class OwnCodeError(DataError):
    """The file is sound, but the caller did not pass the family or link that goes with it."""


class LinkRecord(Struct, omit_defaults=True):
    name: str
    own: list[float] | None = None  # The user's own has its means at the probes.

    @staticmethod
    def of(link: Link) -> "LinkRecord":
        return LinkRecord(str(link.name), None if LINKS.get(link.name) == link else _probed(link))

    def link(self, code: OwnCode) -> Link:
        if self.own is None:
            return LINKS[self.name]
        _require_same("link", self.name, self.own, code.link, Link)
        assert code.link is not None
        return code.link


class FamilyRecord(Struct, omit_defaults=True):
    name: str
    theta: float | None = None
    power: float | None = None
    own: list[float] | None = None  # The user's own has its variances at the probes.

    @staticmethod
    def of(family: Family) -> "FamilyRecord":
        if type(family) is NegativeBinomial:
            return FamilyRecord(family.name, theta=family.theta)
        if type(family) is Tweedie:
            return FamilyRecord(family.name, power=family.power)
        is_built_in = FAMILIES.get(family.name) == family
        return FamilyRecord(str(family.name), own=None if is_built_in else _probed(family))

    def family(self, code: OwnCode) -> Family:
        if self.own is not None:
            _require_same("family", self.name, self.own, code.family, Family)
            assert code.family is not None
            return code.family
        if self.name == "negbin" and self.theta is not None:
            return NegativeBinomial(self.theta)
        if self.name == "tweedie" and self.power is not None:
            return Tweedie(self.power)
        return FAMILIES[self.name]


def _probed(code: Family | Link) -> list[float]:
    with np.errstate(all="ignore"):
        values = (code.variance if isinstance(code, Family) else code.mean)(_PROBES.copy())
    return np.broadcast_to(values, len(_PROBES)).astype(float).tolist()


def _require_same(
    keyword: str, name: str, values: list[float], given: Family | Link | None, kind: type
) -> None:
    if given is None or not isinstance(given, kind):
        raise OwnCodeError(
            f"The model has a {keyword} of your own, '{name:.60}', and a file holds no code. "
            f"Pass it again: linkfit.load(path, {keyword}=...)."
        )
    if not np.allclose(_probed(given), values, rtol=1e-9, atol=0, equal_nan=True):
        raise OwnCodeError(
            f"The {keyword} that was passed gives other values than the model's, '{name:.60}'. "
            "Pass the one that it was fitted with, with the same parameters."
        )
