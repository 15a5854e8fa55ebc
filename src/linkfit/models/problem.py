"""The problem that a family and a link pose on a formula's columns."""

from typing import Any

from linkfit.api.fitters.assemble import intercepts_of
from linkfit.families.family import Family
from linkfit.families.links import Link, as_link
from linkfit.likelihoods.glm import GLM
from linkfit.models import responses
from linkfit.models.encoding import Encoding, Predictor
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.solve.problem import Problem


def build_problem(
    inputs: ModelFrame, family: Family, link: str | Link | None, event: Any = None
) -> tuple[Encoding, CodedResponse, Problem]:
    link = as_link(family.default_link if link is None else link)
    inputs.check_exposure(link.name)
    coded, encoder = responses.for_family(inputs, family, event), inputs.learn()
    encoding = inputs.encoding([encoder], [Predictor(0)], coded.summed)
    intercepts = intercepts_of([encoder])
    rows = inputs.posed(encoding, coded, [bool(intercepts[0].columns)])
    likelihood = GLM(family, link, binary=coded.binary)
    return encoding, coded, Problem(likelihood, rows, intercepts, names=encoder.names)
